"""Systems that are stepped in plain Python."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from bayes_damdp.structure import Structure
from bayes_damdp.structure.labels import Label


@runtime_checkable
class Simulator(Protocol):
    """A system that is stepped one layer at a time, with nodes, states and actions given by label.

    An episode is one `reset`, then one `step` for each layer that has nodes. A node with ``bins`` may
    report a number as its state. An optional attribute ``reference_value`` is the expected total reward
    that regret is measured against, such as the best known.
    """

    @property
    def structure(self) -> Structure:
        """The graph and its classes."""

    def reset(self, seed: int) -> Mapping[Label, Any]:
        """Begin an episode whose randomness depends on ``seed`` alone; return the first layer's states."""

    def step(self, actions: Mapping[Label, Label]) -> tuple[Mapping[Label, float], Mapping[Label, Any]]:
        """Take this layer's actions; return its rewards and the next layer's states (none after the last)."""
