"""What was done in a log and what it earned, to compare policies with."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_damdp.advice.play import Choices, player_of
from bayes_damdp.data import Columns, LogSource, parse_log
from bayes_damdp.data.records import Records
from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model import Episode, FactoredStructure, Network, Observations, Rows, Steps, Structure
from bayes_damdp.model.labels import Label
from bayes_damdp.planning import AnyPolicy, Policy
from bayes_damdp.planning.finite.rules import local_rules
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary.dynamics import split
from bayes_damdp.planning.stationary.policy import MAX_TABLE_ROWS, FactoredPolicy, TablePolicy

ENOUGH_UNITS = 10
"""With fewer trajectories than this, a factored log is cut into batches of steps instead."""
REPLAYED, REPLAYED_APPROXIMATELY = 100_000, 5000
"""About how many logged decisions are put to a policy: one that has a table, and one that must search."""


class Change(NamedTuple):
    """How a policy differs from a log.

    Attributes
    ----------
    share
        The share of the logged decisions in which it would have acted otherwise.
    where, action, instead
        The node and state in which it does so most often, its usual action there, and the one replaced.
    """

    share: float
    where: str
    action: Label
    instead: Label


class Logged(ABC):
    """A log's rows on a structure. A row is a node in an episode, or a step of a factored MDP."""

    structure: Network
    rows: Records
    batch: np.ndarray
    """Each row's number among parts that are nearly independent: episodes, units, or √n of n steps."""
    _entries: np.ndarray
    """The reward entry that each row, or each step's each term, met; or -1."""

    def visits(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return how often the ``chosen`` rows met each reward entry, whether or not they give the reward."""
        met = self._entries[chosen]
        return np.bincount(met[met >= 0], minlength=self.structure.layout.rewards)

    def change(self, policy: AnyPolicy, seed: int) -> Change | None:
        """Return how a policy would have acted otherwise; None if it never would, as far as the log shows."""
        states, actions = self._decisions()
        whole = np.flatnonzero((states >= 0).all(1) & (actions >= 0).all(1))
        most = (REPLAYED_APPROXIMATELY if policy.approximation else REPLAYED) // actions.shape[1] + 1
        if not len(asked := generator(seed).permutation(whole)[:most]):
            return None
        player, states, done = player_of(self.structure), states[asked, None], actions[asked, None]
        choices, taken = Choices(player, states), player.replay(policy, states, done, seed)
        decided = choices.open & [len(one.labels) > 1 for one in self.structure.action_variables]
        if not (changed := decided & (taken != done)).any():
            return None
        table = choices.table(
            action=choices.count(taken, where=changed), instead=choices.count(done, where=changed)
        )
        places = table.groupby(level=["node", "state"], sort=False)
        own = table[places.ngroup() == places["action"].sum().argmax()]
        (name, state, action), (*_, instead) = own["action"].idxmax(), own["instead"].idxmax()
        return Change(changed.sum() / decided.sum(), player.where(name, state), action, instead)

    @abstractmethod
    def observations(self, chosen: np.ndarray) -> Observations:
        """Return the observations in the ``chosen`` rows."""

    @abstractmethod
    def earned(self, known: np.ndarray) -> Estimate | None:
        """Return what an episode or a step earned on average, or None if some reward is hardly ever given.

        ``known`` has each reward entry's value where that is certain, and otherwise NaN.
        """

    @abstractmethod
    def behaviour(self) -> AnyPolicy | None:
        """Return the policy that takes each action as often as the log did in that state, if it fits."""

    @abstractmethod
    def commonest(self) -> AnyPolicy:
        """Return the policy that `logged_policy` describes."""

    @abstractmethod
    def _decisions(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the states and the actions, with a row for each episode or step."""

    def _filled(self, rewards: np.ndarray, known: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(rewards) & (self._entries >= 0), known[self._entries], rewards)

    def _total(self, batch: np.ndarray, earner: np.ndarray, rewards: np.ndarray) -> Estimate | None:
        """Return the sum of each earner's average. Its error allows for what moves together in a batch."""
        batch, earner, rewards = (values[~np.isnan(rewards)] for values in (batch, earner, rewards))
        counts = np.bincount(earner, minlength=len(self.structure.reward_class))
        if counts.min() < 2:
            return None
        means = np.bincount(earner, rewards) / counts
        shares = np.bincount(batch, (rewards - means[earner]) / counts[earner])
        return Estimate.of(means.sum() + len(shares) * shares)


class LoggedEpisodes(Logged):
    """A log of episodes on a graph."""

    structure: Structure
    rows: Rows

    def __init__(self, structure: Structure, rows: Rows) -> None:
        self.structure, self.rows, self.batch = structure, rows, rows.episode
        paid = self._with_rewards(np.zeros(len(rows.node)))
        self._entries = structure.observe(paid).cell[: len(rows.node)]

    def observations(self, chosen: np.ndarray) -> Observations:
        seen = self.structure.observe(self.rows)
        return seen._replace(cell=np.where(np.tile(chosen, 2), seen.cell, -1))

    def earned(self, known: np.ndarray) -> Estimate | None:
        rewards = self._filled(self.rows.seen.rewards, known)
        if not self.structure.endings:
            return self._total(self.rows.episode, self.rows.node, rewards)
        rewards = self._with_rewards(rewards).dense().rewards
        episode, node = np.indices(rewards.shape)
        return self._total(episode, node, rewards)

    def behaviour(self) -> Policy:
        """A state never shown gets the frequencies of the node's reward class there, or over all states."""
        layout, visits, tables = self.structure.layout, self.visits(), []
        for node, counts in zip(self.structure.wiring.nodes, self._by_node(), strict=True):
            alike = layout.table(visits, self.structure.reward_class[node.name]) * node.legal
            tables.append(_frequencies(counts, alike, alike.sum(0) * node.legal, node.legal))
        return Policy.from_probabilities(self.structure, tables)

    def commonest(self) -> Policy:
        pairs = zip(self.structure.wiring.nodes, self._by_node(), strict=True)
        usual = np.concatenate([(counts + node.legal).argmax(1) for node, counts in pairs])
        return Policy(usual.astype(np.int32), local_rules(self.structure))

    def _decisions(self) -> tuple[np.ndarray, np.ndarray]:
        nothing = np.zeros((0, len(self.structure.nodes)), int)
        return (nothing, nothing) if self.rows.sparse else self.rows.dense()[:2]

    def _with_rewards(self, rewards: np.ndarray) -> Rows:
        rows = self.rows
        return Rows(self.structure, rows.episode, rows.node, Episode(*rows.seen[:2], rewards))

    def _by_node(self) -> list[np.ndarray]:
        """Return how often each node took each action in each state."""
        (states, actions, *_), node, wiring = self.rows.seen, self.rows.node, self.structure.wiring
        edges = np.cumsum([0, *(one.legal.size for one in wiring.nodes)])
        cells = edges[node] + states * wiring.action_counts[node] + actions
        counts = np.bincount(cells[(states >= 0) & (actions >= 0)], minlength=edges[-1])
        pairs = zip(wiring.nodes, np.split(counts, edges[1:-1]), strict=True)
        return [own.reshape(one.legal.shape) * one.legal for one, own in pairs]


class LoggedSteps(Logged):
    """A log of a factored MDP's trajectories."""

    structure: FactoredStructure
    rows: Steps

    def __init__(self, structure: FactoredStructure, rows: Steps) -> None:
        self.structure, self.rows, count = structure, rows, len(rows.states)
        self._sizes = math.prod(structure.state_shape), math.prod(structure.action_shape)
        self._unit = np.cumsum(np.r_[0, (rows.following[:-1] < 0).all(1)])
        self.batch = (
            self._unit if self._unit[-1] + 1 >= ENOUGH_UNITS else np.arange(count) // math.isqrt(count)
        )
        paid = rows._replace(rewards=np.zeros(rows.rewards.shape))
        self._entries = structure.observe(paid).cell[:, : rows.rewards.shape[1]]

    def observations(self, chosen: np.ndarray) -> Observations:
        seen = self.structure.observe(self.rows)
        return seen._replace(cell=np.where(chosen[:, None], seen.cell, -1))

    def earned(self, known: np.ndarray) -> Estimate | None:
        """A trajectory may not have settled, so half the change between its two halves is error too."""
        rewards = self._filled(self.rows.rewards, known)
        batch, term = np.broadcast_arrays(self.batch[:, None], np.arange(rewards.shape[1]))
        lengths, totals = np.bincount(self._unit), rewards.sum(1)
        late = np.arange(len(totals)) >= (lengths.cumsum() - lengths / 2)[self._unit]
        halves = [totals[half & ~np.isnan(totals)] for half in (late, ~late)]
        if (average := self._total(batch, term, rewards)) is not None and all(map(len, halves)):
            drift = (halves[0].mean() - halves[1].mean()) / 2
            average.standard_error = math.hypot(average.standard_error, drift)
        return average

    def behaviour(self) -> FactoredPolicy | None:
        """A state never shown gets the frequencies of the legal actions over all states."""
        if math.prod(self._sizes) > MAX_TABLE_ROWS:
            return None
        counts = np.zeros(self._sizes)
        np.add.at(counts, tuple(self._joint), 1)
        legal = self._allowed(*np.indices(self._sizes))
        chances = _frequencies(counts, counts.sum(0) * legal, legal)
        return FactoredPolicy.from_probabilities(self.structure, chances)

    def commonest(self) -> FactoredPolicy:
        if max(self._sizes) > MAX_TABLE_ROWS:
            raise InputError(
                f"a log cannot tell what was done in more than {MAX_TABLE_ROWS:,} joint states or actions: "
                "compare a policy's gain with the log's average reward instead"
            )
        (states, actions), counts = np.unique(self._joint, axis=1, return_counts=True)
        ranked = np.lexsort((-counts, states))
        seen, commonest = np.unique(states[ranked], return_index=True)
        choices = np.full(self._sizes[0], -1, np.int32)
        choices[seen] = actions[ranked[commonest]]
        for action in np.argsort(-np.bincount(self._joint[1], minlength=self._sizes[1]), kind="stable"):
            if not len(left := np.flatnonzero(choices < 0)):
                break
            choices[left[self._allowed(left, np.full_like(left, action))]] = action
        return TablePolicy(self.structure, None, choices[None])

    def _decisions(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows.states, self.rows.actions

    def _allowed(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return whether each joint action is allowed in its joint state."""
        known = self.structure
        return np.asarray(known.allowed(split(states, known.state_shape), split(actions, known.action_shape)))

    @cached_property
    def _joint(self) -> np.ndarray:
        """The joint state and the joint action of each step that shows both."""
        known = (self.rows.states >= 0).all(1) & (self.rows.actions >= 0).all(1)
        pairs = zip(self._decisions(), (self.structure.state_shape, self.structure.action_shape), strict=True)
        return np.array([np.ravel_multi_index(part[known].T, shape) for part, shape in pairs])


def logged(structure: Network, rows: Records) -> Logged:
    """Return a log's rows on a structure."""
    if isinstance(structure, Structure) and isinstance(rows, Rows):
        return LoggedEpisodes(structure, rows)
    assert isinstance(structure, FactoredStructure)
    assert isinstance(rows, Steps)
    return LoggedSteps(structure, rows)


def logged_policy(structure: Network, log: LogSource, *, columns: Columns | None = None) -> AnyPolicy:
    """Return the policy in which each node takes the action that it took most often in its state.

    Ties, and states that the log never shows, get the first legal action. In a factored MDP, each joint
    state gets its commonest joint action or, if the log never shows it, the commonest legal one. Whatever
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
    >>> log = pd.DataFrame({"state": [0, 0, 0, 1], "action": [1, 1, 0, 0]})
    >>> bd.logged_policy(bd.problems.river_swim(2, horizon=1).structure, log).table(0)["action"].tolist()
    [1, 0]
    """
    rows = parse_log(structure, log, columns, None, set(structure.reward_class)).rows
    return logged(structure, rows).commonest()


def _frequencies(counts: np.ndarray, *fallbacks: np.ndarray) -> np.ndarray:
    """Return rows that sum to 1, each from the first of the arrays that has anything in it."""
    for fallback in fallbacks:
        counts = np.where(counts.any(1, keepdims=True), counts, fallback)
    return counts / counts.sum(1, keepdims=True)
