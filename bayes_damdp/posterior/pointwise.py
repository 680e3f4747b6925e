"""A class's single observations, and drawn functions at their own inputs and times."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from bayes_damdp.model import ChildModel, Episode, Network, Steps, TableClass
from bayes_damdp.model.functions.inputs import Inputs
from bayes_damdp.model.functions.tabulating import recorded
from bayes_damdp.priors import grid
from bayes_damdp.priors.numerics import Array


class ClassObservations(NamedTuple):
    """One class's single observations, in the order of the episodes or steps.

    Attributes
    ----------
    episode, conditional
        Each one's position among the episodes or steps, and among the structure's conditionals.
    entry, value, inputs
        Its entry in the class's table, its reward or reading, and its row of `Network.inputs`.
    """

    table: TableClass
    episode: np.ndarray
    conditional: np.ndarray
    entry: np.ndarray
    value: np.ndarray
    inputs: np.ndarray
    time: np.ndarray

    @property
    def at(self) -> Inputs:
        """What a `ChildModel` is a function of."""
        return self.table.at(self.entry, self.inputs) | {"time": self.time}

    def among(self, chosen: np.ndarray) -> "ClassObservations":
        """Return some of them, by position or by a mask."""
        return ClassObservations(self.table, *(part[chosen] for part in self[1:]))


def observations_by_class(
    structure: Network, episodes: Episode | Steps, times: np.ndarray | None = None
) -> Iterator[ClassObservations]:
    """Yield those of each class that has any. By default, the episodes' ``times`` count from 0."""
    (cell, value), inputs = (
        map(np.asarray, structure.observe(episodes)),
        np.asarray(structure.inputs(episodes)),
    )
    columns = dict[str, list[int]]()
    for column, conditional in enumerate(structure.conditionals):
        columns.setdefault(conditional.signature, []).append(column)
    for signature, table in structure.layout.classes.items():
        episode, member = np.nonzero(cell[:, columns[signature]] >= 0)
        if len(episode):
            at = episode, np.take(columns[signature], member)
            entry, time = cell[at] - structure.layout.offsets[signature], 1.0 * episode
            yield ClassObservations(
                table, *at, entry, value[at], inputs[at], time if times is None else times[episode]
            )


def log_likelihood(
    drawn: ChildModel, table: TableClass, entry: np.ndarray, value: np.ndarray, at: Inputs
) -> np.ndarray:
    """Return the log probability or density of what was seen, with axes (draw, observation)."""
    cases = bool(np.isnan(value).any()), bool(grid.at_an_end(table, value).any())
    return np.asarray(_log_likelihood(drawn, table, *cases, entry, value, at), float)


@partial(jax.jit, static_argnums=(1, 2, 3))
def _log_likelihood(
    drawn: ChildModel,
    table: TableClass,
    unread: bool,
    censored: bool,
    entry: Array,
    value: Array,
    at: Inputs,
) -> jax.Array:
    def one(child: ChildModel) -> jax.Array:
        distribution = child.distribution(table, at)
        return grid.log_likelihood(table, distribution, entry, value, unread=unread, censored=censored)

    return jax.lax.map(one, drawn)


@partial(jax.jit, static_argnums=1)
def replicate(
    drawn: ChildModel, table: TableClass, entry: Array, at: Inputs, key: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the positions and the numbers of new children, with axes (draw, observation)."""

    def one(pair: tuple[ChildModel, jax.Array]) -> tuple[jax.Array, jax.Array]:
        distribution = pair[0].distribution(table, at).expand(entry.shape)
        return recorded(table, distribution, distribution.sample(pair[1]))

    return jax.lax.map(one, (drawn, jax.random.split(key, len(jax.tree.leaves(drawn)[0]))))
