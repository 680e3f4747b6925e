"""What was done in a log and what it earned, to compare policies with."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bayes_damdp.data import Columns, LogSource, parse_log
from bayes_damdp.data.records import Records
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Observations, Steps, observe
from bayes_damdp.model.episodes import Rows
from bayes_damdp.model.kinds import AnyStructure
from bayes_damdp.planning import Policy
from bayes_damdp.planning.finite.policy import local_rules
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary.policy import MAX_TABLE_ROWS, FactoredPolicy, TablePolicy

ENOUGH_UNITS = 10
"""With fewer trajectories than this, a factored log is cut into batches of steps instead."""


class Logged:
    """A log's rows on a structure. A row is a node in an episode, or a step of a factored MDP."""

    def __init__(self, structure: AnyStructure, rows: Records) -> None:
        self.structure: Any = structure
        self.rows = rows

    @cached_property
    def batch(self) -> np.ndarray:
        """Each row's number among parts that are nearly independent: episodes, units, or √n of n steps."""
        if isinstance(self.rows, Rows):
            return self.rows.episode
        steps = np.arange(len(self.rows.states))
        return self._unit if self._unit[-1] + 1 >= ENOUGH_UNITS else steps // math.isqrt(len(steps))

    def observations(self, chosen: np.ndarray) -> Observations:
        """Return the observations in the ``chosen`` rows."""
        cell, value = observe(self.structure, self.rows)
        kept = np.tile(chosen, 2) if isinstance(self.rows, Rows) else chosen[:, None]
        return Observations(np.where(kept, cell, -1), value)

    def visits(self, chosen: Any = slice(None)) -> np.ndarray:
        """Return how often the ``chosen`` rows met each reward entry, whether or not they give the reward."""
        met = self._entries[chosen]
        return np.bincount(met[met >= 0], minlength=self.structure.layout.rewards)

    def earned(self, known: np.ndarray) -> Estimate | None:
        """Return what an episode or a step earned on average, or None if some reward is hardly ever given.

        ``known`` has each reward entry's value where that is certain, and otherwise NaN. The standard error
        allows for rewards that move together within a `batch`. A trajectory's average reward is its long-run
        one only once it has settled, so half the change between its two halves counts as error too.
        """
        rows, drift = self.rows, 0.0
        rewards = rows.rewards if isinstance(rows, Steps) else rows.seen.rewards
        rewards = np.where(np.isnan(rewards) & (self._entries >= 0), known[self._entries], rewards)
        if isinstance(rows, Steps):
            batch, earner = np.broadcast_arrays(self.batch[:, None], np.arange(rewards.shape[1]))
            lengths, totals = np.bincount(self._unit), rewards.sum(1)
            late = np.arange(len(totals)) >= (lengths.cumsum() - lengths / 2)[self._unit]
            halves = [totals[half & ~np.isnan(totals)] for half in (late, ~late)]
            drift = (halves[0].mean() - halves[1].mean()) / 2 if all(map(len, halves)) else 0
        elif self.structure.endings:
            rewards = (
                Rows(self.structure, rows.episode, rows.node, rows.seen._replace(rewards=rewards))
                .dense()
                .rewards
            )
            batch, earner = np.indices(rewards.shape)
        else:
            batch, earner = rows.episode, rows.node
        batch, earner, rewards = (values[~np.isnan(rewards)] for values in (batch, earner, rewards))
        counts = np.bincount(earner, minlength=len(self.structure.reward_class))
        if counts.min() < 2:
            return None
        means = np.bincount(earner, rewards) / counts
        shares = np.bincount(batch, (rewards - means[earner]) / counts[earner])
        average = Estimate.of(means.sum() + len(shares) * shares)
        average.standard_error = math.hypot(average.standard_error, drift)
        return average

    def behaviour(self) -> Policy | FactoredPolicy | None:
        """Return the policy that takes each action as often as the log did in that state.

        A state that the log never shows gets the frequencies of the node's reward class in that state, or
        else over all states. It is None for a factored MDP too large to list.
        """
        if isinstance(self.rows, Steps):
            if math.prod(self.structure.sizes) > MAX_TABLE_ROWS:
                return None
            counts = np.zeros((math.prod(self.structure.state_shape), math.prod(self.structure.action_shape)))
            np.add.at(counts, tuple(self._joint(self.rows)), 1)
            return FactoredPolicy.from_probabilities(self.structure, _frequencies(counts, counts.sum(0), 1))
        layout, visits, tables = self.structure.layout, self.visits(), []
        for node, counts in zip(self.structure.wiring.nodes, self._by_node(self.rows), strict=True):
            alike = layout.table(visits, self.structure.reward_class[node.name]) * node.legal
            tables.append(_frequencies(counts, alike, alike.sum(0) * node.legal, node.legal))
        return Policy.from_probabilities(self.structure, tables)

    def commonest(self) -> Policy | FactoredPolicy:
        """Return the policy that `logged_policy` describes."""
        if isinstance(self.rows, Rows):
            pairs = zip(self.structure.wiring.nodes, self._by_node(self.rows), strict=True)
            usual = np.concatenate([(counts + node.legal).argmax(1) for node, counts in pairs])
            return Policy(usual.astype(np.int32), local_rules(self.structure))
        sizes = math.prod(self.structure.state_shape), math.prod(self.structure.action_shape)
        if max(sizes) > MAX_TABLE_ROWS:
            raise InputError(
                f"a log cannot tell what was done in more than {MAX_TABLE_ROWS:,} joint states or actions: "
                "compare a policy's gain with the log's average reward instead"
            )
        joint = self._joint(self.rows)
        (states, actions), counts = np.unique(joint, axis=1, return_counts=True)
        ranked = np.lexsort((-counts, states))
        seen, commonest = np.unique(states[ranked], return_index=True)
        choices = np.full(sizes[0], np.bincount(joint[1], minlength=1).argmax(), np.int32)
        choices[seen] = actions[ranked[commonest]]
        return TablePolicy(self.structure, None, choices[None])

    @cached_property
    def _entries(self) -> np.ndarray:
        """The reward entry that each row, or each step's each term, met; or -1."""
        if isinstance(rows := self.rows, Steps):
            paid = observe(self.structure, rows._replace(rewards=np.zeros(rows.rewards.shape)))
            return paid.cell[:, : rows.rewards.shape[1]]
        seen = Episode(*rows.seen[:2], np.zeros(len(rows.node)))
        return observe(self.structure, Rows(self.structure, rows.episode, rows.node, seen)).cell[
            : len(rows.node)
        ]

    @cached_property
    def _unit(self) -> np.ndarray:
        """Each step's number among the unbroken trajectories."""
        rows: Any = self.rows
        return np.cumsum(np.r_[0, (rows.following[:-1] < 0).all(1)])

    def _by_node(self, rows: Rows) -> list[np.ndarray]:
        """Return how often each node took each action in each state."""
        (states, actions, *_), wiring = rows.seen, self.structure.wiring
        edges = np.cumsum([0, *(node.legal.size for node in wiring.nodes)])
        cells = edges[rows.node] + states * wiring.action_counts[rows.node] + actions
        counts = np.split(
            np.bincount(cells[(states >= 0) & (actions >= 0)], minlength=edges[-1]), edges[1:-1]
        )
        return [
            own.reshape(node.legal.shape) * node.legal for node, own in zip(wiring.nodes, counts, strict=True)
        ]

    def _joint(self, steps: Steps) -> np.ndarray:
        """Return the joint state and the joint action of each step that shows both."""
        known = (steps.states >= 0).all(1) & (steps.actions >= 0).all(1)
        pairs = zip(steps, (self.structure.state_shape, self.structure.action_shape), strict=False)
        return np.array([np.ravel_multi_index(part[known].T, shape) for part, shape in pairs])


def logged_policy(
    structure: AnyStructure, log: LogSource, *, columns: Columns | None = None
) -> Policy | FactoredPolicy:
    """Return the policy in which each node takes the action that it took most often in its state.

    Ties, and states that the log never shows, get the first legal action. In a factored MDP, each joint
    state gets its commonest joint action or, if the log never shows it, the commonest of all. Whatever
    else the logged decisions depended on is not recovered.

    Parameters
    ----------
    structure, log, columns
        As for `fit`. The log needs no rewards.

    Returns
    -------
    Policy or FactoredPolicy
        A deterministic policy.

    Examples
    --------
    >>> import pandas as pd
    >>> import bayes_damdp as bd
    >>> log = pd.DataFrame({"state": [0, 0, 0, 1], "action": [1, 1, 0, 0]})
    >>> bd.logged_policy(bd.problems.river_swim(2, horizon=1).structure, log).table(0)["action"].tolist()
    [1, 0]
    """
    return Logged(
        structure, parse_log(structure, log, columns, None, set(structure.reward_class)).rows
    ).commonest()


def _frequencies(counts: np.ndarray, *fallbacks: Any) -> np.ndarray:
    """Return rows that sum to 1, each from the first of the arrays that has anything in it."""
    for fallback in fallbacks:
        counts = np.where(counts.any(1, keepdims=True), counts, fallback)
    return counts / counts.sum(1, keepdims=True)
