"""The loop in Python: an agent against a simulator, on a graph or in a factored MDP."""

from copy import copy

import jax
import numpy as np

from bayes_damdp.agents.learning import Learning, Progress
from bayes_damdp.agents.tickets import open_ticket
from bayes_damdp.environments.simulator import LayerSimulator, StepSimulator, context_of
from bayes_damdp.environments.stepped import RunningSimulator, SimulatorEnvironment
from bayes_damdp.errors import InputError
from bayes_damdp.keys import world_key
from bayes_damdp.runs.compiled_loop import MAX_ROWS, LoopState, Trace, rows_of


class HostLoop:
    """Steps simulators with the tickets that a `Learner` uses, so the agent acts as it does there."""

    def __init__(self, environment: SimulatorEnvironment, first: Learning) -> None:
        self.environment, self._first, first.takes_blanks = environment, first, False
        first.validator.refuses_far_rewards &= not isinstance(
            environment.problem, LayerSimulator | StepSimulator
        )

    def play(
        self, state: LoopState, running: RunningSimulator, key: jax.Array, start: int, stop: int, keep: bool
    ) -> tuple[LoopState, Trace]:
        """Play from ``start`` to ``stop``, as the compiled loop does. It sees to the agent's pauses."""
        learning, observed = copy(self._first), []
        learning.key, learning.progress = key, Progress(state.schedule, start, start)
        if not start:
            learning.progress = learning.resumed(Progress(learning.first, 0, 0))
        ticket = open_ticket(learning).continuing()
        for time in range(start, stop):
            seed = int(_seed(key, time)) if running.states is None else 0
            with self.environment.stepping(time):
                if running.states is None:
                    running.states = running.simulator.reset(seed)
                context = context_of(running.simulator)
                while learning.progress.time == time:
                    stepped = running.simulator.step(ticket.ask(running.states, context=context))
                    if not isinstance(stepped, tuple | list) or len(stepped) != 2:
                        raise InputError("step must return two things: the rewards, and the next states")
                    ticket.tell(stepped[0])
                    ticket.arrive(stepped[1])
                    running.states, context = stepped[1], None  # it goes with a first layer only
            observed.append(learning.last)
            if ticket.done:
                running.states, ticket = None, open_ticket(learning)
        trace = rows_of(jax.tree.map(lambda *rows: np.stack(rows), *observed), keep)
        if (optimum := self.environment.optimum) is not None:
            trace["regret"] = optimum - trace["reward"]
        return LoopState(learning.progress.schedule, None), trace

    def simulator_after(self, time: int, key: jax.Array, memory: str | None) -> RunningSimulator:
        """Return a trial's own copy of the simulator, as it was when it had that ``memory``.

        One that remembers its earlier episodes, or never resets, has to play them again.
        """
        running = RunningSimulator(self.environment.copy(self.environment.problem))
        if time and running.simulator is not self.environment.problem:
            state, _ = self.play(LoopState(self._first.first, None), running, key, 0, 1, False)
            if running.states is not None or self.environment.memory_of(running) != memory:
                for start in range(1, time, MAX_ROWS):
                    state, _ = self.play(state, running, key, start, min(start + MAX_ROWS, time), False)
        return running


@jax.jit
def _seed(key: jax.Array, time: int) -> jax.Array:
    """Return the simulator's seed for an episode, which is the same for every agent."""
    return jax.random.bits(world_key(key, time), (), "uint32") >> 1
