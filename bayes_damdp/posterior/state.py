"""A posterior's priors and all that it has counted, before any inference."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_damdp.data import Log
from bayes_damdp.data.records import Stamps
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Layout, Network, Observations, Record, Rows, Steps, TableClass
from bayes_damdp.posterior import checks
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.history import History
from bayes_damdp.posterior.parents import union as graphs
from bayes_damdp.posterior.parents.inference import ParentPosterior
from bayes_damdp.priors import Priors, Statistics
from bayes_damdp.priors.rows import ObservedRows


@dataclass(frozen=True, eq=False)
class PosteriorState:
    """What a `Posterior` is made of. Each change makes a new one, so nothing that it caches goes stale.

    Attributes
    ----------
    priors, on_tables
        The priors by class; and the same with a prior over parents wherever there are candidate edges.
    counted
        The priors, bound to their classes, and the statistics of what was seen.
    history
        The episodes or steps behind those statistics, as far as they are known.
    sufficient
        False if a prior keeps statistics of its own, and only the common ones were given.
    completed
        Beliefs with completed logs, where the episodes that they came from mean nothing any more.
    blanks
        An agent's episodes or steps with states that it was not told. The rest of them is counted.
    """

    priors: Priors
    on_tables: Priors
    counted: Belief
    history: History = field(default_factory=History)
    sufficient: bool = True
    completed: tuple[Belief, ...] = ()
    blanks: tuple[Episode | Steps, Stamps] | None = None

    @classmethod
    def unobserved(
        cls,
        declared: Network,
        priors: Priors,
        elsewhere: Iterable[TableClass] = (),
        union: Network | None = None,
    ) -> Self:
        """Bind the priors to a structure's classes, and to those that were learned ``elsewhere``.

        With candidate edges, the tables are those of the ``union``, which by default has all that fit.
        """
        priors, elsewhere = priors.keyed(declared), list(elsewhere)
        structure = priors.refine(union or graphs.union_of(declared))
        layout = Layout([*structure.layout.classes.values(), *elsewhere]) if elsewhere else structure.layout
        on_tables = graphs.over_parents(priors, declared, structure)
        return cls(priors, on_tables, Belief.unobserved(structure, declared, layout, on_tables))

    @property
    def structure(self) -> Network:
        return self.counted.structure

    @property
    def declared(self) -> Network:
        return self.counted.prior_layout.declared

    @property
    def layout(self) -> Layout:
        return self.counted.prior_layout.layout

    @property
    def elsewhere(self) -> list[TableClass]:
        """The classes that the structure lacks."""
        here = self.structure.layout.classes
        return [table for signature, table in self.layout.classes.items() if signature not in here]

    @cached_property
    def kept(self) -> Record | None:
        """The episodes or steps, if they are all that was counted."""
        if (seen := self.history.seen) is None or self.history.hidden:
            return None
        count = np.count_nonzero(self.structure.observe(seen).cell >= 0)
        return seen if count == self.counted.statistics.count.sum() else None

    @cached_property
    def episodes(self) -> Episode | Steps | None:
        """What was `kept`, one episode or step per row, unless those arrays would be mostly empty."""
        if isinstance(kept := self.kept, Rows):
            return None if kept.sparse else kept.dense()
        return kept

    @property
    def incomplete(self) -> Episode | Steps | None:
        """The `episodes`, if a state is missing from them. Most logs are told whole more cheaply."""
        kept = self.kept
        if isinstance(kept, Rows) and len(kept.node) == np.prod(kept.shape) and kept.seen.states.min() >= 0:
            return None
        return None if self.episodes is None or self.episodes.states.min(initial=0) >= 0 else self.episodes

    @cached_property
    def parents(self) -> ParentPosterior:
        """The posterior over the candidate edges, given the observations that need no missing state."""
        if self.episodes is None and self.counted.statistics.count.any():
            return graphs.from_counts(self.counted.posteriors())
        return graphs.from_record(self.declared, self.priors, self.episodes)

    @cached_property
    def _empty(self) -> Belief:
        return self.counted.emptied()

    def emptied(self) -> Self:
        """Return the state with the same priors and nothing observed."""
        return type(self)(self.priors, self.on_tables, self._empty)

    def believing(self, counted: Belief) -> Self:
        """Return the state with what a belief has counted, once that is checked against the priors."""
        if counted.timed and self.history.order.backdated:
            raise InputError(
                "a prior follows time, but a log was added after a later one, and would be taken for the "
                "present: fit the logs oldest first, or joined. If their ids start again, give them dates"
            )
        counted = counted.on_host()
        checks.check_support(counted)
        checks.check_statistics(counted)
        return replace(self, counted=counted)

    def without_episodes(self) -> Self:
        """Return the state whose history serves only to recognise what was counted."""
        return replace(self, history=self.history._replace(hidden=True))

    def with_statistics(self, statistics: Statistics) -> Self:
        """Return the state that has counted these instead."""
        counted = replace(self._empty, statistics=statistics)
        state = replace(self.believing(counted), sufficient=not counted.folds, completed=(), blanks=None)
        return state.without_episodes()

    def advanced(self, agents: Belief) -> Self:
        """Return the state after all that an agent has seen, which began with the last completed log."""
        state = self.believing(self.counted.counting_as(agents))
        if not self.completed:
            return state
        now, start = state.counted, self.completed[-1].statistics
        counted, *completed = (
            replace(now, statistics=_exchanged(now.statistics, start, one.statistics))
            for one in (self.counted, *self.completed)
        )
        return replace(self, counted=counted, completed=tuple(completed))

    def with_episodes(self, episodes: Episode | Steps) -> "PosteriorState":
        """Return the state after more episodes or steps."""
        history = self.history.with_episodes(self.structure, episodes)
        return self._after(lambda belief: belief.observe(episodes), history).pruned()

    def with_log(self, log: Log) -> "PosteriorState":
        """Return the state after what is new in a log. An error names the line at fault."""
        history, (observations, where) = self.history.with_log(self.structure, log)
        placed = self.counted.prior_layout.place(observations)
        check = checks.RewardCheck(self.layout, self.counted, "list it in missing=[...] (--missing)")
        check.refuse(placed, where, log.vouched)
        with checks.blaming(log.sheet.source, where, placed):
            stamps, inputs = self._stamps(history, placed), self._inputs(history, placed)
            state = self._after(lambda belief: belief.count(placed, stamps, inputs), history)
            checks.check_reward_ranges(state.counted)
        return state.pruned()

    def _after(self, count: Callable[[Belief], Belief], history: History) -> Self:
        completed = tuple(map(count, self.completed))
        return replace(self, history=history, completed=completed).believing(count(self.counted))

    def placed(self, record: Record) -> Observations:
        """Return a record's observations, as entries of ``layout``."""
        return self.counted.prior_layout.place(self.structure.observe(record))

    def counted_afresh(self, record: Record, placed: Observations | None = None) -> Belief:
        """Return the belief that has counted only a record with the history's ids, or a part of it."""
        history, placed = self.history._replace(seen=record), placed or self.placed(record)
        empty = replace(self._empty, clock=self.counted.clock)
        stamps = history.stamps(placed) if empty.folds else None
        return empty.count(placed, stamps, self._inputs(history, placed))

    def recounted(self, history: History) -> Self:
        """Return this unobserved state after a history that has kept everything."""
        state = replace(self, history=history)
        return state if history.seen is None else state.believing(state.counted_afresh(history.seen))

    def pruned(self) -> "PosteriorState":
        """Return the state on the union of the edges that are now plausible, if it can count again."""
        if not self.declared.candidates or self.episodes is None:
            return self
        union = graphs.union_of(self.declared, self.parents)
        fresh = self.unobserved(self.declared, self.priors, union=union).recounted(self.history)
        vars(fresh)["parents"] = self.parents  # it would find the same from the same episodes
        return fresh

    def observed_rows(self) -> ObservedRows:
        """Return every observation, with its time and its inputs."""
        if self.kept is None and self.counted.statistics.count.any():
            raise InputError(
                "numpyro_model needs the single observations, and not all the episodes were kept"
            )
        nothing = Observations(np.zeros((0, 1), np.int32), np.zeros((0, 1)))
        placed = nothing if self.kept is None else self.placed(self.kept)
        return self.counted.rows(placed, self.history.stamps(placed), self._inputs(self.history, placed))

    def _inputs(self, history: History, latest: Observations) -> np.ndarray | None:
        """Return the context and the parents' numbers of the observations that end a history."""
        if not self.structure.real or history.seen is None:
            return None
        inputs, count = np.asarray(self.structure.inputs(history.seen)), len(latest.cell)
        if isinstance(history.seen, Rows):
            return np.concatenate([half[len(half) - count // 2 :] for half in np.split(inputs, 2)])
        return inputs[len(inputs) - count :]

    def _stamps(self, history: History, latest: Observations) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the units and the times of the observations that end a history, if a prior needs them."""
        if self.counted.clock is None:
            return None
        unit, time = history.stamps(latest)
        # What was counted but not kept, as by a learner, came first.
        return unit, time + max(float(self.counted.clock) - self.history.named.end, 0)


def _exchanged(whole: Statistics, old: Statistics, new: Statistics) -> Statistics:
    """Return statistics with some observations that they hold, the ``old``, replaced by the ``new``."""
    (count, mean, squares, histogram), measured = whole, len(whole.mean)
    count, histogram = count - old.count + new.count, histogram - old.histogram + new.histogram
    first, second = (
        new.count[:measured] * (new.mean - mean) ** power - old.count[:measured] * (old.mean - mean) ** power
        for power in (1, 2)
    )
    shift = first / np.maximum(count[:measured], 1)
    squares = squares - old.squares + new.squares + second - shift * first
    return Statistics(count, mean + shift, np.maximum(squares, 0) * (count[:measured] > 1), histogram)
