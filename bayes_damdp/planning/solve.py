"""`plan` and `evaluate`."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

import jax
import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.planning.exact import MAX_CELLS, evaluator, planner
from bayes_damdp.planning.policy import Policy
from bayes_damdp.structure import DAMDP, Structure, arrays


@runtime_checkable
class Problem(Protocol):
    """Anything with a true model. It may also have a ``simulator``, which `run` then plays against."""

    @property
    def model(self) -> DAMDP: ...


@runtime_checkable
class Uncertain(Protocol):
    """Anything that draws models, such as a posterior."""

    @property
    def structure(self) -> Structure: ...

    def draw_vectors(self, draws: int, seed: int) -> Any:
        """Return model vectors on ``structure``, one per row."""


@dataclass(frozen=True)
class Solution:
    """A policy and what is known of its quality.

    Attributes
    ----------
    policy
        The policy found.
    value
        Its expected total reward in an episode.
    upper_bound
        No policy's value exceeds this.
    exact
        Whether the policy is optimal and ``value`` was computed rather than simulated.
    standard_error
        That of a simulated ``value``; 0 where exact.
    """

    policy: Policy
    value: float
    upper_bound: float
    exact: bool
    standard_error: float


def model_of(problem: Problem) -> DAMDP:
    """Return a problem's true model."""
    if not isinstance(getattr(problem, "model", None), DAMDP):
        hint = "; for a posterior, pass posterior.mean() or posterior.sample(key)"
        raise InputError(
            f"expected a DAMDP or one of bd.problems, not {type(problem).__name__}"
            + (hint if isinstance(problem, Uncertain) else "")
        )
    return problem.model


def centred(model: DAMDP) -> tuple[np.ndarray, float]:
    """Return the model's vector with each class's rewards centred, and the value that this takes out.

    Every node is paid once, so no policy's regret changes, and float32 keeps small differences.
    """
    layout, vector = model.structure.layout, model.vector.copy()
    classes = [table for table in layout.classes.values() if table.kind == "reward"]
    centres = np.array([model.rewards[table.key][table.possible].mean() for table in classes])
    vector[: layout.rewards] -= np.repeat(centres, [table.size for table in classes])
    return vector, float(centres @ [len(table.members) for table in classes])


def plan(
    problem: Problem, *, method: Literal["auto", "exact"] = "auto", max_cells: int = MAX_CELLS
) -> Solution:
    """Find the best policy of a known model by backward induction (the paper's Algorithm 1).

    Parameters
    ----------
    problem
        A `DAMDP`, or any of `bd.problems`.
    method
        How to plan.
    max_cells
        The largest table to build. A problem that needs more is refused before any is.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> round(bd.plan(bd.problems.named("chain")).value, 2)
    3.42
    """
    model = model_of(problem)
    if method not in ("auto", "exact"):
        raise unknown("method", method, ["auto", "exact"])
    program, rules = planner(model.structure, arrays.whole(max_cells, "max_cells", 1))
    vector, shift = centred(model)
    value, choices = program.once(model=vector)
    return Solution(Policy(choices, rules), value + shift, value + shift, exact=True, standard_error=0.0)


def evaluate(problem: Problem | Uncertain, policy: Policy, *, draws: int = 500, seed: int = 0) -> Any:
    """Return a policy's exact expected total reward.

    Parameters
    ----------
    problem
        A `DAMDP` or any of `bd.problems`, for which the result is a float; or a `Posterior`, for
        which it is an array of the value in each of ``draws`` models drawn with ``seed``.
    policy
        A policy for the same graph, such as ``plan(problem).policy``.
    """
    if not isinstance(policy, Policy):
        raise InputError(f"expected a Policy, such as plan(problem).policy, not {type(policy).__name__}")
    if isinstance(problem, Uncertain):
        program = evaluator(problem.structure, policy.rules)
        vectors = problem.draw_vectors(arrays.whole(draws, "draws", 1), seed)
        return np.asarray(_values(program, vectors, policy.choices))
    model = model_of(problem)
    vector, shift = centred(model)
    return (
        evaluator(model.structure, policy.rules).once(model=vector, choices=np.asarray(policy.choices))[0]
        + shift
    )


@jax.jit(static_argnums=0)
def _values(program: Any, vectors: jax.Array, choices: jax.Array) -> jax.Array:
    return jax.lax.map(lambda vector: program(model=vector, choices=choices)[0], vectors)


def best_policy(structure: Structure, model: jax.Array) -> Policy:
    """Plan for a model vector inside compiled code."""
    program, rules = planner(structure)
    return Policy(program(model=model)[1], rules)
