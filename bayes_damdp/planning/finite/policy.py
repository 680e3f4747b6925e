"""Policies on a graph: for each node, a table from what has been observed to an action or its chances."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model import Array, Episode, Structure, arrays
from bayes_damdp.model.display import NAMED, Part
from bayes_damdp.model.labels import Label, text
from bayes_damdp.planning.chance import Choice, Luck, as_row, draw_outcomes
from bayes_damdp.planning.finite.rules import Rules, StochasticRules, local_rules, stochastic_rules
from bayes_damdp.planning.policy import LISTED_CASES, BasePolicy, listing
from bayes_damdp.planning.real.acting import labelled, layer_actions


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Policy(BasePolicy):
    """A policy, deterministic unless it is a `StochasticPolicy`. It is a JAX pytree with one leaf.

    Attributes
    ----------
    choices
        All the nodes' tables of action positions, in one vector.
    rules
        How to read that vector.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> bd.plan(bd.problems.river_swim(states=2, horizon=3)).policy.act(0, {0: 0})
    {0: 1}
    """

    choices: np.ndarray | jax.Array = field(repr=False)
    rules: Rules = field(metadata={"static": True}, repr=False)

    def __repr__(self) -> str:
        structure = self.rules.structure
        return f"{type(self).__name__}({len(structure.nodes)} nodes, {len(structure.layers)} layers)"

    def _contents(self) -> list[Part]:
        if type(self.rules) not in (Rules, StochasticRules):
            return ["It searches for each layer's actions together, so has no table: see act(layer, states)"]
        choosing = [at for at, node in enumerate(self.rules.structure.wiring.nodes) if len(node.actions) > 1]
        parts = [self._rule(at) for at in choosing[:NAMED]]
        more = len(choosing) - NAMED
        return parts + [f"... and {more:,} more with a choice: see table(node)"] * (more > 0)

    def _rule(self, at: int) -> Part:
        name = self.rules.structure.wiring.nodes[at].name
        if (cases := self.rules.sizes[at]) > LISTED_CASES:
            return f"The action of {text(name)!r} depends on {cases:,} cases: see table(node)"
        return listing(self.table(name).rename(columns={"action": f"action of {text(name)}"}))

    @staticmethod
    def local(structure: Structure, choose: Callable[[Label, Label], Choice]) -> "Policy":
        """Return the policy in which each node looks at its own state alone.

        Parameters
        ----------
        structure
            The graph.
        choose
            ``choose(node, state)`` gives an action, or a mapping from actions to their probabilities, all
            as labels. It is not asked about terminal states.

        Returns
        -------
        Policy
            A `StochasticPolicy` if ``choose`` ever gives probabilities.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> river = bd.problems.river_swim(states=2, horizon=1)
        >>> policy = bd.Policy.local(river.structure, lambda node, state: {0: 0.2, 1: 0.8})
        >>> round(bd.evaluate(river, policy), 6)
        0.001
        """
        nodes = structure.wiring.nodes
        chosen = [
            [
                node.actions[0] if stops else choose(node.name, state)
                for state, stops in zip(node.states, node.stops, strict=True)
            ]
            for node in nodes
        ]
        pairs = zip(nodes, chosen, strict=True)
        if not any(isinstance(choice, Mapping) for own in chosen for choice in own):
            choices = [node.action_index(*pair) for node, own in pairs for pair in enumerate(own)]
            return Policy(np.array(choices, np.int32), local_rules(structure))
        tables = [
            [
                as_row(
                    choice,
                    node.action.index,
                    len(node.actions),
                    f"node {node.name!r} in state {state!r}",
                )
                for state, choice in zip(node.states, own, strict=True)
            ]
            for node, own in pairs
        ]
        return Policy.from_probabilities(structure, tables)

    @staticmethod
    def from_probabilities(structure: Structure, tables: Sequence[ArrayLike]) -> "StochasticPolicy":
        """Return the policy in which each node draws its action given its own state.

        Parameters
        ----------
        structure
            The graph.
        tables
            For each of ``structure.nodes``, in that order, probabilities with axes (state, action).

        Returns
        -------
        StochasticPolicy
            The policy with those probabilities.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> structure = bd.problems.river_swim(states=2, horizon=1).structure
        >>> bd.Policy.from_probabilities(structure, [[[1, 0], [0.5, 0.5]]]).table(0).probability.tolist()
        [1.0, 0.5, 0.5]
        """
        nodes, checked = structure.wiring.nodes, []
        if not isinstance(tables, Sequence | np.ndarray) or len(tables) != len(nodes):
            raise InputError(f"expected a list of {len(nodes):,} tables of probabilities, one for each node")
        for node, table in zip(nodes, tables, strict=True):
            table = arrays.probabilities(table, f"the policy of node {node.name!r}", node.legal.shape)
            for state, action in np.argwhere((table > 0) & ~node.legal):
                node.action_index(state, node.actions[action])  # raises, naming the legal ones
            checked.append(table.ravel())
        return StochasticPolicy(np.concatenate(checked), stochastic_rules(structure))

    def act(
        self,
        layer: int,
        states: Mapping[Label, Label],
        actions: Mapping[Label, Label] | None = None,
        *,
        seed: Luck = None,
    ) -> dict[Label, Label]:
        """Return one layer's actions.

        Parameters
        ----------
        layer
            The layer to act, counted from 0.
        states
            The states seen so far, by node. This layer's are always needed. A node with ``bins`` may
            give a reading instead, unless its labels are numbers.
        actions
            The actions taken so far. Earlier states and actions are needed only for nodes with an
            edge that skips this layer.
        seed
            What a stochastic policy draws with: a NumPy generator, or a whole number, which gives the
            same draw each time. By default each call draws afresh.

        Returns
        -------
        dict
            The action of each node in the layer: a label or, for an `Interval`, a number.
        """
        structure = self.rules.structure
        wiring = structure.wiring
        layer = arrays.whole(layer, "the layer", 0, len(wiring.layers) - 1)
        seen = {node.name: state for node, state in structure.by_node(states, "state").items()}
        done = {node.name: action for node, action in structure.by_node(actions, "action").items()}
        acting = wiring.layers[layer]
        cells = np.zeros(len(wiring.nodes), int)
        for at in sorted({*acting, *(wiring.owners[v] for v in self.rules.looks_at(layer))}):
            node = wiring.nodes[at]
            if node.name not in seen:
                raise InputError(f"acting on layer {layer} needs the state of node {node.name!r}")
            state, action = node.state.label_position(seen[node.name]), 0
            if node.layer < layer and len(node.actions) > 1:
                if node.name not in done:
                    raise InputError(f"acting on layer {layer} needs the action taken at node {node.name!r}")
                action = node.action_index(state, done[node.name])
            cells[at] = state * len(node.actions) + action
        if structure.points:
            numbers = (
                structure.numbers(seen, structure.state_variables),
                structure.numbers(done, structure.action_variables),
            )
            so_far = Episode(*np.divmod(cells, wiring.action_counts), np.zeros(0), np.concatenate(numbers))
            return labelled(
                [structure.action_variables[at] for at in acting], *self.interpolate(layer, so_far, seed)
            )
        chosen = zip(acting, self.choose(layer, cells, seed), strict=True)
        return {wiring.nodes[at].name: wiring.nodes[at].actions[action] for at, action in chosen}

    def interpolate(self, layer: int, seen: Episode, seed: Luck = None) -> tuple[Array, Array]:
        """Return the positions and the numbers of one layer's actions, given an episode with real numbers."""
        structure, stochastic = self.rules.structure, isinstance(self, StochasticPolicy)
        choose = partial(self.choose, layer, seed=seed)
        return layer_actions(structure, choose, seen, structure.wiring.layers[layer], stochastic=stochastic)

    def choose(self, layer: int, cells: np.ndarray, seed: Luck = None) -> np.ndarray:
        """Return one layer's action positions, given every node's cell so far."""
        entries = self.rules.layer_addresses[layer].find(self.rules.structure.wiring.codes, cells)
        return np.asarray(self.choices)[entries]

    @property
    def is_local(self) -> bool:
        """Whether each node looks at nothing but its own state."""
        states = self.rules.structure.wiring.state
        return not self.approximation and all(
            set(scope) <= {own} for scope, own in zip(self.rules.scopes, states, strict=True)
        )

    def probabilities(self, node: Label) -> np.ndarray:
        """Return one node's probabilities, with axes (state, action), if the policy `is_local`."""
        wiring = self.rules.structure.wiring
        at = wiring.index[self.rules.structure.node(node).name]
        if self.approximation or set(self.rules.scopes[at]) - {wiring.state[at]}:
            raise InputError(f"the action of node {node!r} depends on more than its own state")
        (states, actions), start = wiring.nodes[at].legal.shape, self.rules.offsets[at]
        chosen = np.broadcast_to(np.asarray(self.choices)[start : start + self.rules.sizes[at]], states)
        return 1.0 * (chosen[:, None] == np.arange(actions))

    def table(self, node: Label) -> pd.DataFrame:
        """Return one node's rule: a column for each thing that it looks at, and the ``action`` taken.

        Its terminal states are left out, since no action matters there.
        """
        wiring = self.rules.structure.wiring
        at = wiring.index[self.rules.structure.node(node).name]
        scope, start, size = self.rules.scopes[at], self.rules.offsets[at], self.rules.sizes[at]
        columns = {}
        grid = np.indices([wiring.sizes[variable] for variable in scope]).reshape(len(scope), size)
        for variable, values in zip(scope, grid, strict=True):
            name, labels = wiring.describe(variable)
            columns[name] = [labels[value] for value in values]
        actions = wiring.nodes[at].actions
        columns["action"] = [actions[a] for a in np.asarray(self.choices)[start : start + size]]
        own = dict(zip(scope, grid, strict=True)).get(wiring.state[at], np.zeros(size, int))
        return pd.DataFrame(columns)[~wiring.nodes[at].stops[own]].reset_index(drop=True)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class StochasticPolicy(Policy):
    """A policy in which each node draws its action given its own state, independently of the others.

    Get one from `Policy.local` or `Policy.from_probabilities`. Its ``choices`` are the probabilities.
    """

    def probabilities(self, node: Label) -> np.ndarray:
        found = self.rules.structure.node(node)
        start = self.rules.offsets[self.rules.structure.wiring.index[found.name]]
        return np.asarray(self.choices)[start : start + found.legal.size].reshape(found.legal.shape)

    def choose(self, layer: int, cells: np.ndarray, seed: Luck = None) -> np.ndarray:
        wiring = self.rules.structure.wiring
        acting = wiring.layers[layer]
        rows, counts = np.array(self.rules.offsets)[acting] + cells[..., acting], wiring.action_counts[acting]
        uniforms = generator(seed).random(rows.shape)
        return draw_outcomes(np.asarray(self.choices), rows, counts, counts.max(initial=1), uniforms)

    def table(self, node: Label) -> pd.DataFrame:
        """Return a row for each of a node's states and each ``action`` that has some ``probability``."""
        wiring, chances = self.rules.structure.wiring, self.probabilities(node)
        at = wiring.index[self.rules.structure.node(node).name]
        states, actions = np.nonzero(chances * ~wiring.nodes[at].stops[:, None])
        columns = {
            name: [labels[state] for state in states]
            for name, labels in map(wiring.describe, self.rules.scopes[at])
        }
        taken = [wiring.nodes[at].actions[action] for action in actions]
        return pd.DataFrame(columns | {"action": taken, "probability": chances[states, actions]})


def random_local_policy(structure: Structure, key: jax.Array) -> Policy:
    """Draw a legal action for each state of each node, uniformly."""
    nodes = structure.wiring.nodes
    counts = np.concatenate([node.legal.sum(1) for node in nodes])
    legal = jnp.asarray(np.concatenate([np.nonzero(node.legal)[1] for node in nodes]), jnp.int32)
    picks = np.cumsum(counts) - counts + jax.random.randint(key, counts.shape, 0, counts)
    return Policy(legal[picks], local_rules(structure))
