"""The baselines that ignore the factors: the same agents, on one state variable and one action variable."""

from dataclasses import dataclass, field, replace
from typing import cast

import jax
import jax.numpy as jnp

from bayes_damdp.agents.factored.optimistic import DORL, ConfidenceSettings, Confident, FactoredSCAL
from bayes_damdp.agents.factored.policy import ComputedPolicy
from bayes_damdp.agents.protocol import Agent, Methods, State, check_kind
from bayes_damdp.agents.psgrl import FactoredPSRL
from bayes_damdp.agents.random import StructureOnly
from bayes_damdp.keys import Time
from bayes_damdp.model import FactoredStructure, Steps, flat_structure
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.planning.stationary.dynamics import join, split
from bayes_damdp.posterior import Belief, Posterior
from bayes_damdp.priors import Priors


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Flattened:
    """The state of an agent that sees only the joint state, the joint action and the total reward."""

    structure: FactoredStructure = field(metadata={"static": True})
    methods: Methods = field(metadata={"static": True})
    inner: State

    @classmethod
    def of(cls, agent: Agent, structure: FactoredStructure, outer: object) -> "Flattened":
        check_kind(outer, structure, FactoredStructure, "bd.PSRL() or bd.Optimistic()")
        return cls(structure, Methods.of(agent), agent.init(flat_structure(structure)))


class Flat:
    """The part that agents have in common when their state is `Flattened`."""

    @staticmethod
    def replan(state: Flattened, key: jax.Array, time: Time) -> Flattened:
        return replace(state, inner=state.methods.replan(state.inner, key, time))

    @staticmethod
    def policy(state: Flattened, key: jax.Array) -> FactoredPolicy:
        structure = state.structure
        return ComputedPolicy.of(
            structure, _unflattened, StructureOnly(structure), state.methods.policy(state.inner, key)
        )

    @staticmethod
    def update(state: Flattened, steps: Steps) -> Flattened:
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

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agents = {"with the factors": bd.FactoredPSRL(), "without": bd.FlatPSRL()}
    """

    priors: Priors | Posterior | None = None

    def init(self, structure: FactoredStructure) -> Flattened:
        return Flattened.of(FactoredPSRL(self.priors), structure, self)

    @staticmethod
    def belief(state: Flattened) -> Belief:
        return FactoredPSRL.belief(state.inner)


class FlatConfident(Flat, ConfidenceSettings):
    """The part that the flat optimists have in common."""

    @staticmethod
    def approximation(state: Flattened) -> str | None:
        return Confident.approximation(state.inner)


class UCRL2(FlatConfident):
    """`DORL` on the flat MDP, with the same parameters.

    This is UCRL2 (Jaksch, Ortner and Auer, 2010) with a width for each probability rather than for the
    whole row, and with episodes whose lengths are set in advance.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agents = {"with the factors": bd.DORL(), "without": bd.UCRL2()}
    """

    def init(self, structure: FactoredStructure) -> Flattened:
        return Flattened.of(DORL(**vars(self)), structure, self)


@dataclass(frozen=True)
class FlatSCAL(FlatConfident):
    """`FactoredSCAL` on the flat MDP: `UCRL2` with a bound on the bias ``span``."""

    span: float

    def init(self, structure: FactoredStructure) -> Flattened:
        return Flattened.of(FactoredSCAL(**vars(self)), structure, self)


def _unflattened(known: StructureOnly, flat: FactoredPolicy, states: jax.Array, key: jax.Array) -> jax.Array:
    structure = cast(FactoredStructure, known.structure)
    return split(flat.choose(0, _joint(states, structure.state_shape), key)[0], structure.action_shape)


def _joint(values: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jnp.where((values >= 0).all(-1), join(values, shape), -1)[..., None]
