"""One system's path through a factored MDP, asked and told a step at a time."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self, cast

import jax
import numpy as np

from bayes_damdp.agents.learning import Learning, Progress
from bayes_damdp.agents.schedule import ReplanState
from bayes_damdp.agents.tickets.ticket import Ticket, readings_of
from bayes_damdp.agents.validation import known_number, read_state
from bayes_damdp.compilation import shared_jit
from bayes_damdp.environments.records import BATCH, unknown_steps
from bayes_damdp.errors import InputError
from bayes_damdp.keys import action_key, trajectory_key
from bayes_damdp.model import Array, FactoredStructure, Steps
from bayes_damdp.model.labels import Label, by_name
from bayes_damdp.model.network import GivenContext
from bayes_damdp.planning.real.acting import labelled, step_actions
from bayes_damdp.planning.stationary.policy import FactoredPolicy, action_labels


class PendingStep(NamedTuple):
    """Where a trajectory is. A step is counted once the states that follow it are settled.

    Attributes
    ----------
    draw
        Which of the learner's trajectories it is; -1 before its first step.
    policy, left
        Its episode's policy, and how many more steps that is followed for, counting one that is pending.
    steps
        How many have been told.
    told, pending, gap
        The last of them; whether it has yet to be counted; and whether the next states do not follow from it.
    current, asked
        The step that was last asked, and whether it has yet to be told. Its readings are of its own states.
    """

    draw: int
    policy: FactoredPolicy | None
    left: int
    steps: int
    told: Steps
    pending: bool
    gap: bool
    current: Steps
    asked: bool


class TrajectoryTicket(Ticket):
    """A trajectory with a draw of its own, renewed on the learner's schedule. It teaches as it goes."""

    state: PendingStep

    def __init__(self, learning: Learning, name: Label) -> None:
        super().__init__(learning, name)
        self._structure = cast(FactoredStructure, learning.structure)
        unknown = unknown_steps(self._structure)
        self.state = PendingStep(-1, None, 0, 0, unknown, False, False, unknown, False)
        self._when_asked: tuple[Progress, Progress] | None = None

    @property
    def pending(self) -> bool:
        return bool(self.state.pending)

    @property
    def policy(self) -> FactoredPolicy | None:
        return self.state.policy

    def ask(
        self, states: Mapping[Label, Any] | None = None, *, context: GivenContext | None = None
    ) -> dict[Label, Label]:
        self._check_open()
        structure, learning, state = self._structure, self._learning, self._seeing(states)
        self._note(seen := state.current, context)
        positions, readings = self._taken_for(state)
        before = learning.progress
        state = state._replace(draw=before.drawn) if state.draw < 0 else state
        before = before._replace(drawn=before.drawn + 1) if state.draw == before.drawn else before
        progress, policy = self._ready(before, state)
        with learning.precision(progress.time):
            key = trajectory_key(learning.key, int(state.draw))
            choose = partial(_choose, policy, key, int(state.steps))
            if structure.points:
                actions, numbers = step_actions(structure, choose, positions, readings)
                readings_of(seen)[structure.columns.actions] = numbers
            else:
                actions, numbers = np.asarray(choose(positions)), np.zeros(len(structure.actions))
        self.state = state._replace(policy=policy, current=seen._replace(actions=actions), asked=True)
        learning.progress, self._when_asked = before, (before, progress)
        return labelled(structure.action_variables, actions, numbers)

    def tell(
        self,
        rewards: Mapping[Label, float | None],
        actions: Mapping[Label, Label] | None = None,
        *,
        context: GivenContext | None = None,
    ) -> None:
        self._check_open()
        structure, learning, state = self._structure, self._learning, self.state
        if not self.asked:
            raise InputError("call ask with the states before tell")
        others = by_name(
            {} if actions is None else actions, structure.actions, "action variable", "the actions", False
        )
        taken = structure.positions(
            action_labels(structure, state.current.actions) | others, structure.actions
        )
        structure.check_actions(state.current.states, taken)
        given = by_name(rewards, structure.rewards, "reward term", "the rewards")
        paid = np.array([known_number(value, f"the reward {name!r}") for name, value in given.items()])
        step = unknown_steps(structure)._replace(states=state.current.states, actions=taken, rewards=paid)
        if structure.real:
            own, told = readings_of(state.current), structure.numbers(others, structure.action_variables)
            readings_of(step)[len(structure.states) :] = own[len(structure.states) :]
            np.copyto(readings_of(step)[structure.columns.actions], told, where=~np.isnan(told))
        if context is not None:
            self._note(step, context)
        learning.validator.check(step)
        before, progress = self._when_asked or (None, learning.progress)
        if before is not learning.progress:  # another ticket has moved the learner on
            progress = self._ready(learning.progress, state)[0]
        learning.check_averages(progress, step)
        schedule = cast(ReplanState, progress.schedule)
        learning.progress, self._when_asked = progress, None
        self.state = state._replace(
            policy=state.policy or cast(FactoredPolicy, schedule.policy),
            left=int(schedule.left),
            steps=state.steps + 1,
            told=step,
            pending=True,
            gap=False,
            asked=False,
        )

    def take_over(self, other: Self) -> None:
        if other.asked or other.pending:
            told, current = (self._relabelled(one, other) for one in (other.state.told, other.state.current))
            self.state = other.state._replace(
                policy=None, left=int(other.pending), told=told, current=current
            )

    def continuing(self) -> Self:
        schedule, time, *_ = self._learning.progress
        self.state = self.state._replace(draw=0, steps=time, left=int(cast(ReplanState, schedule).left))
        return self

    def arrive(self, states: Mapping[Label, Any]) -> None:
        state = self._seeing(states)
        self._learning.progress = self._counted(self._learning.progress, state)
        self._learning.last = self._completed(state)
        self.state = state._replace(left=state.left - state.pending, pending=False, asked=False)

    def discard(self) -> None:
        self.state = self.state._replace(asked=False, gap=True)

    def settled(self, progress: Progress) -> Progress:
        learning = self._learning
        if not self.pending:
            return progress
        if (told := self.state.told).states.min() < 0:
            progress = progress.keeping(told, self.state.draw, self.state.steps - 1)
        return learning.caught_up(learning.recorded(learning.caught_up(progress), told))

    def _seeing(self, states: Mapping[Label, Any] | None) -> PendingStep:
        """Return the ticket's state with these as its current ones, unless the priors rule them out."""
        variables = self._structure.state_variables
        given = by_name(states or {}, self._structure.states, "state variable", "the states")
        decisive = {column for columns, *_ in self._structure.constraints.masks for column in columns}
        read = (read_state(one, given[one.name], one.column in decisive) for one in variables)
        (positions, numbers), readings = zip(*read, strict=True), unknown_steps(self._structure).readings
        if readings is not None:
            readings[: len(variables)] = numbers
            if self._structure.real:
                readings[self._structure.columns.states] = numbers
        current = self.state.current._replace(states=np.array(positions, np.int32), readings=readings)
        state = self.state._replace(current=current)
        self._learning.validator.check(self._completed(state))
        return state

    def _taken_for(self, state: PendingStep) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions and the numbers of the current states, as the agent takes them to be."""
        current, told = state.current, unknown_steps(self._structure) if state.gap else state.told
        step = self._completed(state._replace(told=told, gap=False))
        step = self._learning.assumed(step, np.flatnonzero(current.states < 0), self._context(current))
        return step.following, np.zeros(0) if step.readings is None else step.readings[: len(current.states)]

    @staticmethod
    def _completed(state: PendingStep) -> Steps:
        """Return the step that was told, with the states that followed it unless there was a gap."""
        seen, told, count = state.current, state.told, len(state.current.states)
        if state.gap:
            return told
        if seen.readings is not None:
            told = told._replace(readings=np.concat([seen.readings[:count], readings_of(told)[count:]]))
        return told._replace(following=seen.states)

    def _counted(self, progress: Progress, state: PendingStep) -> Progress:
        """Return the progress with the pending step, on this trajectory's policy."""
        schedule = cast(ReplanState, progress.schedule)
        schedule = schedule._replace(policy=state.policy or schedule.policy, left=np.int32(state.left))
        progress, learning = progress._replace(schedule=schedule), self._learning
        if not state.pending:
            return progress
        progress = learning.caught_up(progress) if int(schedule.waiting) == BATCH else progress
        step = self._completed(state)
        if step.states.min() < 0 or (not state.gap and step.following.min() < 0):
            progress = progress.keeping(step, state.draw, state.steps - 1)
        return learning.resumed(learning.recorded(progress, step))

    def _ready(self, progress: Progress, state: PendingStep) -> tuple[Progress, FactoredPolicy]:
        key = trajectory_key(self._learning.key, int(state.draw))
        counted, context = self._counted(progress, state), self._context(state.current)
        progress, policy = self._learning.ready(counted, key, int(state.steps), context)
        return progress, cast(FactoredPolicy, policy)


@shared_jit
def _choose(policy: FactoredPolicy, key: jax.Array, time: int, states: Array) -> jax.Array:
    return policy.choose(0, jax.numpy.asarray(states), action_key(key, time)).astype(states.dtype)
