"""A record as a factor graph, whose *sites* are each one variable in one episode or step.

An action tells of the state that it was taken in, so the logged behaviour gets a table of its own. So do the
states in which trajectories start.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayes_damdp.data.records import Stamps
from bayes_damdp.model import Conditional, Episode, Network, Steps, TableClass, Variable

MOST_BEHAVIOUR_ROWS = 1024
BEHAVIOUR_BINS = 4
"""In the table of the behaviour, a real variable counts by its quartile."""
LONGEST_GAP = 20
"""More steps than this with nothing seen tell too little to be worth filling."""


class Values(NamedTuple):
    """The ``positions`` at some sites, or -1; and their real ``numbers``, or NaN."""

    positions: np.ndarray
    numbers: np.ndarray


class Term(NamedTuple):
    """An axis of a table: the ``sites`` that it reads, the ``code`` of their positions, its ``length``."""

    sites: list[np.ndarray]
    code: np.ndarray
    length: int


@dataclass(frozen=True)
class Factor:
    """A table that some episodes or steps, the ``rows`` of a record, each read at one entry.

    Attributes
    ----------
    terms
        One for each axis. The last is the child's, unless that is a reward.
    table
        Its class, or None for a table that only serves here.
    rewards
        What was paid, for a reward.
    """

    rows: np.ndarray
    terms: list[Term]
    table: TableClass | None = None
    rewards: np.ndarray | None = None

    @cached_property
    def sites(self) -> np.ndarray:
        """The sites that are read, by variable and then by row."""
        return np.stack([one for term in self.terms for one in term.sites])

    def only(self, chosen: np.ndarray) -> Self:
        terms = [term._replace(sites=[one[chosen] for one in term.sites]) for term in self.terms]
        rewards = None if self.rewards is None else self.rewards[chosen]
        return replace(self, rows=self.rows[chosen], terms=terms, rewards=rewards)

    def entries(self, positions: np.ndarray) -> np.ndarray:
        """Return the entries that are read, given the positions at `sites`, with any further axes."""
        entries, read = np.zeros((), int), iter(positions)
        for sites, code, length in self.terms:
            entries = entries * length + code[*(next(read) for _ in sites)]
        return entries

    def numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Return each term's number, along a last axis, given those at `sites`."""
        firsts = np.cumsum([0, *(len(term.sites) for term in self.terms[:-1])])
        return np.moveaxis(numbers[firsts], 0, -1)


class FactorGraph:
    """The missing values of a record that something observed depends on, and the factors that read them.

    Parameters
    ----------
    structure, record, stamps
        Episodes or steps, one per row, with their units and times.
    known_elsewhere
        For a record of an agent that was not told the missing states: which state variables it was told at
        other times. Its actions then say nothing of the states.

    Attributes
    ----------
    variables, variable
        The states, the actions and the context; and which of those each site is of.
    seen, missing
        The `Values` at all the sites, and which of them are to be inferred.
    turn
        False and True by turns along a trajectory.
    """

    def __init__(
        self,
        structure: Network,
        record: Episode | Steps,
        stamps: Stamps,
        known_elsewhere: np.ndarray | None = None,
    ) -> None:
        self.structure, self.record, self.times = structure, record, stamps.time
        self.variables = [
            *structure.state_variables,
            *structure.action_variables,
            *structure.context_variables,
        ]
        self._columns = {one: at for at, one in enumerate(self.variables)}
        now, count = _values(structure, record), len(structure.state_variables)
        self._now = np.arange(now.positions.size).reshape(now.positions.shape)
        self._next, self.seen = self._now[:, :count], Values(now.positions.ravel(), now.numbers.ravel())
        self.turn, first = np.zeros(self._now.size, bool), np.ones(len(self._now), bool)
        if isinstance(record, Steps):
            first = (previous := _previous(record, stamps)) < 0
            self._link(record, previous)
        self.variable = np.zeros(len(self.turn), int)
        self.variable[self._now], self.variable[self._next] = np.arange(len(self.variables)), np.arange(count)
        self.context = now.numbers[:, count + len(structure.action_variables) :]
        factors = [*map(self._conditional, structure.conditionals), *self._starts(first)]
        factors += self._behaviour() if known_elsewhere is None else ()
        self.factors = [one.only(~np.isnan(self.context[one.rows]).any(1)) for one in factors]
        self.missing = self._inferable(known_elsewhere)
        filled = (self.seen.positions >= 0) | self.missing
        self.factors = [one.only(filled[one.sites].all(0)) for one in self.factors]

    @property
    def lacks_states(self) -> bool:
        """Whether any state is inferred."""
        return bool((self.variable[self.missing] < self._next.shape[1]).any())

    @property
    def share(self) -> float:
        """The share of the observations that read a missing value."""
        needing = [self.missing[one.sites].any(0) for one in self.factors if one.table]
        return float(np.concatenate(needing).mean())

    def completed(self, values: Values) -> Episode | Steps:
        """Return the record with these values at its sites."""
        structure, count, now = self.structure, self._next.shape[1], self._now
        states, actions, _ = np.hsplit(
            values.positions[now], [count, count + len(structure.action_variables)]
        )
        record = self.record._replace(states=states, actions=actions)
        if isinstance(record, Steps):
            record, now = (
                record._replace(following=values.positions[self._next]),
                np.hstack([self._next, now]),
            )
        return record._replace(readings=values.numbers[now]) if structure.real else record

    def _link(self, steps: Steps, previous: np.ndarray) -> None:
        """Give next states their sites, which are those of the steps that start from them."""
        following, later = steps.following, np.flatnonzero(previous >= 0)
        self._next = len(self.turn) + np.arange(following.size).reshape(following.shape)
        self._next[previous[later]] = self._now[later, : following.shape[1]]
        positions = np.append(self.seen.positions, following)
        self.seen = Values(positions, np.append(self.seen.numbers, np.full(following.size, np.nan)))
        if steps.readings is not None:
            self.seen.numbers[self._next] = steps.readings[:, : following.shape[1]]
        # Pointer jumping finds how far along its trajectory each step is.
        depth, back = 1 * (previous >= 0), previous.copy()
        while (going := back >= 0).any():
            depth[going], back[going] = depth[going] + depth[back[going]], back[back[going]]
        self.turn = np.zeros(len(positions), bool)
        self.turn[self._now], self.turn[self._next] = depth[:, None] % 2 == 1, depth[:, None] % 2 == 0

    def _conditional(self, conditional: Conditional) -> Factor:
        terms = [
            Term(
                [self._now[:, self._columns[one]] for one in parent.variables],
                parent.code,
                len(parent.labels),
            )
            for parent in conditional.parents
        ]
        rows, child = np.arange(len(self._now)), conditional.child
        table = self.structure.layout[conditional.signature]
        if conditional.kind == "reward":
            paid = np.asarray(self.record.rewards[:, child.column], float)
            return Factor(rows, terms, table, paid).only(~np.isnan(paid))
        own = Term([self._next[:, child.column]], np.arange(len(child.labels)), len(child.labels))
        return Factor(rows, [*terms, own], table)

    def _behaviour(self) -> Iterator[Factor]:
        """Yield each action given its own node's state, or else all the states; and given the context."""
        states = self.structure.state_variables
        by_name = {state.name: [state] for state in states}
        for action in self.structure.action_variables:
            yield self._frequencies(action, by_name.get(action.name, states))

    def _starts(self, first: np.ndarray) -> list[Factor]:
        states = self.structure.state_variables if isinstance(self.record, Steps) else ()
        return [self._frequencies(state, ()).only(first) for state in states]

    def _frequencies(self, child: Variable, parents: Sequence[Variable]) -> Factor:
        """Return a table of a variable given some others and the context, or as much of that as fits."""
        terms = list[Term]()
        for group in parents, self.structure.context_variables:
            more = [*terms, *map(self._coarse, group)]
            if len(more) == 1 or math.prod(term.length for term in more) <= MOST_BEHAVIOUR_ROWS:
                terms = more
        return Factor(np.arange(len(self._now)), [*terms, self._coarse(child)])

    def _coarse(self, variable: Variable) -> Term:
        sites, code = self._now[:, self._columns[variable]], np.arange(len(variable.labels))
        if variable.interval:
            seen = np.sort((own := self.seen.positions[sites])[own >= 0])
            cuts = seen[len(seen) * np.arange(1, BEHAVIOUR_BINS) // BEHAVIOUR_BINS] if len(seen) else seen
            code = np.unique(cuts[cuts > seen[:1]]).searchsorted(code, "right")
        return Term([sites], code, code[-1] + 1)

    def _inferable(self, known_elsewhere: np.ndarray | None) -> np.ndarray:
        """Return which sites are missing, of a variable that is sometimes seen, and upstream of what is."""
        known = self.seen.positions >= 0
        seen = (np.bincount(self.variable, known) > 0) | [len(one.labels) == 1 for one in self.variables]
        if known_elsewhere is not None:
            seen[: len(known_elsewhere)] |= known_elsewhere
        usable, needed = known | seen[self.variable], known.copy()
        factors = [(one.sites, one.rewards is not None) for one in self.factors if one.table is not None]
        for _ in range(LONGEST_GAP):
            before = needed.sum()
            for sites, paid in reversed(factors):
                needed[sites[:, usable[sites].all(0) & (needed[sites[-1]] | paid)]] = True
            if needed.sum() == before:
                break
        # A state cannot be inferred without its own parents.
        left = -1
        while left != (left := int(needed.sum())):
            for sites in (sites for sites, paid in factors if not paid):
                needed[sites[-1]] &= known[sites[-1]] | needed[sites].all(0)
        return needed & ~known


def _values(structure: Network, record: Episode | Steps) -> Values:
    """Return the states, the actions and the context in each row of a record."""
    blank = np.full((len(record.states), len(structure.context_variables)), -1, np.int32)
    positions = np.hstack([record.states, record.actions, blank])
    numbers, first = np.full(positions.shape, np.nan), structure.columns.states.start
    if record.readings is not None:
        numbers[:, : record.readings.shape[1] - first] = record.readings[:, first:]
    for at, variable in enumerate(structure.context_variables, positions.shape[1] - blank.shape[1]):
        own = np.nan_to_num(numbers[:, at])
        positions[:, at] = own if variable.bins is None else variable.bins.searchsorted(own, "right")
    return Values(positions, numbers)


def _previous(steps: Steps, stamps: Stamps) -> np.ndarray:
    """Return the step that led to each, or -1."""
    (unit, time), previous = stamps, np.full(len(steps.states), -1)
    order = np.lexsort([time, unit])
    before, after = order[:-1], order[1:]
    follows = (unit[before] == unit[after]) & (time[before] + 1 == time[after])
    follows &= (steps.following[before] == steps.states[after]).all(1)
    previous[after[follows]] = before[follows]
    return previous
