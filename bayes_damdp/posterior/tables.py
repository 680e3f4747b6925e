"""One node's table under a posterior, in the user's own names."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import Structure, TableClass, arrays
from bayes_damdp.model.kinds import AnyStructure
from bayes_damdp.model.labels import Label, text
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.draws import draw_blocks, generator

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
        return belief.statistics.count[belief.prior_layout.layout.offsets[self.table.key] + self.positions]


def entries_of(structure: AnyStructure, node: Label, kind: str | None) -> Entries:
    """Return the entries that a node, a state variable or a reward term can meet."""
    by_kind = {"transition": structure.transition_class, "reward": structure.reward_class}
    if kind is not None and kind not in by_kind:
        raise unknown("kind", kind, by_kind)
    kinds = [kind] if kind else ["reward", "transition"]
    known = {text(name): (name, key) for one in kinds for name, key in by_kind[one].items()}
    if text(node) not in known:
        factored = {"transition": "state variable", "reward": "reward term", None: "state variable or term"}
        raise unknown("node" if isinstance(structure, Structure) else factored[kind], node, known)
    name, key = known[text(node)]
    table = structure.classes[key]
    if isinstance(structure, Structure):
        headings, met = _in_graph(structure, name, table)
    else:
        headings = [text(parent) for parent in (structure.transitions | structure.rewards)[name]]
        headings += [f"next {text(name)}"] * (table.kind == "transition")
        met = table.possible
    return Entries(table, _distinct(headings), np.flatnonzero(np.logical_and.outer(met, table.support)))


def _in_graph(structure: Structure, name: Label, table: TableClass) -> tuple[list[str], np.ndarray]:
    """Return the headings, and which rows this member of the class can meet."""
    node = structure.nodes[name]
    if table.kind == "reward":
        declared = np.arange(len(node.states)) < len(node.declared)
        return [f"state of {text(name)}", f"action of {text(name)}"], node.legal & declared[:, None]
    headings, sent = [], []
    for link in node.links:
        parent, legal = text(link.parent), structure.nodes[link.parent].legal
        if link.signal is None:
            headings += [f"state of {parent}", f"action of {parent}"]
            sent.append(legal)
        else:
            headings.append(f"signal from {parent}")
            sent.append(np.isin(np.arange(link.signals), link.signal[legal]))
    met = table.possible & reduce(np.logical_and.outer, sent, np.array(True))
    return [*headings, f"state of {text(name)}"], met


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
    cells = prior_layout.structure.layout.offsets[table.key] + positions
    drawn, step = np.empty((len(cells), draws)), min(max(BLOCK_VALUES // prior_layout.layout.size, 1), draws)
    for start in range(0, draws, step):  # equal blocks need one compilation
        vectors = prior_layout.assemble([draw.cells.T for draw in draw_blocks(belief, step, rng)])
        drawn[:, start : start + step] = vectors[cells, : draws - start]
    low, high = np.quantile(drawn, [0.05, 0.95], axis=1, overwrite_input=True)
    drawn -= low[:, None]  # so that what is known has an sd of exactly 0
    numbers = entries.counts(belief), np.asarray(belief.mean())[cells], drawn.std(1, ddof=1), low, high
    places = zip(headings, table.axes, np.unravel_index(positions, table.shape), strict=True)
    labels = {name: pd.Series(axis.labels, dtype=object).to_numpy()[at] for name, axis, at in places}
    return pd.DataFrame(labels | dict(zip(COLUMNS, numbers, strict=True))).infer_objects()
