"""The loop over episodes for a simulator that is stepped in plain Python."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import cached_property
from typing import Any

import jax
import numpy as np

from bayes_damdp.agents import Learner
from bayes_damdp.environments.simulator import ProblemSimulator
from bayes_damdp.errors import InputError, located
from bayes_damdp.keys import world_key
from bayes_damdp.model import Episode, Structure, arrays
from bayes_damdp.problems import Simulator
from bayes_damdp.runs.identity import content_of
from bayes_damdp.runs.loop import CHUNK, OverEpisodes, fields_of

# Copies of a simulator may share their module's state, and a cluster's worker may play several at once.
_STEPPING = threading.Lock()


class Simulated(OverEpisodes):
    """The arena of a `Simulator`, a copy of which a `Learner` plays against."""

    compiled, world = False, None

    def __init__(self, simulator: Simulator) -> None:
        if not isinstance(simulator.structure, Structure):
            raise InputError(f"a simulator's structure must be a Structure, not {simulator.structure!r}")
        super().__init__(simulator, simulator.structure, None)
        reference = getattr(simulator, "reference_value", None)
        self.optimum = None if reference is None else float(arrays.numbers(reference, "reference_value", ()))
        self._learners: dict[int, Learner] = {}
        self._double = jax.config.jax_enable_x64

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the simulator as it was given, or of the ``fingerprint`` that it states."""
        stated = getattr(self.problem, "fingerprint", None)
        return self._memory(self._copy(self.problem)) if stated is None else content_of(stated)

    def memory_of(self, simulator: Simulator) -> str:
        """Return what a checkpoint keeps of a trial's simulator, which is code: a hash of its memory."""
        other = self._copy(simulator)
        return "shared" if other is simulator else self._memory(other)

    def simulator_after(self, episodes: int, agent: Any, key: jax.Array, memory: str | None) -> Simulator:
        """Return a trial's own copy of the simulator, as it was when it had that ``memory``.

        One that remembers its earlier episodes has to play them again.
        """
        simulator = self._copy(self.problem)
        if episodes and simulator is not self.problem:
            state, _ = self.play(agent, None, simulator, key, 0, 1, False)
            if self.memory_of(simulator) != memory:
                for start in range(1, episodes, CHUNK):
                    state, _ = self.play(
                        agent, state, simulator, key, start, min(start + CHUNK, episodes), False
                    )
        return simulator

    def play(
        self, agent: Any, state: Any, world: Simulator, key: Any, start: int, stop: int, keep: bool
    ) -> tuple[Any, dict[str, Any]]:
        if id(agent) not in self._learners:
            self._learners[id(agent)] = Learner(self.structure, agent=agent)
        if start == stop:
            return state, {}
        if start:
            learner = copy(self._learners[id(agent)])
            learner.continue_from(state, start, key)
        else:
            learner = Learner(self.structure, seed=key, agent=agent)
        learner.refuses_far_rewards = not isinstance(world, ProblemSimulator)
        episodes = [self._episode(world, learner, key) for _ in range(start, stop)]
        seen = jax.tree.map(lambda *rows: np.stack(rows), *episodes)
        trace = {"reward": seen.rewards.sum(-1)}
        trace |= {} if self.optimum is None else {"regret": self.optimum - trace["reward"]}
        return learner.state, trace | (fields_of(seen) if keep else {})

    def regret_kind(self, agent: Any, state: Any) -> str:
        return "none" if self.optimum is None else "realised: the reference value minus the reward earned"

    def _episode(self, simulator: Simulator, learner: Learner, key: jax.Array) -> Episode | None:
        episode = learner.episode
        seed = int(_seed(key, episode))
        with self._stepping(episode):
            states = simulator.reset(seed)
            while learner.episode == episode:
                stepped = simulator.step(learner.ask(states))
                if not isinstance(stepped, tuple | list) or len(stepped) != 2:
                    raise InputError("step must return two things: the rewards, and the next layer's states")
                rewards, states = stepped
                learner.tell(rewards)
        return learner.last_episode

    def _memory(self, simulator: Simulator) -> str:
        """Reset a simulator, which leaves only what it carries from one episode to the next; hash that."""
        with self._stepping(0):
            simulator.reset(0)
        return content_of(simulator)

    def _copy(self, simulator: Simulator) -> Simulator:
        try:
            return deepcopy(simulator, {id(simulator.structure): simulator.structure})
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"each trial needs its own copy of the simulator, which cannot be copied ({error}): give it "
                "a __deepcopy__ method that builds a new one or, if all trials must share it, returns self"
            ) from error

    @contextmanager
    def _stepping(self, episode: int) -> Iterator[None]:
        """Run the user's code alone, and in the precision that the user chose."""
        with _STEPPING, jax.enable_x64(self._double), located(f"the simulator, in episode {episode + 1}"):
            yield


@jax.jit
def _seed(key: jax.Array, episode: int) -> jax.Array:
    """Return the simulator's seed for an episode, which is the same for every agent."""
    return jax.random.bits(world_key(key, episode), (), "uint32") >> 1
