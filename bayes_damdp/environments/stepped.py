"""A Python simulator as an environment: a copy for each trial, stepped alone."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax

from bayes_damdp.environments.environment import Environment
from bayes_damdp.environments.identity import Fingerprinted, content_of
from bayes_damdp.environments.simulator import Referenced, Simulator
from bayes_damdp.errors import InputError, located
from bayes_damdp.model import Network, arrays
from bayes_damdp.model.labels import Label

# Copies of a simulator may share their module's state, and a cluster's worker may play several at once.
_STEPPING = threading.Lock()


@dataclass
class RunningSimulator:
    """A trial's own simulator, and the ``states`` that it last showed; None if it is to be reset."""

    simulator: Simulator
    states: Mapping[Label, Any] | None = None


class SimulatorEnvironment(Environment):
    """A problem that is a `Simulator`."""

    problem: Simulator
    true_model = None

    def __init__(self, simulator: Simulator) -> None:
        if not isinstance(simulator.structure, Network):
            raise InputError(f"a simulator's structure must be a Structure, not {simulator.structure!r}")
        super().__init__(simulator, simulator.structure, None)
        self._double = jax.config.jax_enable_x64
        stated = simulator.reference_value if isinstance(simulator, Referenced) else None
        self._reference = None if stated is None else float(arrays.numbers(stated, "reference_value", ()))

    @property
    def optimum(self) -> float | None:
        return self._reference

    @property
    def regret_kind(self) -> str:
        return "none" if self.optimum is None else "realised: the reference value minus the reward earned"

    @cached_property
    def fingerprint(self) -> str:
        stated = self.problem.fingerprint if isinstance(self.problem, Fingerprinted) else None
        return content_of([self.optimum, stated or self._memory(self.copy(self.problem))])

    def memory_of(self, running: RunningSimulator) -> str:
        """Return what a checkpoint keeps of a simulator, which is code: a hash of what it remembers."""
        other = self.copy(running.simulator)
        return "shared" if other is running.simulator else self._memory(other)

    def copy(self, simulator: Simulator) -> Simulator:
        """Return a deep copy, which shares the structure."""
        try:
            return deepcopy(simulator, {id(simulator.structure): simulator.structure})
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"each trial needs its own copy of the simulator, which cannot be copied ({error}): give it "
                "a __deepcopy__ method that builds a new one or, if all trials must share it, returns self"
            ) from error

    @contextmanager
    def stepping(self, time: int) -> Iterator[None]:
        """Run the user's code alone, and in the precision that the user chose."""
        where = f"the simulator, in {self.structure.unit} {time + 1}"
        with _STEPPING, jax.enable_x64(self._double), located(where):
            yield

    def _memory(self, simulator: Simulator) -> str:
        """Reset a simulator, which leaves only what it carries from one episode to the next; hash that."""
        with self.stepping(0):
            simulator.reset(0)
        return content_of(simulator)
