"""One agent against one truth with one seed."""

import ctypes
import sys
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.agents import Agent
from bayes_damdp.agents.protocol import posterior_in
from bayes_damdp.planning import Problem
from bayes_damdp.planning.keys import as_key
from bayes_damdp.planning.solve import model_of
from bayes_damdp.planning.world import World
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Statistics
from bayes_damdp.runs.concentration import Concentration, concentration
from bayes_damdp.runs.loop import CHUNK, Trace, play_episodes
from bayes_damdp.structure import Structure
from bayes_damdp.structure.reachable import Reachable, reachable


class Truth:
    """A problem with what every trial on it needs, worked out once."""

    def __init__(self, problem: Problem) -> None:
        self.model = model_of(problem)
        self.world, self.optimum = World.of(problem)
        self._restated: dict[Structure, tuple[jax.Array, Reachable]] = {}

    @cached_property
    def reachable(self) -> Reachable:
        return self.on(self.model.structure)[1]

    def on(self, structure: Structure) -> tuple[jax.Array, Reachable]:
        """Return the true vector and what is reachable, on the structure that an agent learns."""
        if structure not in self._restated:
            vector = structure.restate(self.model)
            self._restated[structure] = jax.device_put(vector), reachable(structure, vector)
        return self._restated[structure]

    def start(self, agent: Any) -> Any:
        """Return an agent's first state."""
        told = (self.reachable,) if getattr(agent, "needs_reachable", False) else ()
        return agent.init(self.model.structure, *told)


class Learned(NamedTuple):
    """An agent's last posterior, and its statistics and concentration along the recorded episodes."""

    posterior: Posterior
    statistics: Statistics
    concentration: Concentration


class Trial(NamedTuple):
    trace: Trace
    learned: Learned | None


def recorded_episodes(episodes: int) -> list[int]:
    """Return after how many episodes the posterior is kept: at the ends, and five times a decade."""
    steps = (step * 10**power for power in range(10) for step in (1, 2, 3, 5, 7))
    return [0, *(step for step in steps if step < episodes), episodes]


def compile_loop(truth: Truth, agent: Agent, state: Any) -> None:
    """Compile an agent's loop ahead of its trials. Done for one agent at a time, it lowers peak memory."""
    play_episodes(agent.policy, agent.update, state, truth.world, as_key(0), 0, 0)
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)  # glibc would keep the few hundred megabytes that the compiler has freed


def run_trial(
    truth: Truth, agent: Agent, state: Any, seed: int, episodes: int, played: Callable[[int], None]
) -> Trial:
    """Play from the agent's first ``state``, telling ``played`` how many episodes each stretch had."""
    key, recorded = as_key(seed), recorded_episodes(episodes)
    belief_in: Callable[[Any], Any] = getattr(agent, "belief", lambda state: None)
    traces, beliefs = [], [belief_in(state)]
    for start, stop in pairwise(sorted({*recorded, *range(0, episodes, CHUNK)})):
        state, trace = play_episodes(agent.policy, agent.update, state, truth.world, key, start, stop)
        traces.append([np.asarray(row)[: stop - start] for row in trace])
        if stop in recorded:
            beliefs.append(belief_in(state))
        played(stop - start)
    trace = Trace(*np.concatenate(traces, axis=1))
    if beliefs[0] is None:
        return Trial(trace, None)
    vector, can_occur = truth.on(beliefs[0].structure)
    measured = [concentration(belief, vector, can_occur.cells) for belief in beliefs]
    return Trial(
        trace, Learned(posterior_in(agent, state), stack([b.statistics for b in beliefs]), stack(measured))
    )


def stack[Tree](trees: list[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
