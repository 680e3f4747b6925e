"""The baselines that ignore the factors: the same agents, on one state variable and one action variable."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp

from bayes_damdp.agents.factored.optimistic import DORL, Confident, FactoredSCAL
from bayes_damdp.agents.factored.protocol import FactoredAgent, Methods
from bayes_damdp.agents.factored.psrl import FactoredPSRL
from bayes_damdp.model import FactoredStructure, Steps
from bayes_damdp.model.factored_mdp import flat_structure
from bayes_damdp.planning.stationary.dynamics import join, split
from bayes_damdp.posterior import Belief, Posterior
from bayes_damdp.priors import Priors


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Flattened:
    """The state of an agent that sees only the joint state, the joint action and the total reward."""

    structure: FactoredStructure = field(metadata={"static": True})
    methods: Methods = field(metadata={"static": True})
    inner: Any

    @classmethod
    def of(cls, agent: FactoredAgent, structure: FactoredStructure) -> "Flattened":
        return cls(structure, Methods.of(agent), agent.init(flat_structure(structure)))


class Flat:
    """The part that agents have in common when their state is `Flattened`."""

    @staticmethod
    def plan(state: Any, key: jax.Array, step: jax.Array) -> Any:
        return replace(state, inner=state.methods.plan(state.inner, key, step))

    @staticmethod
    def act(state: Any, states: jax.Array, key: jax.Array) -> jax.Array:
        joint = state.methods.act(state.inner, _joint(states, state.structure.state_shape), key)
        return split(joint[0], state.structure.action_shape)

    @staticmethod
    def update(state: Any, steps: Steps) -> Any:
        states, following = (
            _joint(part, state.structure.state_shape) for part in (steps.states, steps.following)
        )
        actions, total = (
            _joint(steps.actions, state.structure.action_shape),
            steps.rewards.sum(-1, keepdims=True),
        )
        return replace(
            state, inner=state.methods.update(state.inner, Steps(states, actions, total, following))
        )


@dataclass(frozen=True)
class FlatPSRL(Flat):
    """`FactoredPSRL` on the flat MDP.

    Parameters
    ----------
    priors
        Priors for the flat tables, whose keys are ``P`` and ``R``.
    """

    priors: Priors | Posterior | None = None

    def init(self, structure: FactoredStructure) -> Flattened:
        return Flattened.of(FactoredPSRL(self.priors), structure)

    @staticmethod
    def belief(state: Flattened) -> Belief:
        return FactoredPSRL.belief(state.inner)


class FlatConfident(Flat, Confident):
    """The part that the flat optimists have in common."""

    @staticmethod
    def approximation(state: Any) -> str | None:
        return Confident.approximation(state.inner)


class UCRL2(FlatConfident):
    """`DORL` on the flat MDP, with the same parameters.

    This is UCRL2 (Jaksch, Ortner and Auer, 2010) with a width for each probability rather than for the
    whole row, and with episodes whose lengths are set in advance.
    """

    def init(self, structure: FactoredStructure) -> Flattened:
        return Flattened.of(DORL(**vars(self)), structure)


@dataclass(frozen=True)
class FlatSCAL(FlatConfident):
    """`FactoredSCAL` on the flat MDP: `UCRL2` with a bound on the bias ``span``."""

    span: float

    def init(self, structure: FactoredStructure) -> Flattened:
        return Flattened.of(FactoredSCAL(**vars(self)), structure)


def _joint(values: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jnp.where((values >= 0).all(-1), join(values, shape), -1)[..., None]
