"""The paper's baseline: posterior sampling that ignores the graph."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.agents.protocol import check_kind
from bayes_damdp.model import Episode, Structure
from bayes_damdp.model.graph.flat import FlatStructure
from bayes_damdp.model.reachable import Reachable
from bayes_damdp.planning import Policy
from bayes_damdp.planning.finite.rules import Rules
from bayes_damdp.planning.solve import best_policy
from bayes_damdp.posterior import Belief, Posterior, starting_from
from bayes_damdp.priors import Priors


@dataclass(frozen=True)
class PSRL:
    """Posterior sampling (Osband, Russo and Van Roy, 2013) on the MDP whose state is a whole layer.

    It keeps one table per layer, over that layer's reachable joint states and legal joint actions, and
    sees only the layer's summed reward. As in the graph paper, `run` tells it which joint states are
    reachable, which only helps it.

    Parameters
    ----------
    priors
        Priors for the flat tables, whose keys are ``P@layer0``, ``R@layer0`` and so on.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agents = {"with the graph": bd.PSGRL(), "without": bd.PSRL()}
    """

    priors: Priors | Posterior | None = None
    needs_reachable: ClassVar = True

    def init(self, structure: Structure, reachable: Reachable | None = None) -> Belief:
        check_kind(self, structure, Structure, "bd.FlatPSRL()")
        flat = FlatStructure(structure, (reachable or structure.reachable(None)).frontiers())
        return starting_from(flat, self.priors).belief()

    @staticmethod
    def policy(state: Belief, key: jax.Array) -> Policy:
        table = _translation(state.structure)
        flat = best_policy(cast(FlatStructure, state.structure), jnp.asarray(state.sample(key)))
        joint = flat.choices[np.array(flat.rules.offsets)[table.layer] + table.joint_state]
        return Policy(
            jnp.asarray(table.actions)[table.first + joint // table.stride % table.choices], table.rules
        )

    @staticmethod
    def update(state: Belief, episode: Episode) -> Belief:
        table = _translation(state.structure)
        wiring = table.rules.structure.wiring
        cells = episode.states * wiring.action_counts + episode.actions
        entry = table.rules.addresses.find(jnp.asarray(wiring.codes), cells)
        layers, count = table.node_layers, len(state.structure.state_variables)
        digits = jnp.asarray(table.ranks)[jnp.asarray(table.first)[entry] + episode.actions]
        states = jnp.asarray(table.joint_state)[entry[np.unique(layers, return_index=True)[1]]]
        actions = jax.ops.segment_sum(digits * jnp.asarray(table.stride)[entry], layers, count)
        return state.observe(Episode(states, actions, jax.ops.segment_sum(episode.rewards, layers, count)))

    @staticmethod
    def belief(state: Belief) -> Belief:
        return state


class Translation(NamedTuple):
    """For each entry of a policy on the graph, the flat state and the digit of the flat action that fill it.

    A node's actions in a state start at ``first`` in ``actions``, legal ones first; ``ranks`` inverts that.
    """

    rules: Rules
    node_layers: np.ndarray
    actions: np.ndarray
    ranks: np.ndarray
    layer: np.ndarray
    joint_state: np.ndarray
    first: np.ndarray
    choices: np.ndarray
    stride: np.ndarray


@lru_cache(maxsize=16)
def _translation(flat: FlatStructure) -> Translation:
    wiring, entries, start = flat.source.wiring, [], 0
    for layer, (frontier, numbering) in enumerate(zip(flat.frontiers, flat.numberings, strict=True)):
        shape = [wiring.sizes[variable] for variable in frontier.scope]
        for column, at in enumerate(flat.groups[layer]):
            node = wiring.nodes[at]
            # A joint state that cannot occur borrows the first one's digit, which still gives a legal action.
            joint_state = np.zeros(shape, int)
            joint_state[*frontier.rows.T] = np.arange(len(frontier.rows))
            own = np.indices(shape, sparse=True)[frontier.scope.index(wiring.state[at])]
            parts = (
                layer,
                joint_state,
                start + own * len(node.actions),
                node.legal.sum(1)[own],
                numbering.stride[joint_state, column],
            )
            entries.append(np.reshape(np.broadcast_arrays(*parts), (len(parts), -1)))
            start += node.legal.size
    layers = np.repeat(np.arange(len(flat.groups)), [len(group) for group in flat.groups])
    rules = Rules(flat.source, [flat.frontiers[layer].scope for layer in layers])
    actions = np.concatenate([order.ravel() for order in flat.legal_actions])
    ranks = np.concatenate([np.argsort(order, 1).ravel() for order in flat.legal_actions])
    return Translation(
        rules, *(a.astype(np.int32) for a in (layers, actions, ranks, *np.concatenate(entries, 1)))
    )
