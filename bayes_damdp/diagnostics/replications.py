"""Truths drawn from the priors, each with the posterior that its own observations lead to."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import itemgetter

import jax
import numpy as np

from bayes_damdp.agents import PSGRL
from bayes_damdp.diagnostics.strata import has_numbers
from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key, truth_key
from bayes_damdp.model import Axis, Network, Observations
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.generative import PriorRuns
from bayes_damdp.posterior.parents.union import on_union
from bayes_damdp.priors.protocol import Functional
from bayes_damdp.priors.regressions.regressed import LinearStates
from bayes_damdp.priors.rows import ObservedRows
from bayes_damdp.runs import posterior_of, run

type Replications = Iterator[tuple[np.ndarray, Belief]]


def at_random(start: Posterior, episodes: int, count: int, rng: np.random.Generator) -> Replications:
    """Draw each child at random inputs. They owe nothing to the truth, so all replications share them."""
    empty, rows = start.whole, _random_rows(start.structure, episodes, rng)
    empty = replace(empty, clock=np.array(1.0 * episodes)) if empty.folds else empty
    truths = PriorRuns(empty, count, rng)
    cell, value = np.tile(rows.cell, (count, 1)), np.empty((count, len(rows.cell)))
    for number in range(len(empty.priors)):
        within = empty.prior_layout.within(number, rows)
        own = jax.tree.map(itemgetter(places := np.flatnonzero(within.cell >= 0)), within)
        states, value[:, places] = _children(empty, truths, number, own, rng)
        cell[:, places] += states
    # A heavy-tailed prior can overflow. Choosing replications by their data alone biases no rank.
    for at in np.flatnonzero(~np.isinf(value).any(1)):
        counted = empty.count(Observations(cell[at], value[at]), (rows.unit, rows.time), rows.inputs)
        yield truths.vectors[at], counted.inferred(as_key(0)).converged()


def _random_rows(structure: Network, episodes: int, rng: np.random.Generator) -> ObservedRows:
    """Return an observation of each conditional for each episode, at the first entry of a random row.

    A class uses few enough of its rows that they repeat, as they do in play.
    """

    def uniform(axis: Axis) -> np.ndarray:
        return np.interp(rng.random(episodes), [0, 1], axis.values[[0, -1]])

    layout, time, parts = structure.layout, np.arange(episodes), []
    used = {
        key: rng.permutation(np.flatnonzero(table.possible))[: episodes // 2 + 1]
        for key, table in layout.classes.items()
    }
    for key in (one.signature for one in structure.conditionals if len(used[one.signature])):
        table, inputs = layout[key], np.full((episodes, structure.input_columns.shape[1]), np.nan)
        for column, axis in enumerate((*table.context, *table.parent_axes)):
            if axis.real:
                inputs[:, column] = uniform(axis)
            elif column < len(table.context):
                inputs[:, column] = rng.integers(len(axis.labels), size=episodes)
        first = layout.offsets[key] + rng.choice(used[key], episodes) * table.outcomes
        parts.append(
            (first, np.full(episodes, 0 if has_numbers(table) else np.nan, float), 1.0 * time, time, inputs)
        )
    return ObservedRows(*map(np.concatenate, zip(*parts, strict=True)))


def _children(
    empty: Belief, truths: PriorRuns, number: int, rows: ObservedRows, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and the numbers of one block's children, with axes (replication, row)."""
    block, prior = empty.prior_layout.blocks[number], empty.priors[number]
    of_inputs, drawn = isinstance(prior, Functional) and bool(empty.folded[number]), None
    if of_inputs or any(table.kind == "reward" for table in block.classes):
        drawn = truths.observed(number, rows if of_inputs else Observations(rows.cell, rows.value))
    tables = truths.vectors[:, empty.prior_layout.cells[number]]
    states = np.zeros((len(tables), len(rows.cell)), int)
    numbers, owner = np.full(states.shape, np.nan), np.searchsorted(block.edges, rows.cell, "right") - 1
    for at, table in enumerate(block.classes):
        first = rows.cell[own := owner == at]
        if table.kind == "reward":  # without a likelihood, a reward is its mean
            numbers[:, own] = tables[:, first] if drawn is None else drawn[:, own]
        elif drawn is None or not of_inputs:
            below = tables[:, first[:, None] + np.arange(table.declared_shape[-1] - 1)].cumsum(-1)
            states[:, own] = (below <= rng.random((*below.shape[:2], 1))).sum(-1)
        elif has_numbers(table):
            numbers[:, own] = drawn[:, own]
            states[:, own] = np.searchsorted(np.asarray(table.bins), drawn[:, own], "right")
        else:
            states[:, own] = drawn[:, own]
    if isinstance(prior, LinearStates):  # it says how the readings arise that states are binned from
        from scipy.stats import truncnorm

        entries, sites = rows.cell + states, truths.sites[number]
        mean, sd = (
            sites[name][:, prior.bins.context[rows.cell]] for name in ("expected_reading", "reading_sd")
        )
        ends = (prior.bins.low[entries] - mean) / sd, (prior.bins.high[entries] - mean) / sd
        numbers = truncnorm.rvs(*ends, mean, sd, random_state=rng)
    return states, numbers


def by_psgrl(start: Posterior, episodes: int, count: int, rng: np.random.Generator) -> Replications:
    """Let `PSGRL` play truths that the priors' ``sample`` drew."""
    if start.structure.real:
        raise InputError("with an Interval or a context, use collect='random'")
    seeds = rng.choice(2**31 - 1, count, replace=False).tolist()
    draw = partial(on_union, start.structure, start.sample) if start.declared.candidates else start.sample
    agent = PSGRL(start.priors, start.declared if start.declared.candidates else None)
    length, steps = (episodes, None) if start.structure.unit == "episode" else (None, episodes)
    result = run(draw, {"psgrl": agent}, episodes=length, steps=steps, seeds=seeds)
    for seed in seeds:
        truth = draw(truth_key(as_key(seed)))
        yield truth.vector, posterior_of(result, "psgrl", seed, priors=start.priors).whole
