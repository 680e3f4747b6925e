"""`evaluate`: a policy's value, computed where that is within reach and simulated elsewhere."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypedDict, Unpack, overload

import jax
import numpy as np

from bayes_damdp.keys import Seed, as_key
from bayes_damdp.model import FactoredStructure, Network, Selection, Structure, Tables, arrays
from bayes_damdp.model.labels import Label
from bayes_damdp.planning.compiled import AnyPolicy
from bayes_damdp.planning.finite.evaluation import BLOCK_CELLS, GraphEvaluator
from bayes_damdp.planning.problem import Problem, Uncertain, no_discount, tables_of
from bayes_damdp.planning.real.contextual import ContextualPolicy
from bayes_damdp.planning.real.refining import in_context, posterior_in_context
from bayes_damdp.planning.real.regridding import grid_of, on_grid
from bayes_damdp.planning.solution import Estimate, Estimates
from bayes_damdp.planning.stationary.evaluation import FactoredEvaluator


class Evaluator(Protocol):
    """Some policies, checked against a structure, and the two ways to value them.

    Attributes
    ----------
    selection
        The entries of a model vector that are read. Vectors may be given with only those.
    policies, exact
        The policies, and the positions of those whose values are within reach of being computed.
    """

    selection: Selection
    exact: list[int]

    @property
    def policies(self) -> Sequence[AnyPolicy]: ...

    def computed(self, vectors: np.ndarray) -> np.ndarray:
        """Return a row of values for each of the ``exact`` policies, with a column per model vector."""

    def simulated(self, at: int, vector: np.ndarray, seed: int) -> Estimate:
        """Simulate one policy in a known model."""

    def simulated_draws(self, at: int, vectors: np.ndarray, seed: int, first: int) -> list[Estimate]:
        """Simulate it more briefly in each of some draws, which are numbered from ``first``.

        Each draw has noise of its own. Shared noise would move them all, and no interval would show it.
        """


class Options(TypedDict, total=False):
    """The keywords of `evaluate`."""

    discount: float | None
    context: Mapping[Any, Label] | None
    draws: int
    seed: int


@overload
def evaluate(problem: Problem | Tables, policy: AnyPolicy, **options: Unpack[Options]) -> float: ...
@overload
def evaluate(problem: Uncertain, policy: AnyPolicy, **options: Unpack[Options]) -> np.ndarray: ...
def evaluate(
    problem: Problem | Tables | Uncertain,
    policy: AnyPolicy,
    *,
    discount: float | None = None,
    context: Mapping[Any, Label] | None = None,
    draws: int = 500,
    seed: int = 0,
) -> float | np.ndarray:
    """Return a policy's expected total reward or, with neither a horizon nor a discount, its gain.

    It is exact unless the policy is a bounded one or the problem is too large. The result then prints as
    simulated, and has a ``standard_error``.

    Parameters
    ----------
    problem
        A `DAMDP`, a `FactoredMDP`, any of `bd.problems`, or a `Posterior`.
    policy
        A policy for the same graph or variables, such as ``plan(problem).policy``. It may be stochastic.
    discount
        For a factored MDP, as in `plan`. By default it is the one that the policy was planned with, and 1
        means none.
    context
        As in `plan`. With an `Interval`, the value is that on the finer of the problem's grid and the
        policy's or, for a posterior, on its own.
    draws
        How many models to draw from a posterior. They are drawn and valued a few at a time.
    seed
        For the draws, and for any simulation. With one seed and number of draws, every policy is valued in
        the same models, so that results can be subtracted draw by draw.

    Returns
    -------
    float or numpy.ndarray
        The value or, for a posterior, the value in each drawn model.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> problem = bd.problems.named("chain")
    >>> round(bd.evaluate(problem, bd.plan(problem).policy), 2)
    3.42
    """
    if isinstance(policy, ContextualPolicy):
        policy = policy.at(context)
    if isinstance(problem, Uncertain):
        posterior = posterior_in_context(problem, context)
        blocks = drawn_blocks(posterior, arrays.whole(draws, "draws", 1), seed)
        return values_in(evaluator_of(posterior.structure, [policy], discount), blocks, seed)[0]
    model = in_context(tables_of(problem), context)
    if model.refinable and grid_of(policy) > model.structure.points:
        model = model.at(points=grid_of(policy))
    evaluator = evaluator_of(model.structure, [policy], discount)
    if evaluator.exact:
        return float(evaluator.computed(model.vector[None])[0, 0])
    return evaluator.simulated(0, model.vector, seed)


def evaluate_in(structure: Network, vectors: np.ndarray, policy: AnyPolicy, seed: int = 0) -> np.ndarray:
    """Return a policy's value in each of some model vectors, as `evaluate` does in a posterior's draws."""
    return values_in(evaluator_of(structure, [policy]), [np.asarray(vectors, float)], seed)[0]


def drawn_blocks(posterior: Uncertain, draws: int, seed: int) -> Iterator[np.ndarray]:
    """Yield ``draws`` model vectors in float64, in blocks whose size depends on the structure alone."""
    for count, own in batches(posterior.structure.layout.size, draws, seed):
        yield np.asarray(posterior.draw_vectors(count, own), float)


def batches(entries: int, draws: int, seed: int) -> Iterator[tuple[int, Seed]]:
    """Yield how many models of so many entries to draw at a time, each with a seed."""
    size = max(BLOCK_CELLS // entries, 1)
    for first in range(0, draws, size):
        yield min(size, draws - first), jax.random.fold_in(as_key(seed), first) if first else seed


def values_in(evaluator: Evaluator, blocks: Iterable[np.ndarray], seed: int) -> list[np.ndarray]:
    """Return each policy's values in some blocks of model vectors."""
    policies = evaluator.policies
    simulated: dict[int, list[Estimate]] = {
        at: [] for at in range(len(policies)) if at not in evaluator.exact
    }
    computed = []
    for vectors in blocks:
        computed.append(evaluator.computed(vectors))
        for at, own in simulated.items():
            own += evaluator.simulated_draws(at, vectors, seed, len(own))
    rows = iter(np.concatenate(computed, axis=1))
    return [Estimates.of(simulated[at]) if at in simulated else next(rows) for at in range(len(policies))]


def evaluator_of(
    structure: Network, policies: Sequence[AnyPolicy], discount: float | None = None
) -> Evaluator:
    """Return the `Evaluator` of the structure's kind."""
    policies = [on_grid(policy, structure.points) for policy in policies]
    if isinstance(structure, FactoredStructure):
        return FactoredEvaluator(structure, policies, discount)
    no_discount(discount)
    assert isinstance(structure, Structure)
    return GraphEvaluator(structure, policies)
