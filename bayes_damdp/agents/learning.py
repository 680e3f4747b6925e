"""What all the open episodes of a `Learner` share: one agent, and how far it has got."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.agents.blanks import Incomplete, assumed
from bayes_damdp.agents.host import after_pause, needs_double_from, pause_times
from bayes_damdp.agents.protocol import Agent, AnyPolicy, BayesianAgent, Methods, check_agent
from bayes_damdp.agents.schedule import EachEpisode, Schedule, first_schedule, ready_in
from bayes_damdp.agents.validation import ObservationValidator
from bayes_damdp.compilation import shared_jit
from bayes_damdp.environments.precision import widened
from bayes_damdp.errors import InputError
from bayes_damdp.keys import resume_key
from bayes_damdp.model import Array, Episode, Network, Steps
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior.checks import check_reward_ranges


class Progress(NamedTuple):
    """The agent's ``schedule`` after ``time`` episodes or steps, and how many tickets have had a policy.

    Those with a blank state are kept, as the ``incomplete``.
    """

    schedule: Schedule
    time: int
    drawn: int
    incomplete: tuple[Incomplete, ...] = ()

    def keeping(self, seen: Episode | Steps, unit: int, time: int) -> "Progress":
        """Return the progress with one more that is incomplete."""
        return self._replace(incomplete=(*self.incomplete, Incomplete(seen, int(unit), int(time))))


class Learning:
    """An agent that is stepped from Python.

    Its methods only return a new `Progress`. A ticket assigns ``progress`` once nothing more can go wrong,
    so that a call that raises changes nothing.
    """

    def __init__(self, structure: Network, agent: Agent, key: jax.Array, time: int = 0) -> None:
        check_agent(agent, "agent")
        if not isinstance(structure, Network):
            raise InputError(
                f"expected a Structure, such as problem.structure, not {type(structure).__name__}"
            )
        self.structure, self.agent, self.key, self.methods = structure, agent, key, Methods.of(agent)
        self._bayesian = agent if isinstance(agent, BayesianAgent) else None
        self._double_from = needs_double_from(agent, structure)
        with self.precision(time):
            self.first = self._first_schedule()
            belief = self._bayesian.belief(self.first.agent) if self._bayesian else None
            self.validator = ObservationValidator(structure, belief)
        self.takes_blanks = belief is not None and belief.structure.same_variables(structure)
        self.progress = Progress(self.first, 0, 0)
        self.tickets: dict[Label, Any] = {}
        self._pauses, self._listed_to = set[int](), -1
        self.last: Episode | Steps | None = None

    def precision(self, time: int) -> AbstractContextManager[object]:
        """Return the context in which to compute with the state after so many episodes or steps."""
        return jax.enable_x64(time >= self._double_from)

    def ready(
        self, progress: Progress, key: jax.Array, time: int, context: np.ndarray
    ) -> tuple[Progress, AnyPolicy]:
        """Return the policy for the episode or step that is drawn with this key and time."""
        progress = progress if int(progress.schedule.room) else self.caught_up(progress)
        with self.precision(progress.time):
            schedule, policy = _ready(self.methods, progress.schedule, key, time, context)
        return progress._replace(schedule=schedule), policy

    def assumed[Seen: (Episode, Steps)](self, seen: Seen, blanks: np.ndarray, context: np.ndarray) -> Seen:
        """Return what the agent acts on, where the states in some columns are blank."""
        if not len(blanks):
            return seen
        if not (self._bayesian and self.takes_blanks):
            raise InputError(
                f"the state of {self.structure.state_variables[blanks[0]]} is blank. That needs a Learner "
                "whose agent has a posterior over the structure's own tables"
            )
        with self.precision(self.progress.time):
            return assumed(self._bayesian.belief(self.progress.schedule.agent), seen, blanks, context)

    def recorded(self, progress: Progress, seen: Episode | Steps) -> Progress:
        """Return the progress after one more episode or step."""
        schedule, time = progress.schedule, progress.time + 1
        with self.precision(time):
            if time == self._double_from:
                schedule = widened(schedule, self._first_schedule())
            return progress._replace(schedule=_record(self.methods, schedule, seen), time=time)

    def caught_up(self, progress: Progress) -> Progress:
        """Return the progress in which the agent has seen all that was recorded."""
        with self.precision(progress.time):
            return progress._replace(schedule=caught_up(self.methods, progress.schedule))

    def check_averages(self, progress: Progress, seen: Episode | Steps) -> None:
        """Refuse an episode or a step after which the rewards would average far outside their range."""
        if self._bayesian and self.validator.strays(seen):
            after = self.caught_up(self.recorded(progress, seen))
            check_reward_ranges(self._bayesian.belief(after.schedule.agent), repeated=True)

    def resumed(self, progress: Progress) -> Progress:
        """Return the progress after any work in Python that is due at its time."""
        schedule, time = progress.schedule, progress.time
        if time > self._listed_to:
            self._listed_to = 2 * time + 1
            self._pauses = pause_times(self.agent, self.first.agent, self._listed_to)
        if time not in self._pauses:
            return progress
        with self.precision(time):
            return progress._replace(schedule=resumed(self.agent, schedule, time, self.key))

    def _first_schedule(self) -> Schedule:
        return first_schedule(self.structure, self.methods, self.agent.init(self.structure))


def caught_up(methods: Methods, schedule: Schedule) -> Schedule:
    """Return the schedule, or a batch of them, with no observation left waiting."""
    return schedule if isinstance(schedule, EachEpisode) else _caught_up(methods, schedule)


def resumed(agent: Agent, schedule: Schedule, time: int, key: jax.Array) -> Schedule:
    """Return the schedule after a pause. ``key`` is the seed's."""
    schedule = caught_up(Methods.of(agent), schedule)
    return schedule._replace(agent=after_pause(agent, schedule.agent, time, resume_key(key, time)))


@shared_jit
def _ready(
    methods: Methods, schedule: Schedule, key: jax.Array, time: int, context: Array
) -> tuple[Schedule, AnyPolicy]:
    # Its caller has caught up where that is due, so the update need not be compiled here a second time.
    return ready_in(context, schedule, replace(methods, update=lambda state, observed: state), key, time)


@shared_jit
def _record(methods: Methods, schedule: Schedule, seen: Episode | Steps) -> Schedule:
    return schedule.record(methods, jax.tree.map(lambda row: row[None], seen), 1)


@shared_jit
def _caught_up(methods: Methods, schedule: Schedule) -> Schedule:
    one = lambda schedule: schedule.caught_up(methods)  # noqa: E731
    return (jax.vmap(one) if np.ndim(schedule.room) else one)(schedule)
