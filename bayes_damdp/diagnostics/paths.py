"""Where a policy goes in a model, simulated on the host."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from bayes_damdp.model import Episode, FactoredStructure, Steps, Structure
from bayes_damdp.model.kinds import AnyStructure
from bayes_damdp.model.wiring import Addresses
from bayes_damdp.planning import Policy
from bayes_damdp.planning.finite.search import SearchPolicy

type Chooser = Callable[[int, np.ndarray], np.ndarray]
"""From a layer and the cells so far, a row per episode, to that layer's actions."""


def simulate(structure: Structure, vector: np.ndarray, choose: Chooser, uniforms: np.ndarray) -> Episode:
    """Play an episode for each row of ``uniforms``, which has a column per node. Rewards are their means."""
    wiring, cells = structure.wiring, np.zeros(uniforms.shape, int)
    thresholds = _thresholds(structure, vector)
    for layer, at, rows in _layers(structure):
        first, counts = rows.find(wiring.codes, cells), wiring.state_counts[at]
        cells[:, at] = _next_states(thresholds, first, counts, uniforms[:, at]) * wiring.action_counts[at]
        cells[:, at] += choose(layer, cells)
    return Episode(*np.divmod(cells, wiring.action_counts), vector[structure.reward_offsets + cells])


def random_steps(
    structure: FactoredStructure, vector: np.ndarray, count: int, rng: np.random.Generator
) -> Steps:
    """Take single steps of a factored MDP from random states with random actions. Rewards are their means."""
    states = rng.integers(structure.state_shape, size=(count, len(structure.states)))
    actions = rng.integers(structure.action_shape, size=(count, len(structure.actions)))
    paid, rows = structure.locate(states, actions)
    moved = _next_states(
        _thresholds(structure, vector), rows, np.array(structure.state_shape), rng.random(rows.shape)
    )
    return Steps(states, actions, vector[paid], moved)


def following(policy: Policy, rng: np.random.Generator | None = None) -> Chooser:
    """Return a policy's chooser. A bounded policy searches for its actions in one episode at a time."""
    if not isinstance(policy, SearchPolicy):
        return partial(policy.choose, seed=rng)
    return lambda layer, cells: np.array([policy.choose(layer, row) for row in cells])


def at_random(structure: Structure, rng: np.random.Generator) -> Chooser:
    """Return the chooser of uniformly random legal actions."""
    wiring = structure.wiring
    legal = np.concatenate([[0], np.concatenate([node.legal.ravel() for node in wiring.nodes]).cumsum()])
    starts = np.cumsum([0, *(node.legal.size for node in wiring.nodes)])

    def choose(layer: int, cells: np.ndarray) -> np.ndarray:
        at = wiring.layers[layer]
        first = starts[at] + cells[:, at]
        picked = rng.integers(legal[first], legal[first + wiring.action_counts[at]])
        return legal.searchsorted(picked, side="right") - 1 - first

    return choose


def per_context(structure: Structure, per_cell: np.ndarray) -> np.ndarray:
    """Return, for each cell along the last axis, the total over its context: a transition's whole row."""
    starts = context_starts(structure)
    widths = np.diff(starts, append=structure.layout.size)
    return np.repeat(np.add.reduceat(per_cell, starts, axis=-1), widths, axis=-1)


@lru_cache(maxsize=16)
def context_starts(structure: Structure) -> np.ndarray:
    """Return the first cell of every context in the model vector."""
    spans = ((structure.layout.span(key), table.outcomes) for key, table in structure.classes.items())
    return np.concatenate([np.arange(span.start, span.stop, outcomes) for span, outcomes in spans])


def per_class(structure: Structure, per_cell: np.ndarray) -> np.ndarray:
    """Return each class's total over the cells along the last axis."""
    return np.add.reduceat(per_cell, structure.layout.edges[:-1], axis=-1, dtype=float)


def met(structure: Structure, played: Episode) -> np.ndarray:
    """Return the cells that played episodes met: as `observe` does, but with those that are not learned."""
    cells = played.states * structure.wiring.action_counts + played.actions
    rows = structure.row_addresses.find(structure.wiring.codes, cells)
    return np.concatenate([structure.reward_offsets + cells, rows + played.states], axis=-1)


def visits(structure: Structure, cells: np.ndarray) -> np.ndarray:
    """Return how often an episode visits each cell on average, given a row of cells, or -1, per episode."""
    return np.bincount(cells[cells >= 0], minlength=structure.layout.size) / len(cells)


def _thresholds(structure: AnyStructure, vector: np.ndarray) -> np.ndarray:
    """Return running totals: transition rows sum to 1 and lie end to end, so one search inverts them all."""
    start = structure.layout.rewards
    return np.concatenate([np.zeros(start + 1), vector[start:].cumsum()])


def _next_states(
    thresholds: np.ndarray, rows: np.ndarray, counts: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    low, high = thresholds[rows], thresholds[rows + counts]
    reached = thresholds.searchsorted(low + uniforms * (high - low), side="right") - 1
    return np.minimum(reached - rows, counts - 1)


@lru_cache(maxsize=16)
def _layers(structure: Structure) -> list[tuple[int, np.ndarray, Addresses]]:
    return [
        (layer, np.array(at), Addresses(*(part[at] for part in structure.row_addresses)))
        for layer, at in enumerate(structure.wiring.layers)
        if at
    ]
