"""Missing states, inferred by data augmentation (Tanner and Wong, 1987).

A Gibbs sampler alternates between a model, given the completed log, and the missing values, given that model.
A *site* is one variable in one episode or step. An action tells of the state that it was taken in, so the
logged behaviour gets a table of its own; so do the states in which trajectories start.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from numpyro.distributions import Distribution

from bayes_damdp.data.records import Stamps
from bayes_damdp.keys import as_key, generator
from bayes_damdp.model import Conditional, Episode, Network, Steps, TableClass, Variable
from bayes_damdp.model.functions.distributions import log_density, map_parameters
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.priors.draw import reward_distributions
from bayes_damdp.priors.numerics import choose, host_dirichlet

FEWEST, MOST, WARMUP, THINNING = 4, 40, 12, 2
"""There is a completed log for each percent of observations that need one (White, Royston and Wood, 2011)."""
MOST_BEHAVIOUR_ROWS = 1024
LONGEST_GAP = 20
"""More steps than this with nothing seen tell too little to be worth filling."""
MOST_CANDIDATES = 20_000_000
"""With more missing values times their labels than this, none is inferred."""
IMPOSSIBLE = -70.0
"""The least log probability, so that a start that the model rules out is left."""

_log_density = jax.jit(log_density)


@dataclass
class LinkedTable:
    """A table that some episodes or steps each read at one entry.

    Attributes
    ----------
    terms
        For each axis, the last being the child's if it is no reward: the sites that are read, and what their
        values add to the entry.
    table
        Its class, or None for one that only serves here and has ``outcomes`` entries in each of its ``rows``.
    rewards
        What was paid, for a reward.
    """

    terms: list[tuple[list[np.ndarray], np.ndarray]]
    table: TableClass | None
    rewards: np.ndarray | None = None
    rows: int = 1
    outcomes: int = 1

    @classmethod
    def of(
        cls, axes: Sequence[tuple[list[np.ndarray], np.ndarray, int]], table: TableClass | None
    ) -> "LinkedTable":
        """Return the factor whose axes each have these sites, positions by their values, and length."""
        lengths = [length for *_, length in axes]
        terms = [(sites, code * math.prod(lengths[at + 1 :])) for at, (sites, code, _) in enumerate(axes)]
        return cls(terms, table, None, math.prod(lengths[:-1]), lengths[-1])

    @property
    def sites(self) -> np.ndarray:
        """The sites that are read, by variable and then by episode or step."""
        return np.stack([one for sites, _ in self.terms for one in sites])

    def only(self, chosen: np.ndarray) -> "LinkedTable":
        terms = [([one[chosen] for one in sites], code) for sites, code in self.terms]
        return replace(self, terms=terms, rewards=None if self.rewards is None else self.rewards[chosen])

    def entries(self, value_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return sum((code[tuple(map(value_at, sites))] for sites, code in self.terms), np.zeros((), int))


class Move(NamedTuple):
    """Sites of one variable that share no factor; and each factor's number, part and place among them."""

    sites: np.ndarray
    labels: int
    parts: list[tuple[int, LinkedTable, np.ndarray]]


def completions(
    structure: Network, record: Episode | Steps, stamps: Stamps, counted: Callable[[Episode | Steps], Belief]
) -> tuple[Belief, ...]:
    """Return the beliefs that ``counted`` gives for draws of a record's missing states, if it has any."""
    if record.states.min(initial=0) >= 0:
        return ()
    previous, order = np.full(len(record.states), -1), np.lexsort([stamps.time, stamps.unit])
    if isinstance(record, Steps):
        before, after = order[:-1], order[1:]
        ends, starts = record.following[before], record.states[after]
        follows = (stamps.unit[before] == stamps.unit[after]) & (
            stamps.time[before] + 1 == stamps.time[after]
        )
        follows &= (ends == starts).all(1)
        previous[after[follows]] = before[follows]
    gaps = Gaps(structure, record, previous)
    return tuple(gaps.completions(counted, generator(0))) if gaps.states else ()


class Gaps:
    """The missing values of a record that something observed depends on.

    Parameters
    ----------
    structure, record
        Episodes or steps, one per row.
    previous
        For each step, the one that led to it, or -1.
    """

    def __init__(self, structure: Network, record: Episode | Steps, previous: np.ndarray) -> None:
        self._structure, self._record = structure, record
        variables = [*structure.state_variables, *structure.action_variables]
        count, now = len(structure.state_variables), np.hstack([record.states, record.actions])
        self._now = np.arange(now.size).reshape(now.shape)
        self._next, self.values = self._now[:, :count], now.ravel().copy()
        self._turn = np.zeros(now.size, bool)
        if isinstance(record, Steps):
            self._link(record.following, previous)
        self._variable = np.zeros(len(self.values), int)
        self._variable[self._now], self._variable[self._next] = np.arange(len(variables)), np.arange(count)
        self._labels, self._columns = (
            [len(one.labels) for one in variables],
            {one: at for at, one in enumerate(variables)},
        )
        self._factors = [*map(self._conditional, structure.conditionals), *self._nuisance(previous < 0)]
        self.missing = self._inferable()
        self._factors = [
            one.only(((self.values >= 0) | self.missing)[one.sites].all(0)) for one in self._factors
        ]

    @property
    def states(self) -> int:
        """How many states are inferred."""
        if np.take(self._labels, self._variable[self.missing]).sum() > MOST_CANDIDATES:
            return 0
        return int((self._variable[self.missing] < self._next.shape[1]).sum())

    def _link(self, following: np.ndarray, previous: np.ndarray) -> None:
        """Give next states their sites, which are those of the steps that start from them."""
        self._next = len(self.values) + np.arange(following.size).reshape(following.shape)
        self.values = np.concatenate([self.values, following.ravel()])
        later = np.flatnonzero(previous >= 0)
        self._next[previous[later]] = self._now[later, : following.shape[1]]
        # Neighbours in time take turns. Pointer jumping finds how far along each step is.
        depth, back = 1 * (previous >= 0), previous.copy()
        while (going := back >= 0).any():
            depth[going], back[going] = depth[going] + depth[back[going]], back[back[going]]
        self._turn = np.zeros(len(self.values), bool)
        self._turn[self._now], self._turn[self._next] = depth[:, None] % 2 == 1, depth[:, None] % 2 == 0

    def _axis(self, variable: Variable, sites: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, int]:
        return [sites[:, self._columns[variable]]], np.arange(len(variable.labels)), len(variable.labels)

    def _conditional(self, conditional: Conditional) -> LinkedTable:
        axes = [
            ([self._now[:, self._columns[one]] for one in parent.variables], parent.code, len(parent.labels))
            for parent in conditional.parents
        ]
        table = self._structure.layout[conditional.signature]
        if conditional.kind == "transition":
            return LinkedTable.of([*axes, self._axis(conditional.child, self._next)], table)
        paid = np.asarray(self._record.rewards[:, conditional.child.column], float)
        return replace(LinkedTable.of(axes, table), rewards=paid).only(~np.isnan(paid))

    def _nuisance(self, first: np.ndarray) -> Iterator[LinkedTable]:
        states = self._structure.state_variables
        by_name = {state.name: [state] for state in states}
        few = math.prod(len(state.labels) for state in states) <= MOST_BEHAVIOUR_ROWS
        for action in self._structure.action_variables:
            seen = by_name.get(action.name, states if few else ())
            yield LinkedTable.of([self._axis(one, self._now) for one in (*seen, action)], None)
        if isinstance(self._record, Steps):
            yield from (LinkedTable.of([self._axis(one, self._now)], None).only(first) for one in states)

    def _inferable(self) -> np.ndarray:
        """Return which sites are missing, of a variable that is sometimes seen, and upstream of what is."""
        known = self.values >= 0
        seen = (np.bincount(self._variable, known) > 0) | (np.array(self._labels) == 1)
        usable, needed = known | seen[self._variable], known.copy()
        factors = [(one.sites, one.rewards is not None) for one in self._factors if one.table is not None]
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

    def _moves(self) -> Iterator[Move]:
        group = np.where(self.missing, 2 * self._variable + self._turn, -1)
        parts: dict[int, list[tuple[int, LinkedTable, np.ndarray]]] = {}
        for number, factor in enumerate(self._factors):
            for own in np.unique(found := group[sites := factor.sites]).tolist():
                chosen = (found == own).any(0)
                moved = np.where(found == own, sites, -1).max(0)[chosen]
                parts.setdefault(own, []).append((number, factor.only(chosen), moved))
        for own in sorted(parts.keys() - {-1}):
            sites = np.flatnonzero(group == own)
            yield Move(
                sites, self._labels[own // 2], [(n, f, sites.searchsorted(at)) for n, f, at in parts[own]]
            )

    def completions(
        self, counted: Callable[[Episode | Steps], Belief], rng: np.random.Generator
    ) -> list[Belief]:
        """Return the beliefs that draws of the completed record give, by ``counted`` and then inference."""
        needing = sum(self.missing[one.sites].any(0).sum() for one in self._factors if one.table)
        share = needing / sum(one.sites.shape[1] for one in self._factors if one.table)
        wanted, moves, values = (
            int(np.clip(100 * share, FEWEST, MOST)),
            list(self._moves()),
            self.values.copy(),
        )
        belief, beliefs = counted(self._record).inferred(as_key(0)), []
        for sweep in range(-WARMUP, THINNING * wanted):
            tables, rewards = self._tables(belief, values, rng)
            if sweep == -WARMUP:
                values[self.missing] = 0
            for sites, labels, parts in moves * (3 if sweep == -WARMUP else 1):
                scores = np.zeros((len(sites), labels))
                for number, part, at in parts:
                    entries = part.entries(partial(_candidates, values, sites[at], labels))
                    np.add.at(scores, at, tables[number][entries] + _of_rewards(part, entries, rewards))
                values[sites] = choose(rng, np.exp(scores - scores.max(1, keepdims=True)), 1)[0]
            belief = counted(self._completed(values)).inferred(as_key(rng.integers(2**31)))
            if sweep >= 0 and sweep % THINNING == 0:
                beliefs.append(belief)
        return beliefs

    def _completed(self, values: np.ndarray) -> Episode | Steps:
        states, actions = np.hsplit(values[self._now], [self._next.shape[1]])
        record = self._record._replace(states=states, actions=actions)
        return record._replace(following=values[self._next]) if isinstance(record, Steps) else record

    def _tables(
        self, belief: Belief, values: np.ndarray, rng: np.random.Generator
    ) -> tuple[list[np.ndarray], dict[str, Distribution]]:
        """Draw each factor's log probabilities by entry, and the rewards' distributions by class."""
        drawn, layout = draw_blocks(belief, 1, rng), self._structure.layout
        vector = belief.prior_layout.assemble([np.asarray(draw.cells[0], float) for draw in drawn])
        tables, rewards = [], dict[str, Distribution]()
        for block, draw in zip(belief.prior_layout.blocks, drawn, strict=True):
            rewards |= reward_distributions(block, draw)
        for factor in self._factors:
            if (table := factor.table) is None:
                entries = factor.only((values[factor.sites] >= 0).all(0)).entries(values.take)
                counts = np.bincount(entries, minlength=factor.rows * factor.outcomes)
                chances = host_dirichlet(rng, counts.reshape(factor.rows, -1) + 1 / factor.outcomes)
            elif table.kind == "reward":
                chances = 1.0 * (table.possible if table.fixed is None else table.possible | table.fixed)
            else:
                chances = np.asarray(vector[layout.span(table.signature)])
            tables.append(np.log(np.maximum(chances.ravel(), np.exp(IMPOSSIBLE))))
        return tables, rewards


def _candidates(values: np.ndarray, moved: np.ndarray, labels: int, read: np.ndarray) -> np.ndarray:
    """Return the values at the sites that are ``read``, for each label that the ``moved`` ones could take."""
    return np.where((read == moved)[:, None], np.arange(labels), values[read][:, None])


def _of_rewards(
    factor: LinkedTable, entries: np.ndarray, rewards: dict[str, Distribution]
) -> np.ndarray | float:
    """Return the log density of a factor's rewards, had each been paid at each of its ``entries``."""
    if factor.rewards is None or (table := factor.table) is None or table.signature not in rewards:
        return 0.0
    paid = np.broadcast_to(factor.rewards[:, None], entries.shape)
    room = max(1 << entries.size.bit_length(), 4096)  # few lengths, so that little is compiled
    at = np.unravel_index(np.resize(entries, room), table.shape)
    distribution = map_parameters(lambda part: np.asarray(part)[0][at], rewards[table.signature])
    density = np.asarray(_log_density(distribution, np.resize(paid, room)))[: paid.size].reshape(paid.shape)
    if table.payoffs is not None:
        payoffs = table.payoffs.ravel()[entries]
        density = np.where(np.isnan(payoffs), density, np.where(np.isclose(payoffs, paid), 0, -np.inf))
    # Against the likeliest entry, since a density has no scale.
    return np.fmax(density - np.maximum(density.max(1, keepdims=True), -1e30), IMPOSSIBLE)
