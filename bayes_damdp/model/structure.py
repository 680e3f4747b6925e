"""Who depends on whom, and which nodes share a table."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model.classes import Range, find_classes, own_key, reward_key, transition_key
from bayes_damdp.model.display import Described, Listing, Part, by_class, listed, shape
from bayes_damdp.model.endings import Endings
from bayes_damdp.model.labels import Label, Space, counted, digest, from_json, text, to_json
from bayes_damdp.model.layout import Layout
from bayes_damdp.model.nodes import Node, read_nodes
from bayes_damdp.model.stages import Stage
from bayes_damdp.model.staging import build_stages
from bayes_damdp.model.wiring import Addresses, Wiring

if TYPE_CHECKING:
    from bayes_damdp.model.damdp import DAMDP


class Structure(Described):
    """The known part of a problem: a DAG, its spaces, and its classes of shared tables.

    Parameters
    ----------
    graph
        A DAG whose nodes have ``states`` and ``actions``, each a count or a list of labels. Nodes may
        have ``legal``, ``transition_class``, ``reward_class``, ``bins``, ``layer`` and ``terminal``;
        edges may have ``kind``, ``signal`` with ``signals``, and ``slot``. The graph is read, not kept.
        ``terminal`` maps a state to its payoff: a node in that state earns the payoff, and its
        descendants do not take place.
    share
        ``"spaces"`` is the paper's rule: nodes share a table when its axes have the same labels.
        ``"none"`` gives each node its own.
    reward_range
        Bounds on one node's mean reward: one pair, or a pair per reward class. It scales the
        default priors.

    Attributes
    ----------
    nodes
        Each node's declaration, by layer and then by name. Arrays over nodes follow this order.
    layers
        The names in each layer.
    parents
        Each node's parents, in the order of its transition table's axes.
    transition_class, reward_class
        Each node's class keys.
    classes
        Each class's axes and members, by key.

    Examples
    --------
    >>> graph = nx.path_graph("abc", nx.DiGraph)
    >>> nx.set_node_attributes(graph, 3, "states")
    >>> nx.set_node_attributes(graph, 2, "actions")
    >>> Structure(graph, share="spaces", reward_range=(0, 1)).transition_class
    {'a': 'initial@a', 'b': 'P(3|3x2)', 'c': 'P(3|3x2)'}
    """

    def __init__(
        self,
        graph: nx.DiGraph,
        *,
        share: Literal["spaces", "none"],
        reward_range: Range | Mapping[str, Range],
    ) -> None:
        if share not in ("spaces", "none"):
            raise unknown("value", share, ["spaces", "none"], "share")
        self.share = share
        self.nodes = {node.name: node for node in read_nodes(graph)}
        self.layout = Layout(find_classes(self.nodes, share, reward_range))
        self.classes = self.layout.classes
        self.wiring = Wiring(list(self.nodes.values()))
        self.layers = tuple(tuple(self.wiring.nodes[at].name for at in layer) for layer in self.wiring.layers)
        self.parents = {name: tuple(link.parent for link in node.links) for name, node in self.nodes.items()}
        self.transition_class = {name: transition_key(node, share) for name, node in self.nodes.items()}
        self.reward_class = {name: reward_key(node, share) for name, node in self.nodes.items()}
        self.reward_range = {key: c.reward_range for key, c in self.classes.items() if c.reward_range}

    def __repr__(self) -> str:
        return f"Structure({len(self.nodes)} nodes, {len(self.layers)} layers, {len(self.classes)} classes)"

    def _contents(self) -> list[Part]:
        return [self._outline(), by_class(self.classes.values(), shape=shape)]

    def _outline(self) -> Listing:
        headings = ["node", "layer", "parents", "states", "actions", *["terminal"] * bool(self.endings)]
        rows = (
            (name, n.layer, *map(listed, (self.parents[name], n.declared, n.actions, list(n.terminal))))
            for name, n in self.nodes.items()
        )
        return Listing(headings, (row[: len(headings)] for row in rows), len(self.nodes))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the whole declaration, so that equal structures share compiled code."""
        nodes = self.nodes.values()
        labels = [
            (node.name, node.states, node.actions, *(link.kind for link in node.links)) for node in nodes
        ]
        classes = self.transition_class, self.reward_class, self.reward_range
        payoffs = (node.payoffs for node in nodes if node.terminal)
        return digest(self.wiring.fingerprint, labels, classes, *(node.bins for node in nodes), *payoffs)

    @cached_property
    def endings(self) -> Endings | None:
        """What the terminal states imply for an episode; None if there are none."""
        return Endings(self.wiring.nodes) if any(node.terminal for node in self.wiring.nodes) else None

    def playing(self, start: int, states: np.ndarray) -> tuple[int, list[int]]:
        """Return the first layer from ``start`` with nodes that have not ended, and their positions.

        ``states`` is an episode's so far. When none is left, the layer is the number of layers.
        """
        for layer in range(start, len(self.layers)):
            found = self.wiring.layers[layer]
            if self.endings:
                found = [at for at in found if states[at] != self.endings.ended_state[at]]
            if found:
                return layer, found
        return len(self.layers), []

    def node(self, name: Label) -> Node:
        """Return the node with this name, or with a name that is written the same."""
        if text(name) not in self._by_text:
            raise unknown("node", name, self._by_text)
        return self._by_text[text(name)]

    def by_node(self, given: Mapping[Label, Any] | None, what: str) -> dict[Node, Any]:
        """Return a user's mapping from names to ``what``, keyed by the nodes. None is an empty one."""
        if not isinstance(given, Mapping | None):
            raise InputError(f"expected a mapping from node to {what}, not {type(given).__name__}")
        return {self.node(name): value for name, value in (given or {}).items()}

    @cached_property
    def _by_text(self) -> dict[str, Node]:
        return {text(name): node for name, node in self.nodes.items()}

    @cached_property
    def row_addresses(self) -> Addresses:
        """Where in the model vector each node's transition row lies."""
        return self.wiring.row_addresses([self.layout.offsets[key] for key in self.transition_class.values()])

    @cached_property
    def reward_offsets(self) -> np.ndarray:
        """Where in the model vector each node's reward table starts."""
        return np.array([self.layout.offsets[key] for key in self.reward_class.values()], np.int32)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """A stage that draws the first layer's states, then one stage per layer."""
        return build_stages(self.wiring, self.reward_offsets, self.row_addresses.offset)

    def to_graph(self) -> nx.DiGraph:
        """Return a graph that declares this structure, to edit and build another from."""
        graph = nx.DiGraph()
        for name, node in self.nodes.items():
            earliest = max((self.nodes[parent].layer + 1 for parent in self.parents[name]), default=0)
            attributes = {
                "states": _stated(node.declared),
                "actions": _stated(node.actions),
                "legal": None if node.legal.all() else node.legal[: len(node.declared)],
                "bins": node.bins,
                "layer": None if node.layer == earliest else node.layer,
                "transition_class": node.transition_class,
                "reward_class": node.reward_class,
                "terminal": dict(node.terminal) or None,
            }
            graph.add_node(name, **{key: value for key, value in attributes.items() if value is not None})
            for slot, link in enumerate(node.links):
                edge: dict[str, Any] = {"slot": slot} if len(node.links) > 1 else {}
                edge |= {"kind": link.kind} if link.kind else {}
                if link.signal is not None and self.nodes[link.parent].can_end:
                    edge |= {"signal": link.signal[:-1] % (link.signals - 1), "signals": link.signals - 1}
                elif link.signal is not None:
                    edge |= {"signal": link.signal, "signals": link.signals}
                graph.add_edge(link.parent, name, **edge)
        return graph

    def unshare(self, keys: Collection[str]) -> "Structure":
        """Return this structure with a table of their own for each member of the given classes."""
        graph, ranges = self.to_graph(), dict(self.reward_range)
        for key in keys:
            table = self.layout[key]
            ranges.pop(key, None)
            for name in table.members:
                own = graph.nodes[name][f"{table.kind}_class"] = own_key(key, name)
                if table.reward_range:
                    ranges[own] = table.reward_range
        return Structure(graph, share=self.share, reward_range=ranges)

    def restate(self, model: "DAMDP") -> np.ndarray:
        """Return the vector of a model on the same graph whose classes are the same or coarser."""
        theirs = {"transition": model.structure.transition_class, "reward": model.structure.reward_class}
        keys = (theirs[table.kind][table.members[0]] for table in self.classes.values())
        return model.vector[model.structure.layout.cells(keys)]

    def to_json(self) -> dict[str, Any]:
        """Return the declaration as plain values."""

        def plain(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {text(key): plain(entry) for key, entry in value.items()}
            return value.tolist() if isinstance(value, np.ndarray) else to_json(value)

        graph = self.to_graph()
        return {
            "share": self.share,
            "reward_range": self.reward_range,
            "nodes": [[to_json(name), plain(attributes)] for name, attributes in graph.nodes(data=True)],
            "edges": [
                [to_json(u), to_json(v), plain(attributes)] for u, v, attributes in graph.edges(data=True)
            ],
        }

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Structure":
        """Undo `to_json`."""
        graph = nx.DiGraph()
        graph.add_nodes_from((from_json(name), attributes) for name, attributes in stored["nodes"])
        graph.add_edges_from((from_json(u), from_json(v), attributes) for u, v, attributes in stored["edges"])
        return Structure(graph, share=stored["share"], reward_range=stored["reward_range"])


def _stated(labels: Space) -> int | Space:
    """Return labels as they were given: a count, or a list."""
    return len(labels) if labels is counted(len(labels)) else labels
