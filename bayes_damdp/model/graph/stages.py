"""A graph's layers as the stages that planners read."""

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.classes import MAX_TABLE_CELLS
from bayes_damdp.model.graph.wiring import Wiring
from bayes_damdp.model.stages import Factor, Stage, factor

MAX_FACTOR_CELLS = 4 * MAX_TABLE_CELLS
"""The most entries in the transition factors. Nodes that read one table through other signals each add it."""


def build_stages(wiring: Wiring, reward_offsets: np.ndarray, row_offsets: np.ndarray) -> tuple[Stage, ...]:
    """Return a stage that draws the first layer's states, then one stage per layer.

    Nodes that read the same cells get one array, which a planner then reads once.
    """
    rewards, transitions = _rewards(wiring, reward_offsets), _transitions(wiring, row_offsets)
    return tuple(
        Stage(
            tuple(wiring.decisions[at] for at in layer),
            tuple(rewards[at] for at in layer),
            {wiring.state[at]: transitions[at] for at in following},
        )
        for layer, following in pairwise([[], *wiring.layers, []])
    )


def _rewards(wiring: Wiring, offsets: np.ndarray) -> list[Factor]:
    factors, distinct = [], dict[int, np.ndarray]()
    for at, (node, offset) in enumerate(zip(wiring.nodes, offsets.tolist(), strict=True)):
        cells = offset + np.arange(node.legal.size, dtype=np.int32).reshape(node.legal.shape)
        own = factor((wiring.state[at], wiring.decisions[at].action), cells)
        factors.append(Factor(own.scope, distinct.setdefault(offset, own.values)))
    return factors


def _transitions(wiring: Wiring, offsets: np.ndarray) -> list[Factor]:
    scopes, ways, first = [], [], dict[Hashable, tuple[int, Sequence[int]]]()
    for at, node in enumerate(wiring.nodes):
        reads = [wiring.inputs[link] for link in node.links]
        variables = [*(variable for read in reads for variable in read.variables), wiring.state[at]]
        variables = [variable for variable in variables if wiring.sizes[variable] > 1]
        scopes.append(sorted(variables))
        ranks = tuple(map(scopes[at].index, variables))
        ways.append((offsets[at], ranks, *((read.signal.shape, read.signal.tobytes()) for read in reads)))
        first.setdefault(ways[at], (at, ranks))
    cells = sum(math.prod(wiring.sizes[variable] for variable in scopes[at]) for at, _ in first.values())
    if cells > MAX_FACTOR_CELLS:
        raise InputError(
            f"planning would index {cells:,} cells, and the limit is {MAX_FACTOR_CELLS:,}: too many nodes "
            "read a large table, each through other signals or with its parents in another order"
        )
    built = {way: factor(ranks, _cells(wiring, at, offsets[at])) for way, (at, ranks) in first.items()}
    return [
        Factor(tuple(scope[rank] for rank in built[way].scope), built[way].values)
        for scope, way in zip(scopes, ways, strict=True)
    ]


def _cells(wiring: Wiring, at: int, offset: int) -> np.ndarray:
    """Return where a node's transition reads, with an axis for each variable that has several values."""
    node, rows = wiring.nodes[at], np.zeros((), np.int32)
    for link in node.links:
        rows = np.add.outer(rows * link.signals, wiring.inputs[link].signal.squeeze())
    states = np.arange(len(node.states), dtype=np.int32).squeeze()
    return np.asarray(np.add.outer(rows * len(node.states) + offset, states))
