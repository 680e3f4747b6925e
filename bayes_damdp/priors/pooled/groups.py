"""Which rows of a transition table may resemble one another."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_damdp.model import TableClass
from bayes_damdp.model.labels import declared
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.numerics import Array, namespaces

MOST_AXES, MOST_BASE_ENTRIES = 4, 2_000_000
"""A class tries its longest axes, as many as keep within both limits."""


class Groups(NamedTuple):
    """Groups of rows, each with a *base*: the distribution that its rows are expected to have.

    Rows that differ only along one axis form a group, whose base is over next states. If that axis has the
    next state's labels, they also form a *twin*, whose base is over steps: the next state's position less
    the row's. A step past either end stops there. Axis 0 stands for no resemblance: its group is the whole
    class, and its base stays even. Groups of steps come first, and the last group is a spare that pads.

    Attributes
    ----------
    owner, width
        Each row's class, and its number of possible next states.
    group, offset
        By row and link: a group that the row is in, and the column of that base for the first next state.
    prior
        By group and column, what the base is expected to be.
    group_owner, axis, twin
        Each group's class; its axis, counted from 1, or -1 for the spare; and its twin, or itself.
    steps
        The groups of steps, as a range.
    """

    owner: Array
    width: Array
    group: Array
    offset: Array
    prior: Array
    group_owner: Array
    axis: Array
    twin: Array
    steps: Array

    @classmethod
    def of_rows(cls, block: Block) -> "Groups":
        """Return the groups of a block of transitions."""
        widths = np.array([table.support.sum() for table in block.classes], np.int32)
        kinds = [_Link(number, *link) for number, table in enumerate(block.classes) for link in _links(table)]
        kinds.sort(key=lambda link: not link.by_step)
        starts = np.cumsum([0, *(link.size for link in kinds)])
        first = {link[:3]: start for link, start in zip(kinds, starts, strict=False)}
        edges = np.cumsum([0, *(table.size // table.outcomes for table in block.classes)])
        used, most = np.zeros(len(widths), int), np.bincount([link.owner for link in kinds]).max()
        group, offset = (
            np.full((edges[-1], most), starts[-1], np.int32),
            np.zeros((edges[-1], most), np.int32),
        )
        prior = np.zeros((starts[-1] + 1, max(widths[link.owner] * (1 + link.by_step) for link in kinds)))
        prior[-1], twin = 1 / prior.shape[1], np.arange(len(prior), dtype=np.int32)
        for link, start in zip(kinds, starts, strict=False):
            at, width = (slice(*edges[link.owner : link.owner + 2]), used[link.owner]), widths[link.owner]
            own, weights = slice(start, start + link.size), np.ones(width)
            group[at] = start + link.group
            if link.by_step:
                offset[at] = np.maximum(width - 1 - link.position, 0)
                weights = (1.0 + np.abs(np.arange(1 - width, width))) ** -2  # short steps are the usual ones
            prior[own, : len(weights)] = weights / weights.sum()
            twin[own] += first.get((link.owner, link.axis, not link.by_step), start) - start
            used[link.owner] += 1
        kept, owner = block.contexts().kept, np.repeat(np.arange(len(widths), dtype=np.int32), np.diff(edges))
        counts = [*(link.size for link in kinds), 1]
        return cls(
            owner[kept],
            widths[owner[kept]],
            group[kept],
            offset[kept],
            prior,
            np.repeat(np.array([*(link.owner for link in kinds), 0], np.int32), counts),
            np.repeat(np.array([*(link.axis for link in kinds), -1], np.int32), counts),
            twin,
            np.arange(sum(link.size for link in kinds if link.by_step)),
        )

    @classmethod
    def of_coins(cls, owner: np.ndarray) -> "Groups":
        """Return the groups of rows with two outcomes, in which each class is one group."""
        classes = np.arange(owner.max() + 1)
        links = owner[:, None], np.zeros((len(owner), 1), int)
        prior = np.full((len(classes), 2), 0.5)
        return cls(
            owner, np.full(len(owner), 2), *links, prior, classes, 0 * classes + 1, classes, classes[:0]
        )


def with_tails(bases: Array, steps: int) -> Array:
    """Return the bases, then the first ``steps`` summed up to each column, then from it on; all flattened."""
    own, flat = bases[..., :steps, :], (*bases.shape[:-2], -1)
    if not steps:
        return bases.reshape(flat)
    parts = bases, own.cumsum(-1), own[..., ::-1].cumsum(-1)[..., ::-1]
    return namespaces(bases)[0].concatenate([part.reshape(flat) for part in parts], -1)


def from_tails(flat: Array, shape: Sequence[int], steps: int) -> Array:
    """Apply the transpose of `with_tails`: give each column the sum of all that it is a part of."""
    xp, rows = namespaces(flat)[0], flat.reshape(*flat.shape[:-1], -1, shape[1])
    if not steps:
        return rows
    stepped, others, lower, upper = xp.split(rows, [steps, shape[0], shape[0] + steps], -2)
    return xp.concatenate([stepped + lower[..., ::-1].cumsum(-1)[..., ::-1] + upper.cumsum(-1), others], -2)


def places(
    shape: Sequence[int], steps: int, group: Array, offset: Array, width: Array, outcome: Array
) -> Array:
    """Return where `with_tails` has an outcome's probability under a group's base. The arrays broadcast."""
    xp, (count, columns) = namespaces(group, outcome)[0], shape
    place = group * columns + offset + xp.minimum(outcome, width - 1)
    if not steps:
        return place
    lower, upper = (group < steps) * count * columns, (group < steps) * (count + steps) * columns
    return place + xp.where(outcome == 0, lower, 0) + xp.where(outcome == width - 1, upper, 0)


class _Link(NamedTuple):
    """One grouping of a class's rows: each one's ``group`` of ``size``, and ``position`` on the axis."""

    owner: int
    axis: int
    by_step: bool
    size: int
    group: Array | int
    position: Array | int


def _links(table: TableClass) -> list[tuple[int, bool, int, Array | int, Array | int]]:
    shape, states = table.shape[:-1], declared(table.axes[-1].labels)
    links: list[tuple[int, bool, int, Array | int, Array | int]] = [(0, False, 1, 0, 0)]
    rows, entries = np.arange(math.prod(shape)), 0
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis])[:MOST_AXES]:
        inner, count = math.prod(shape[axis + 1 :]), len(rows) // shape[axis]
        ordered = len(states) > 2 and declared(table.axes[axis].labels) == states
        entries += count * len(states) * (1 + ordered)
        if shape[axis] > 1 and len(states) > 1 and entries <= MOST_BASE_ENTRIES:
            group, position = (
                rows // (inner * shape[axis]) * inner + rows % inner,
                rows // inner % shape[axis],
            )
            links += [(axis + 1, by_step, count, group, position) for by_step in (False, True)[: 1 + ordered]]
    return links
