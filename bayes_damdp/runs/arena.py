"""What a run needs of a problem. Scheduling, checkpoints, clusters and results know nothing else of it."""

from typing import Any, Protocol

import jax

from bayes_damdp.model import FactoredMDP
from bayes_damdp.model.reachable import Reachable
from bayes_damdp.posterior import Belief, Posterior
from bayes_damdp.problems import Simulator
from bayes_damdp.runs.host_loop import Simulated
from bayes_damdp.runs.loop import Episodic
from bayes_damdp.runs.steps import NonEpisodic


class Arena(Protocol):
    """A problem with its loop, and with what every trial on it needs worked out once.

    Attributes
    ----------
    problem
        What it was made from, which is all that a cluster's workers are sent.
    unit
        The name of time: ``"episode"`` or ``"step"``.
    chunk
        The most units in one call of `play`.
    compiled
        Whether `play` is a JAX function, which threads can share and `jax.vmap` can batch. One that is
        not sees to `pauses` itself.
    structure
        The problem's structure.
    world
        What `play` reads of the truth, as a pytree in JAX's present precision.
    vector, optimum
        The true model vector and the value that regret is measured against, or None where unknown.
    """

    problem: Any
    unit: str
    chunk: int
    compiled: bool
    structure: Any
    vector: Any

    @property
    def world(self) -> Any: ...

    @property
    def optimum(self) -> float | None: ...

    def start(self, agent: Any) -> Any:
        """Return a trial's first state, a pytree whose shapes never change. Refuse an unfit agent."""

    def play(
        self, agent: Any, state: Any, world: Any, key: jax.Array, start: int, stop: int, keep: bool
    ) -> tuple[Any, dict[str, Any]]:
        """Play from ``start`` to ``stop``, so that how a trial is cut up changes nothing.

        Returns the state and, by name, arrays whose first ``stop - start`` rows are ``reward``, ``regret``
        and, if ``keep``, the fields of the episodes.
        """

    def regret_kind(self, agent: Any, state: Any) -> str:
        """Return what the agent's ``regret`` measures, or ``"none"``."""

    def approximation(self, agent: Any, state: Any) -> str:
        """Return how the agent's inference or planning is approximate; empty if neither is."""

    def belief(self, agent: Any, state: Any) -> Belief | None:
        """Return the belief in a state, or None if the agent keeps none."""

    def posterior(self, agent: Any, state: Any) -> Posterior:
        """Return the posterior in a state that has a belief."""

    def pauses(self, agent: Any, state: Any, length: int) -> set[int]:
        """Return the times at which the agent or its priors need the host."""

    def resume(self, agent: Any, state: Any, time: int, key: jax.Array) -> Any:
        """Return the state after the work on the host."""

    def on(self, structure: Any) -> tuple[Any, Reachable]:
        """Return the true vector and what is reachable, on the structure that an agent learns."""


def arena_of(problem: Any) -> Arena:
    """Return the arena for a kind of problem."""
    if isinstance(problem, FactoredMDP):
        return NonEpisodic(problem)
    if isinstance(problem, Simulator):
        return Simulated(problem)
    return Episodic(problem)
