"""How an agent's state is put in each episode's or step's context."""

from dataclasses import dataclass, field, replace
from typing import TypeGuard

import jax
import jax.numpy as jnp

from bayes_damdp.agents.protocol import State
from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import Array, Episode, Network, Steps
from bayes_damdp.posterior import Belief
from bayes_damdp.priors.protocol import Functional


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Context:
    """The part of an agent's state from which `policy` reads the context, by the variables' names.

    Every loop fills it in before it asks for a policy, as it does with each `Belief` in the state.

    Attributes
    ----------
    vector
        Along the last axis: each real variable's number, and the position of each other's label.

    Examples
    --------
    >>> graph = nx.DiGraph()
    >>> graph.add_node("stall", states=1, actions=2)
    >>> s = bd.Structure(graph, share="none", reward_range=(0, 1), context={"sun": bd.Interval(0, 12)})
    >>> float(bd.agents.Context.of(s).at(np.array([9.0]))["sun"])
    9.0
    """

    structure: Network = field(metadata={"static": True})
    vector: Array

    @classmethod
    def of(cls, structure: Network) -> "Context":
        """Return the one for an agent's first state."""
        if not structure.context_variables:
            raise InputError("this agent needs a context: declare it with Structure(..., context={...})")
        return cls(structure, structure.typical_context)

    def at(self, vector: Array) -> "Context":
        """Return the one that has these values."""
        return replace(self, vector=vector)

    def seen_in(self, observed: Episode | Steps) -> "Context":
        """Return that of what `update` was given: of an episode, or of each step. NaN is unknown."""
        return self.at(jnp.asarray(observed.readings)[..., self.structure.columns.context])

    def __getitem__(self, name: str) -> Array:
        names = list(self.structure.context)
        if name not in names:
            raise unknown("context variable", name, names)
        return self.vector[..., names.index(name)]


def placed(state: State, context: Array | None) -> State:
    """Return a state with each `Belief` and `Context` in a context, or else in the typical one."""

    def moved(node: object) -> object:
        if not _takes_context(node):
            return node
        return node.at(jnp.asarray(node.structure.typical_context) if context is None else context)

    return jax.tree.map(moved, state, is_leaf=_takes_context)


def reads_context(state: State) -> bool:
    """Return whether anything in a state changes with the context."""
    return any(
        isinstance(node, Context)
        or (node.context is not None and any(isinstance(prior, Functional) for prior in node.priors))
        for node in filter(_takes_context, jax.tree.leaves(state, is_leaf=_takes_context))
    )


def _takes_context(node: object) -> TypeGuard[Belief | Context]:
    return isinstance(node, Belief | Context)
