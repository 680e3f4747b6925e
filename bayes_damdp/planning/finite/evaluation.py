"""`evaluate`: a policy's value, computed where that is within reach and simulated elsewhere."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import DAMDP, FactoredMDP, FactoredStructure, Structure, arrays
from bayes_damdp.model.kinds import AnyStructure, model_from_vector
from bayes_damdp.planning import stationary
from bayes_damdp.planning.finite.exact import MAX_WORK, TooWide, evaluator
from bayes_damdp.planning.finite.policy import Policy, Rules
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.planning.finite.simulation import TableSimulator, play
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.problem import Problem, Uncertain, model_of
from bayes_damdp.planning.recorded.program import Program
from bayes_damdp.planning.solution import Estimate, Estimates
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.planning.stationary.policy import check_policy

BLOCK_CELLS = 2**23
"""About how many cells of drawn models, or of the tables that value them, are held at a time."""
# A simulated value plays about this many nodes, or searches this many entries if that comes first, within
# these numbers of episodes.
SIMULATED_NODES, SEARCHED_ENTRIES = 500_000, 1_500_000_000
MIN_EPISODES, MAX_EPISODES = 200, 20_000


def evaluate(
    problem: Problem | FactoredMDP | Uncertain,
    policy: Policy | FactoredPolicy,
    *,
    draws: int = 500,
    seed: int = 0,
) -> Any:
    """Return a policy's expected total reward or, in a factored MDP and without a horizon, its gain.

    It is exact unless the policy is a bounded one or the problem is too large. The result then prints as
    simulated, and has a ``standard_error``.

    Parameters
    ----------
    problem
        A `DAMDP`, a `FactoredMDP`, any of `bd.problems`, or a `Posterior`.
    policy
        A policy for the same graph or variables, such as ``plan(problem).policy``. It may be stochastic.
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
    if isinstance(problem, Uncertain):
        return evaluate_many(problem, [policy], draws, seed)[0]
    model = problem if isinstance(problem, FactoredMDP) else model_of(problem)
    kind = _exact_kind(model.structure, [policy])
    if not kind.within_reach(model.structure, policy):
        return _simulated(model, policy, seed)
    return float(kind(model.structure, [policy])(model.vector[None])[0, 0])


def evaluate_many(
    posterior: Uncertain, policies: Sequence[Policy | FactoredPolicy], draws: int, seed: int
) -> list[np.ndarray]:
    """Return what `evaluate` gives for each of several policies, drawing each model only once."""
    structure, draws = posterior.structure, arrays.whole(draws, "draws", 1)
    kind = _exact_kind(structure, policies)
    exact = [at for at, policy in enumerate(policies) if kind.within_reach(structure, policy)]
    simulated = [at for at in range(len(policies)) if at not in exact]
    computed = kind(structure, [policies[at] for at in exact]) if exact else None
    values: list[list[Any]] = [[] for _ in policies]
    for vectors in drawn_blocks(posterior, draws, seed):
        for at, row in zip(exact, computed(vectors) if computed else (), strict=True):
            values[at].extend(row)
        for vector in vectors if simulated else ():
            model = model_from_vector(structure, vector)
            for at in simulated:
                values[at].append(_simulated(model, policies[at], seed, draw=len(values[at])))
    return [np.array(own) if at in exact else Estimates.of(own) for at, own in enumerate(values)]


def drawn_blocks(posterior: Uncertain, draws: int, seed: int) -> Iterator[np.ndarray]:
    """Yield ``draws`` model vectors in float64, in blocks whose size depends on the structure alone."""
    size = max(BLOCK_CELLS // posterior.structure.layout.size, 1)
    for first in range(0, draws, size):
        own = jax.random.fold_in(as_key(seed), first) if first else seed
        yield np.asarray(posterior.draw_vectors(min(size, draws - first), own), float)


class ExactValues:
    """The exact values of some policies on a graph, as a function of a batch of model vectors."""

    def __init__(self, structure: Structure, policies: Sequence[Policy]) -> None:
        self.structure, self.count = structure, len(policies)
        alike: dict[Rules, list[int]] = {}
        for at, policy in enumerate(policies):
            alike.setdefault(policy.rules, []).append(at)
        self.groups = []
        for rules, same in alike.items():
            together = max(BLOCK_CELLS // max(evaluator(structure, rules).widest, 1), 1)
            for own in batched(same, min(together, len(same))):
                columns = np.stack([policies[at].choices for at in own], -1).ravel()
                program = evaluator(structure, rules, len(own)) if own[1:] else evaluator(structure, rules)
                self.groups.append((list(own), program, {rules.input: columns}))

    @staticmethod
    def within_reach(structure: Structure, policy: Policy) -> bool:
        try:
            return evaluator(structure, policy.rules).work <= MAX_WORK
        except TooWide:
            return False

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Return a row per policy, with a column per model."""
        (moved, shifts), values = centred(self.structure, vectors), np.zeros((self.count, len(vectors)))
        for own, program, policies in self.groups:
            if program.repays_compiling(len(vectors)):
                with jax.enable_x64(True):
                    values[own] = np.asarray(_values(program, moved, policies)).T
            else:
                values[own] = np.transpose([program.run(np, {"model": one, **policies})[0] for one in moved])
        return values + shifts


def _exact_kind(structure: AnyStructure, policies: Sequence[object]) -> Any:
    """Return the `ExactValues` for this kind of problem, once the policies are found to be for it."""
    for policy in policies:
        if isinstance(structure, FactoredStructure):
            check_policy(structure, policy)
        elif not isinstance(policy, Policy):
            raise InputError(
                "expected a Policy, such as plan(problem).policy or Policy.local(structure, choose), "
                f"not {type(policy).__name__}"
            )
    return stationary.ExactValues if isinstance(structure, FactoredStructure) else ExactValues


def _simulated(model: DAMDP | FactoredMDP, policy: Any, seed: int, draw: int | None = None) -> Estimate:
    """Simulate a known model, or more briefly a drawn one.

    Each draw has noise of its own: shared noise would move all the same way, and no interval would show it.
    """
    if isinstance(model, DAMDP):
        return simulated_value(model, policy, seed, draw or 0, effort=1 if draw is None else 0.05)
    if draw is None:
        return stationary.simulate(model, policy, seed)
    return stationary.simulate(model, policy, jax.random.fold_in(as_key(seed), draw), effort=0.02)


def simulated_value(model: DAMDP, policy: Policy, seed: int, stream: int = 0, effort: float = 1) -> Estimate:
    """Average the mean rewards along episodes of `visited_cells`."""
    totals = model.vector[
        model.structure.reward_offsets + visited_cells(model, policy, seed, stream, effort)
    ].sum(1)
    return Estimate.of(totals)


def visited_cells(model: DAMDP, policy: Policy, seed: int, stream: int = 0, effort: float = 1) -> np.ndarray:
    """Return each node's cell in simulated episodes. With one seed and stream, all face the same noise."""
    most = SIMULATED_NODES // len(model.structure.nodes)
    if isinstance(policy, SearchPolicy):
        most = min(most, SEARCHED_ENTRIES // max(policy.rules.work, 1))
    most = int(np.clip(most, MIN_EPISODES, MAX_EPISODES))
    key, episodes = jax.random.fold_in(as_key(seed), stream), round(effort * most)
    return np.asarray(_played(most, TableSimulator.of(model), policy, key, episodes))[:episodes]


@jax.jit(static_argnums=0)
def _played(most: int, simulator: TableSimulator, policy: Policy, key: jax.Array, episodes: int) -> jax.Array:
    structure = simulator.structure

    def one(episode: jax.Array, cells: jax.Array) -> jax.Array:
        played = play(simulator, policy, jax.random.fold_in(key, episode))
        return cells.at[episode].set(played.states * structure.wiring.action_counts + played.actions)

    return jax.lax.fori_loop(0, episodes, one, jnp.zeros((most, len(structure.nodes)), jnp.int32))


@jax.jit(static_argnums=0)
def _values(program: Program, vectors: jax.Array, policies: dict[str, jax.Array]) -> jax.Array:
    return jax.lax.map(lambda vector: program.run(jnp, {"model": vector, **policies})[0], vectors)
