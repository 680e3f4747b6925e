"""The compiled loop over the steps of a factored MDP."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.agents.approximation import approximation_of
from bayes_damdp.agents.factored.protocol import (
    Course,
    Methods,
    caught_up,
    check_factored_agent,
    put,
    resumed,
)
from bayes_damdp.agents.protocol import posterior_in
from bayes_damdp.agents.refitting import pause_times
from bayes_damdp.environments.continuing import FactoredWorld
from bayes_damdp.keys import fast, world_key
from bayes_damdp.model import FactoredMDP, FactoredStructure, Steps
from bayes_damdp.model.reachable import Reachable
from bayes_damdp.planning.stationary.dynamics import move
from bayes_damdp.posterior import Belief, Posterior
from bayes_damdp.runs.loop import per_precision

CHUNK = 2048
"""The most steps in one call of `play_steps`."""


class Position(NamedTuple):
    """Where a trial is: the agent's course, and the system's state."""

    course: Course
    states: Any


class NonEpisodic:
    """The arena of a factored MDP."""

    unit, chunk, compiled = "step", CHUNK, True

    def __init__(self, problem: FactoredMDP) -> None:
        self.problem, self.structure, self.vector = problem, problem.structure, problem.vector
        self._restated: dict[FactoredStructure, tuple[np.ndarray, Reachable]] = {}
        # Planning the truth can take seconds, so it waits until an agent has accepted the problem.
        self._planned = per_precision(partial(FactoredWorld.of, problem))
        self.optimum: float | None = None

    @property
    def world(self) -> FactoredWorld:
        world, self.optimum = self._planned()
        return world

    def start(self, agent: Any) -> Position:
        check_factored_agent(agent, "each of the agents")
        return Position(Course.start(agent, self.structure), self.world.start)

    def play(
        self,
        agent: Any,
        state: Position,
        world: FactoredWorld,
        key: jax.Array,
        start: int,
        stop: int,
        keep: bool,
    ) -> tuple[Position, dict[str, Any]]:
        return play_steps(Methods.of(agent), keep, state, world, key, start, stop)

    def regret_kind(self, agent: Any, state: Position) -> str:
        return self.world.regret_kind

    def approximation(self, agent: Any, state: Position) -> str:
        return approximation_of(agent, state.course.agent)

    def belief(self, agent: Any, state: Position) -> Belief | None:
        return agent.belief(self._learned(agent, state.course)) if hasattr(agent, "belief") else None

    def posterior(self, agent: Any, state: Position) -> Posterior:
        return posterior_in(agent, self._learned(agent, state.course))

    def pauses(self, agent: Any, state: Position, length: int) -> set[int]:
        return pause_times(agent, state.course.agent, length)

    def resume(self, agent: Any, state: Position, time: int, key: jax.Array) -> Position:
        return state._replace(course=resumed(agent, state.course, time, key))

    def on(self, structure: FactoredStructure) -> tuple[np.ndarray, Reachable]:
        if structure not in self._restated:
            flat = (
                structure.variables != self.structure.variables or structure.rewards != self.structure.rewards
            )
            vector = structure.restate(self.problem.flat() if flat else self.problem)
            read = np.zeros(len(vector), bool)
            for factor in (*structure.stage.rewards, *structure.stage.transitions.values()):
                read[factor.values] = True
            self._restated[structure] = vector, Reachable(read, exact=False)
        return self._restated[structure]

    @staticmethod
    def _learned(agent: Any, course: Course) -> Any:
        learn = partial(caught_up, Methods.of(agent))
        return (jax.vmap(learn) if course.waiting.ndim else learn)(course).agent


@jax.jit(static_argnums=(0, 1), compiler_options={"xla_cpu_prefer_vector_width": 512})
def play_steps(
    methods: Methods,
    keep: bool,
    position: Position,
    world: FactoredWorld,
    key: jax.Array,
    start: int,
    stop: int,
) -> tuple[Position, dict[str, Any]]:
    """Play steps ``start`` to ``stop``. Neither is compiled in, so how a run is cut up changes nothing."""
    structure = world.structure
    keys = jax.vmap(partial(world_key, key))(start + jnp.arange(CHUNK))
    uniforms = jax.vmap(
        lambda key: jax.random.uniform(jax.random.fold_in(fast(key), 0), position.states.shape)
    )(keys)

    def one(step: jax.Array, carry: tuple[Position, Steps]) -> tuple[Position, Steps]:
        (course, states), path = carry
        actions = course.act(methods, states, key, step)
        paid, rows = structure.locate(states, actions)
        following = move(structure, world.model, rows, uniforms[step - start])
        seen = Steps(states, actions, world.rewards(paid, keys[step - start]), following)
        return Position(course.record(seen), following), put(path, step - start, seen)

    def stretch(carry: tuple[Any, Position, Steps]) -> tuple[Any, Position, Steps]:
        step, (course, states), path = carry
        course = course.ready(methods, key, step)
        end = jnp.minimum(step + course.room, stop)
        position, path = jax.lax.fori_loop(step, end, one, (Position(course, states), path))
        return end, position, path

    path = jax.tree.map(lambda rows: jnp.zeros((CHUNK, rows.shape[1]), rows.dtype), position.course.batch)
    _, position, path = jax.lax.while_loop(lambda carry: carry[0] < stop, stretch, (start, position, path))
    regret = world.regret(path.states, path.actions, structure.locate(path.states, path.actions)[0])
    return position, {"regret": regret, "reward": path.rewards.sum(1)} | (path._asdict() if keep else {})
