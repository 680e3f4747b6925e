"""The baseline that does not learn."""

from dataclasses import dataclass

import jax

from bayes_damdp.agents.protocol import AnyPolicy
from bayes_damdp.model import Episode, Network, Steps
from bayes_damdp.planning.compiled import random_policy


@jax.tree_util.register_static
@dataclass(frozen=True)
class StructureOnly:
    """The state of an agent that keeps no numbers."""

    structure: Network


@dataclass(frozen=True)
class Random:
    """Take a uniformly random legal action everywhere.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agents = {"sampling": bd.PSGRL(), "random": bd.Random()}
    """

    def init(self, structure: Network) -> StructureOnly:
        return StructureOnly(structure)

    @staticmethod
    def policy(state: StructureOnly, key: jax.Array) -> AnyPolicy:
        return random_policy(state.structure, key)

    @staticmethod
    def update(state: StructureOnly, observed: Episode | Steps) -> StructureOnly:
        return state

    @staticmethod
    def approximation(state: StructureOnly) -> None:
        return None


class RandomActions(Random):
    """`Random` in a factored MDP, where the actions are drawn afresh at every step."""
