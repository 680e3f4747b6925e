"""Where rewards are measured from.

Every node or term is paid once, so moving a class's rewards together changes no decision. The origin is
always one of the class's own rewards and never an average, which one large penalty would drag away.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_damdp.model import Network, Tables
from bayes_damdp.planning.recorded.kernels import Array


class CentredModel(NamedTuple):
    """Model vectors with their rewards moved, and what that takes out of an episode or a step in each."""

    vector: Array
    shift: Array


class RewardCells(NamedTuple):
    """The reward classes of a structure, arranged so that few array operations serve any number of them.

    ``groups`` are matrices with a row per class, of the cells that can be paid. ``members`` counts the
    nodes or terms of each row, and ``rows`` is the row of each reward cell.
    """

    groups: list[np.ndarray]
    members: np.ndarray
    rows: np.ndarray


def centred(structure: Network, vectors: Array, *, best: bool = False) -> CentredModel:
    """Measure each class's rewards from the one nearest to zero, in NumPy or JAX, along the last axis.

    That at most doubles any of them, so no digit of ``vectors`` is lost. The ``best`` reward is the origin
    to use before rounding to float32: it stays among the ordinary rewards whatever the offset and penalties.
    """
    xp, cells = vectors.__array_namespace__(), reward_cells(structure)

    def origin(rewards: Array) -> Array:
        if best:
            return rewards.max(-1)
        return xp.take_along_axis(rewards, abs(rewards).argmin(-1, keepdims=True), -1)[..., 0]

    origins = xp.concatenate([origin(vectors[..., group]) for group in cells.groups], -1)
    rewards, rest = xp.split(vectors, [len(cells.rows)], -1)
    moved = xp.concatenate([rewards - origins[..., cells.rows], rest], -1)
    return CentredModel(moved, (origins * cells.members).sum(-1))


def centred_near(model: Tables, value: float) -> CentredModel:
    """Return the model `centred` in the way that leaves less of ``value``, for sums in float32.

    A table alone cannot tell a penalty below the usual rewards from a jackpot above them; the value can.
    """
    ways = (centred(model.structure, model.vector, best=best) for best in (False, True))
    return min(ways, key=lambda way: abs(value - way.shift))


@lru_cache(maxsize=16)
def reward_cells(structure: Network) -> RewardCells:
    layout = structure.layout
    tables = [table for table in layout.classes.values() if table.kind == "reward"]
    paid = (table.possible if table.fixed is None else table.possible | table.fixed for table in tables)
    possible = [
        layout.offsets[t.signature] + np.flatnonzero(own) for t, own in zip(tables, paid, strict=True)
    ]
    # Classes within a factor of eight in size share a group, since repeating cells changes no extreme.
    widths = np.array([(len(cells) - 1).bit_length() // 3 for cells in possible])
    order, groups = np.argsort(widths, kind="stable"), []
    for width in np.unique(widths):
        own = [possible[at] for at in np.flatnonzero(widths == width)]
        longest = max(map(len, own))
        groups.append(np.array([np.resize(cells, longest) for cells in own], np.int32))
    members = np.array([len(tables[at].members) for at in order], np.int32)
    return RewardCells(
        groups, members, np.repeat(np.argsort(order), [t.size for t in tables]).astype(np.int32)
    )
