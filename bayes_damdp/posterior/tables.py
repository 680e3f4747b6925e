"""One node's table under a posterior, in the user's own names."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.keys import generator
from bayes_damdp.model import Kind, Network, Parent, TableClass, arrays
from bayes_damdp.model.labels import Label, text
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.draws import draw_blocks

COLUMNS = ("count", "mean", "sd", "5%", "95%")
MAX_VALUES = 50_000_000
"""The most numbers, draws times entries, that are held for the quantiles."""
BLOCK_VALUES = 2_000_000
"""The numbers drawn at a time."""


class Entries(NamedTuple):
    """Some entries of a class's table, as flat positions, with a heading for each of its axes."""

    table: TableClass
    headings: list[str]
    positions: np.ndarray

    def counts(self, belief: Belief) -> np.ndarray:
        """Return how often each was observed."""
        return belief.statistics.count[
            belief.prior_layout.layout.offsets[self.table.signature] + self.positions
        ]


def entries_of(structure: Network, node: Label, kind: Kind | None) -> Entries:
    """Return the entries that a node, a state variable, a reward term or any member of a class can meet."""
    if kind not in (None, "transition", "reward"):
        raise unknown("kind", kind, ["transition", "reward"])
    members = [node]
    for table in structure.layout.matches(node, kind)[:1]:
        if text(node) not in map(text, table.members):  # it is the class's own name
            members, kind = list(table.members), table.kind
    first, *others = conditionals = [structure.conditional(member, kind) for member in members]
    table, child = structure.layout[first.signature], first.child
    headings = [_heading(parent) for parent in first.parents]
    if table.kind == "transition":
        headings.append(f"{'state of' if child.noun == 'node' else 'next'} {text(child.name)}")
    _, met, fixed, _ = structure.configurations(conditionals)
    if table.kind == "reward" and fixed is not None:
        met = met | (fixed & (np.arange(len(fixed)) < table.declared_shape[0])[:, None])
    positions = np.flatnonzero(np.logical_and.outer(met, table.support))
    return Entries(table, _distinct(table.dimensions if others else headings), positions)


def _heading(parent: Parent) -> str:
    if (source := parent.variables[0]).noun != "node":
        return parent.name
    return f"{source.role + ' of' if parent.signal is None else 'signal from'} {text(source.name)}"


def _distinct(headings: Iterable[str]) -> list[str]:
    """Mark the headings that would repeat another, as that of a variable called ``count`` does."""
    found: list[str] = []
    for heading in headings:
        while heading in (*COLUMNS, *found):
            heading += "_"
        found.append(heading)
    return found


def summarise(belief: Belief, entries: Entries, draws: int, seed: int) -> pd.DataFrame:
    """Return the entries' labels and `COLUMNS`."""
    (table, headings, positions), prior_layout = entries, belief.prior_layout
    draws, rng = arrays.whole(draws, "draws", 2), generator(seed)
    if draws * len(positions) > MAX_VALUES:
        raise InputError(
            f"{draws:,} draws of {len(positions):,} entries are more than {MAX_VALUES:,} numbers: "
            "ask for fewer draws, or read posterior.mean()"
        )
    cells = prior_layout.structure.layout.offsets[table.signature] + positions
    drawn, step = np.empty((len(cells), draws)), min(max(BLOCK_VALUES // prior_layout.layout.size, 1), draws)
    for start in range(0, draws, step):  # equal blocks need one compilation
        vectors = prior_layout.assemble(
            [draw.cells.T for draw in draw_blocks(belief, step, rng, likelihood=False)]
        )
        drawn[:, start : start + step] = vectors[cells, : draws - start]
    low, high = np.quantile(drawn, [0.05, 0.95], axis=1, overwrite_input=True)
    drawn -= low[:, None]  # so that what is known has an sd of exactly 0
    numbers = entries.counts(belief), np.asarray(belief.mean())[cells], drawn.std(1, ddof=1), low, high
    places = zip(headings, table.axes, np.unravel_index(positions, table.shape), strict=True)
    labels = {name: pd.Series(axis.labels, dtype=object).to_numpy()[at] for name, axis, at in places}
    return pd.DataFrame(labels | dict(zip(COLUMNS, numbers, strict=True))).infer_objects()


def uncluttered(summary: pd.DataFrame, entries: Entries) -> pd.DataFrame:
    """Return a summary without the next states that the prior rules out, or the columns of one label."""
    if entries.table.kind == "transition":
        summary = summary[summary["mean"] > 0].reset_index(drop=True)
    sizes = zip(entries.headings, entries.table.declared_shape, strict=True)
    return summary.drop(columns=[heading for heading, size in sizes if size == 1])
