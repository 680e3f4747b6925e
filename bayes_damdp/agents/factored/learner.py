"""Learning a factored MDP in the user's own loop."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.agents import saved
from bayes_damdp.agents.approximation import approximation_of
from bayes_damdp.agents.factored.protocol import Course, FactoredAgent, Methods, check_factored_agent, resumed
from bayes_damdp.agents.factored.psrl import FactoredPSRL
from bayes_damdp.agents.protocol import posterior_in
from bayes_damdp.agents.refitting import pause_times
from bayes_damdp.agents.screen import RewardScreen, bounded
from bayes_damdp.environments.precision import double_from, widened
from bayes_damdp.errors import InputError
from bayes_damdp.files.text import PathLike
from bayes_damdp.keys import as_key, resume_key
from bayes_damdp.model import FactoredStructure, Steps
from bayes_damdp.model.labels import Label, by_name
from bayes_damdp.planning.stationary.policy import action_labels
from bayes_damdp.posterior import Posterior, checks
from bayes_damdp.priors import Priors


class Moment(NamedTuple):
    """A course, and the step that it is to record once the following states are known."""

    course: Course
    step: Steps


class Progress(NamedTuple):
    """All that a learner knows: the moment of its last `tell`, and that of an `ask` since."""

    told: Moment
    draft: Moment
    asked: Any
    gap: Any
    steps: Any
    key: Any


class FactoredLearner:
    """What `Learner` is for a `FactoredStructure`: `ask` for actions, `tell` the rewards, and so on for ever.

    It takes the same arguments, and its default agent is ``FactoredPSRL(priors)``. With the same seed and
    observations it acts as the agent does in `run`. A call that raises changes nothing.
    """

    def __init__(
        self,
        structure: FactoredStructure,
        priors: Priors | Posterior | None = None,
        seed: int = 0,
        *,
        agent: FactoredAgent | None = None,
    ) -> None:
        if agent is not None and priors is not None:
            raise InputError(
                "give the priors to the agent, as in Learner(structure, agent=bd.FactoredPSRL(priors))"
            )
        self.structure, self.agent = structure, agent or FactoredPSRL(priors)
        check_factored_agent(self.agent, "agent")
        self._methods, self._double_from = Methods.of(self.agent), double_from(structure, self.agent)
        with self._precision(0):
            self._progress = self._start(jax.random.key_data(as_key(seed)))
            self._reward_screen = RewardScreen(structure, self.agent, self._first)

    def __repr__(self) -> str:
        return f"Learner({self.step:,} steps complete, next: {'tell' if self.asked else 'ask'})"

    @property
    def step(self) -> int:
        """How many steps have been told."""
        return int(self._progress.steps)

    @property
    def asked(self) -> bool:
        """Whether `tell` is next."""
        return bool(self._progress.asked)

    @property
    def posterior(self) -> Posterior:
        """What has been learned up to the last `tell`."""
        with self._precision(self.step):
            state = _learned(self._methods, self._progress.told, self.step)
        return posterior_in(self.agent, state)

    @property
    def approximation(self) -> str:
        """How the agent's inference or planning is approximate; empty if neither is."""
        return approximation_of(self.agent, self._first)

    def ask(self, states: Mapping[Label, Label]) -> dict[Label, Label]:
        """Return each action variable's label, given each state variable's. Asking again replaces them."""
        told, seen = self._progress.told, self.structure.positions(states, self.structure.states)
        arrived = told if self._progress.gap else told._replace(step=told.step._replace(following=seen))
        with self._precision(self.step):
            self._check(arrived, self.step)
            course = _recorded(arrived, self.step)
            key = jax.random.wrap_key_data(self._progress.key, impl="threefry2x32")
            if self.step in pause_times(self.agent, course.agent, self.step):
                course = resumed(self.agent, course, self.step, resume_key(key, self.step))
            course, actions = _advance(self._methods, course, seen, key, self.step)
        step = Steps(
            seen, np.asarray(actions), np.full_like(told.step.rewards, np.nan), np.full_like(seen, -1)
        )
        self._progress = self._progress._replace(draft=Moment(course, step), asked=np.int32(1))
        return action_labels(self.structure, step.actions)

    def tell(
        self, rewards: Mapping[Label, float | None], actions: Mapping[Label, Label] | None = None
    ) -> None:
        """Record a step.

        Parameters
        ----------
        rewards
            Each reward term; None or NaN where it is not known.
        actions
            The label taken, for any action variable that did not take the one advised.
        """
        if not self.asked:
            raise InputError("call ask with the states before tell")
        structure, (course, step) = self.structure, self._progress.draft
        others = by_name(
            {} if actions is None else actions, structure.actions, "action variable", "the actions", False
        )
        taken = structure.positions(action_labels(structure, step.actions) | others, structure.actions)
        given = by_name(rewards, structure.rewards, "reward term", "the rewards")
        paid = np.array(
            [bounded(value, f"the reward {name!r}") for name, value in given.items()],
            step.rewards.dtype,
        )
        told = Moment(course, step._replace(actions=taken, rewards=paid))
        self._reward_screen.check(told.step)
        progress = self._progress._replace(
            told=told, asked=np.int32(0), gap=np.int32(0), steps=np.int32(steps := self.step + 1)
        )
        with self._precision(steps):
            if steps == self._double_from:
                progress = widened(progress, self._start(progress.key))
            self._check(progress.told, steps)
        self._progress = progress

    def discard(self) -> None:
        """Note a gap: the next states asked about do not follow from the last step told."""
        self._progress = self._progress._replace(asked=np.int32(0), gap=np.int32(1))

    def save(self, path: PathLike) -> None:
        """Write a netCDF file from which `Learner.load` continues exactly."""
        saved.save(path, self.structure, self.agent, self._first, self._progress)

    @classmethod
    def restored(cls, stored: saved.Stored, agent: FactoredAgent | None) -> "FactoredLearner":
        """Return the learner in an open file."""
        learner = cls(stored.structure, agent=stored.agent(agent))
        with learner._precision(stored.leaves[".steps"].item()):
            like = learner._start(learner._progress.key)
            learner._progress = stored.state(learner.agent, learner._first, like)
        return learner

    def _start(self, key: jax.Array) -> Progress:
        """Return the progress before any step, in the present precision."""
        course, zero = Course.start(self.agent, self.structure), np.int32(0)
        first, self._first = (
            Moment(course, Steps(*(np.asarray(rows)[0] for rows in course.batch))),
            course.agent,
        )
        return Progress(first, first, zero, zero, zero, key)

    def _precision(self, steps: int) -> AbstractContextManager[object]:
        return jax.enable_x64(steps >= self._double_from)

    def _check(self, moment: Moment, steps: int) -> None:
        if hasattr(self.agent, "belief"):
            checks.check(jax.device_get(self.agent.belief(_learned(self._methods, moment, steps))))


@jax.jit
def _recorded(moment: Moment, steps: jax.Array) -> Course:
    """Return the course with the moment's step, unless there has been none."""
    return jax.lax.cond(steps > 0, moment.course.record, lambda _: moment.course, moment.step)


@jax.jit(static_argnums=0)
def _learned(methods: Methods, moment: Moment, steps: jax.Array) -> Any:
    return _recorded(moment, steps).learn(methods).agent


@jax.jit(static_argnums=0)
def _advance(
    methods: Methods, course: Course, states: jax.Array, key: jax.Array, steps: int
) -> tuple[Course, jax.Array]:
    course = course.ready(methods, key, steps)
    return course, course.act(methods, states, key, steps)
