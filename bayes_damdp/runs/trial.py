"""One agent against one truth with one seed, and how far it has got."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.agents.host import approximation_of, needs_double_from, posterior_in
from bayes_damdp.agents.learning import Learning
from bayes_damdp.agents.protocol import Agent, BayesianAgent, InformedAgent, Methods, check_agent
from bayes_damdp.agents.schedule import first_schedule
from bayes_damdp.environments import Environment
from bayes_damdp.environments.identity import settings_of
from bayes_damdp.environments.stepped import RunningSimulator, SimulatorEnvironment
from bayes_damdp.keys import as_key, is_key, to_numpy
from bayes_damdp.model.labels import digest
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.checks import check_reward_ranges
from bayes_damdp.priors import Statistics
from bayes_damdp.runs.compiled_loop import LoopState
from bayes_damdp.runs.concentration import Concentration
from bayes_damdp.runs.host_loop import HostLoop

type HostState = list[np.ndarray]
"""The leaves of a `LoopState`."""

type Piece = dict[str, np.ndarray]
"""What a chunk of a trial adds to its result: arrays that are joined along their first axis.

They are the loop's trace, ``seconds``, the ``recorded`` times, and the leaves of the statistics and the
concentration at those times, as ``record0``, ``record1`` and so on.
"""


class AgentOnProblem:
    """An agent in an environment, with the state that its trials start from.

    Attributes
    ----------
    double
        Whether it is played in JAX's 64-bit mode, in which all that touches its states must then run.
    first, true_model
        The first `LoopState`, and what the compiled loop plays against.
    """

    def __init__(self, environment: Environment, agent: Agent, length: int = 0) -> None:
        check_agent(agent, "each of the agents")
        self.environment, self.agent, self.methods = environment, agent, Methods.of(agent)
        self.bayesian = agent if isinstance(agent, BayesianAgent) else None
        self._double_from = needs_double_from(agent, environment.structure)
        self._start(length >= self._double_from)

    def allow_for(self, length: int) -> None:
        """Take the precision that trials of this length need. Call it before anything else."""
        if not self.double and length >= self._double_from:
            self._start(True)

    def _start(self, double: bool) -> None:
        agent, structure, self.double = self.agent, self.environment.structure, double
        with jax.enable_x64(double):
            if isinstance(agent, InformedAgent) and agent.needs_reachable:
                state = agent.init(structure, self.environment.truth_on(structure)[1])
            else:
                state = agent.init(structure)
            self.true_model = truth = self.environment.true_model
            schedule = first_schedule(structure, self.methods, state)
            self.first = LoopState(schedule, truth.start if truth else None)
            # By way of the host, a first state has exactly the types of one that is restored.
            self.first = self.restore(to_host(self.first))

    def restore(self, state: HostState) -> LoopState:
        """Undo `to_host` for a state, or for a batch of them."""
        firsts, tree = jax.tree.flatten(self.first)
        leaves = (
            jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(first)) if is_key(first) else leaf
            for leaf, first in zip(jax.device_put(state), firsts, strict=True)
        )
        return jax.tree.unflatten(tree, leaves)

    @cached_property
    def host_loop(self) -> HostLoop | None:
        """The loop for a Python simulator, or None where the compiled one plays."""
        if not isinstance(self.environment, SimulatorEnvironment):
            return None
        return HostLoop(self.environment, Learning(self.environment.structure, self.agent, as_key(0)))

    @cached_property
    def prior(self) -> Posterior | None:
        """The agent's posterior before it plays, or None if it keeps none."""
        with jax.enable_x64(self.double):
            return posterior_in(self.agent, self.first.schedule.agent) if self.bayesian else None

    @cached_property
    def approximation(self) -> str:
        """How the agent's inference or planning is approximate; empty if neither is."""
        with jax.enable_x64(self.double):
            return approximation_of(self.agent, self.environment.structure, self.first.schedule.agent)

    @cached_property
    def form(self) -> object:
        """What trials must have in common to be played as one batch."""
        leaves, tree = jax.tree.flatten((self.first, self.true_model))
        return id(self.agent), tree, self.double, tuple(map(np.shape, leaves))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the problem, the agent and its first state."""
        problem = self.environment.structure.fingerprint, self.environment.fingerprint
        return digest(*problem, *settings_of(self.agent), *to_host((self.first, self.true_model)))


@dataclass(eq=False)
class Trial:
    """An agent on a problem with a seed: its ``state`` and ``pieces`` after ``done`` episodes or steps.

    Against a `Simulator` it also has its own ``simulator`` or, from a checkpoint, only that one's ``memory``.
    """

    name: str
    setup: AgentOnProblem
    seed: int
    done: int = 0
    state: HostState | None = None
    pieces: list[Piece] = field(default_factory=list)
    simulator: RunningSimulator | None = None
    memory: str | None = None
    finished: bool = False
    error: Exception | None = None

    @property
    def environment(self) -> Environment:
        return self.setup.environment

    def joined(self, name: str) -> np.ndarray:
        """Return one of the pieces' arrays, for the whole trial."""
        return np.concatenate([piece[name] for piece in self.pieces if name in piece])

    def records(self, times: ArrayLike) -> tuple[Statistics, Concentration]:
        """Return the statistics and the concentration at recorded times, if the agent has a posterior."""
        # A trial that was extended also has a record from where it once ended.
        kept, prior = np.searchsorted(self.joined("recorded"), times), self.setup.prior
        leaves, form = jax.tree.flatten((prior and prior.statistics, Concentration(*np.zeros(3))))
        return jax.tree.unflatten(form, (self.joined(f"record{at}")[kept] for at in range(len(leaves))))

    def finish_at(self, length: int) -> bool:
        """Finish if the trial has this length and saw nothing that its priors rule out; return whether."""
        if self.state is not None and self.done == length and length in self.joined("recorded"):
            if (prior := self.setup.prior) is not None:
                learned, truth = prior.with_statistics(self.records(length)[0]), self.environment.model
                if not (truth and truth.drawn):  # one from a prior's tail is no mistake in the range
                    check_reward_ranges(learned)
            self.finished, self.simulator = True, None
        return self.finished


class GridPoint(NamedTuple):
    """One point of a grid: its label on each axis, and each agent's trials or why there are none."""

    labels: dict[str, object]
    trials: dict[str, list[Trial] | Exception]


def recorded_times(length: int) -> list[int]:
    """Return after how many episodes or steps the posterior is kept: at the ends, and five times a decade."""
    steps = (step * 10**power for power in range(10) for step in (1, 2, 3, 5, 7))
    return [0, *(step for step in steps if step < length), length]


def to_host(tree: object) -> HostState:
    """Return a pytree's leaves as NumPy arrays."""
    return list(map(to_numpy, jax.tree.leaves(tree)))


def stack[Tree](trees: list[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
