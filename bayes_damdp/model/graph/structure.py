"""The graph front end: who depends on whom, which nodes share a table, and the tables themselves."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.candidates import Candidates, Edge, read_candidates
from bayes_damdp.model.classes import Configurations
from bayes_damdp.model.display import Listing, listed
from bayes_damdp.model.graph.conditionals import reward_of, reward_rows, transition_of, transition_rows
from bayes_damdp.model.graph.endings import Endings
from bayes_damdp.model.graph.nodes import Node, default_order, read_link, read_nodes, write_graph
from bayes_damdp.model.graph.reachable import on_graph
from bayes_damdp.model.graph.stages import build_stages
from bayes_damdp.model.graph.wiring import Addresses, Wiring
from bayes_damdp.model.intervals import Interval
from bayes_damdp.model.labels import Label, digest, from_json, text, to_json
from bayes_damdp.model.network import Network, Share
from bayes_damdp.model.reachable import Reachable, support_of
from bayes_damdp.model.readings import read_context
from bayes_damdp.model.records import Episode, Steps, or_unknown
from bayes_damdp.model.stages import Stage
from bayes_damdp.model.table_class import Range
from bayes_damdp.model.tables import Given, Tables, by_signature, checked_table, is_function, padded
from bayes_damdp.model.variables import Conditional, Kind, on_grid

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


class Structure(Network):
    """The known part of a problem: a DAG, its spaces, and its classes of shared tables.

    Parameters
    ----------
    graph
        A DAG whose nodes have ``states`` and ``actions``, each a count, a list of labels or an `Interval`.
        Nodes may have ``legal``, ``transition_class``, ``reward_class``, ``bins``, ``layer`` and
        ``terminal``; edges may have ``kind``, ``signal`` with ``signals``, and ``slot``.
        The graph is read, not kept.
        ``terminal`` maps a state to its payoff: a node in that state earns the payoff, and its
        descendants do not take place.
    share
        ``"spaces"`` is the paper's rule: nodes share a table when its axes have the same labels.
        ``"none"`` gives each node its own.
    reward_range
        Bounds on one node's mean reward: one pair, or a pair per reward class. It scales the
        default priors.
    context
        What is known before an episode and is not controlled, by name: an `Interval` or a list of labels.
        Every transition and reward may depend on it.
    points
        How many points of each `Interval` the tables have that a learning loop plans on and that reports
        show. By default 33, or fewer where a table would be large. `plan` refines the grid by itself.
    candidates
        Edges that may be there too, to be learned: all from the ``"previous"`` layer, all from any
        ``"earlier"`` one, or a list of (parent, child). The graph's own edges are certain.
    max_parents
        The most parents, certain ones included, that candidates can bring a node to.

    Attributes
    ----------
    nodes
        Each node's declaration, by layer and then by name. Arrays over nodes follow this order.
    layers
        The names in each layer.
    parents
        Each node's parents, in the order of its transition table's axes.
    transition_class, reward_class
        The names of each node's classes.
    classes
        Each class's axes and members. Its name, its signature or a member finds it.

    Examples
    --------
    >>> graph = nx.path_graph("abc", nx.DiGraph)
    >>> nx.set_node_attributes(graph, 3, "states")
    >>> nx.set_node_attributes(graph, 2, "actions")
    >>> bd.Structure(graph, share="spaces", reward_range=(0, 1)).transition_class
    {'a': 'initial_a', 'b': 'transition_b_c', 'c': 'transition_b_c'}
    """

    unit = "episode"
    nodes: dict[Label, Node]

    def __init__(
        self,
        graph: nx.DiGraph,
        *,
        share: Share,
        reward_range: Range | Mapping[Any, Range],
        context: Mapping[Any, int | Sequence[Label] | Interval] | None = None,
        points: int | None = None,
        candidates: str | Iterable[Edge] | None = None,
        max_parents: int = 3,
    ) -> None:
        def declare(points: int) -> list[Conditional]:
            self.nodes = read_nodes(graph, points)
            rewards = self._rewards = {name: reward_of(node, share) for name, node in self.nodes.items()}
            return [
                *rewards.values(),
                *[transition_of(n, share, self.nodes, rewards) for n in self.nodes.values()],
            ]

        self.points, conditionals = on_grid(declare, points)
        nodes = list(self.nodes.values())
        self.state_variables = tuple([node.state for node in nodes])
        self.action_variables = tuple([node.action for node in nodes])
        self.context_variables = read_context(context)
        super().__init__(conditionals, share, reward_range)
        self.wiring = Wiring(nodes)
        self.layers = tuple([tuple([nodes[at].name for at in layer]) for layer in self.wiring.layers])
        if candidates is not None:
            self.candidates = self._read_candidates(candidates, self._checked_limit(max_parents))

    def _read_candidates(self, given: str | Iterable[Edge], max_parents: int) -> Candidates:
        if isinstance(given, str) and len(self.layers) == 1:
            raise InputError(
                "candidates come from earlier layers, and there is one: give each node a 'layer'"
            )
        rules = {"previous": lambda name: next(self._earlier(name), ()), "earlier": self.possible_parents}
        found = read_candidates(
            given, max_parents, rules, self.possible_parents, self.parents, certain_count=True
        )
        for parent, child in (edge for edge in found.edges if self.nodes[edge[0]].can_end):
            raise InputError(
                f"the edge {parent!r} -> {child!r} cannot be a candidate, since a terminal state can end "
                f"{parent!r} and would then end its children: state the edge, or leave it out"
            )
        return found

    def _earlier(self, name: Label) -> Iterator[tuple[Label, ...]]:
        return filter(None, reversed(self.layers[: self.node(name).layer]))

    def possible_parents(self, member: Label) -> Iterable[Label]:
        return chain.from_iterable(self._earlier(member))

    def scope(self, member: Label, added: Iterable[Label] = ()) -> tuple[Label, ...]:
        node = self.node(member)
        names = dict.fromkeys([*self.parents[node.name], *(self.node(name).name for name in added)])
        links = self._linked(member, tuple(names)).links
        in_order = list(node.links) == sorted(node.links, key=default_order)  # no slot says otherwise
        return tuple(link.parent for link in (sorted(links, key=default_order) if in_order else links))

    def _linked(self, member: Label, scope: Sequence[Label]) -> Node:
        """Return a node with other parents."""
        node = self.node(member)
        known = {link.parent: link for link in node.links}
        if list(known) == list(scope):
            return node
        links = (known.get(name) or read_link(self.nodes[name], member, {}) for name in scope)
        return replace(node, links=tuple(links))

    def _given(self, member: Label, scope: Sequence[Label]) -> Conditional:
        return transition_of(self._linked(member, scope), self.share, self.nodes, self._rewards)

    def _rewired(self, scopes: Mapping[Label, Sequence[Label]], classes: Mapping[Label, str]) -> Self:
        graph = self.to_graph()
        for child, scope in scopes.items():
            graph.add_edges_from((parent, child, {"slot": slot}) for slot, parent in enumerate(scope))
        nx.set_node_attributes(graph, dict(classes), "transition_class")
        return self._redeclared(graph=graph, candidates=None)

    @cached_property
    def _variables_fingerprint(self) -> str:
        parts: list[object] = []
        for name, node in self.nodes.items():
            ending = sorted(text(parent) for parent in self.parents[name] if self.nodes[parent].can_end)
            parts += [text(name), node.spelling, node.layer, node.legal, ending]
        return digest(*parts, self.context)

    def __repr__(self) -> str:
        return f"Structure({len(self.nodes)} nodes, {len(self.layers)} layers, {len(self.classes)} classes)"

    def _outline(self) -> Listing:
        headings = ["node", "layer", "parents", "states", "actions", *["terminal"] * bool(self.endings)]
        rows = (
            (name, n.layer, *map(listed, (self.parents[name], n.declared, n.actions, list(n.terminal))))
            for name, n in self.nodes.items()
        )
        return Listing(headings, (row[: len(headings)] for row in rows), len(self.nodes))

    @cached_property
    def parents(self) -> dict[Label, tuple[Label, ...]]:
        """Each node's parents, in the order of its transition table's axes."""
        return {name: tuple(link.parent for link in node.links) for name, node in self.nodes.items()}

    @property
    def wiring_fingerprint(self) -> str:
        return self.wiring.fingerprint

    @cached_property
    def fingerprint(self) -> str:
        nodes = self.nodes.values()
        labels = [
            (node.name, node.states, node.actions, *(link.kind for link in node.links)) for node in nodes
        ]
        classes = self._signatures["transition"], self._signatures["reward"], self._ranges
        payoffs = (node.payoffs for node in nodes if node.terminal)
        optional = *(node.bins for node in nodes), *payoffs, *self.candidates.to_json().values()
        return digest(self.wiring.fingerprint, labels, classes, *optional, *self.context.items())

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

    def by_node[Value](self, given: Mapping[Label, Value] | None, what: str) -> dict[Node, Value]:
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
        transitions = self.conditionals[len(self.nodes) :]
        return self.wiring.row_addresses([self.layout.offsets[one.signature] for one in transitions])

    @cached_property
    def reward_offsets(self) -> np.ndarray:
        """Where in the model vector each node's reward table starts."""
        rewards = self.conditionals[: len(self.nodes)]
        return np.array([self.layout.offsets[one.signature] for one in rewards], np.int32)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """A stage that draws the first layer's states, then one stage per layer."""
        return build_stages(self.wiring, self.reward_offsets, self.row_addresses.offset)

    def model(self, vector: Array, distributions: "Mapping[str, Distribution] | None" = None) -> "DAMDP":
        return DAMDP.from_vector(self, vector, distributions)

    def reachable(self, vector: np.ndarray | None = None) -> Reachable:
        return on_graph(self.wiring, self.layout, self.conditionals, support_of(self.layout, vector))

    def allowed(self, states: Array, actions: Array) -> Array:
        xp = (actions if isinstance(states, np.ndarray) else states).__array_namespace__()
        masks, starts = self._legal
        legal = xp.asarray(masks)[starts + states * self.wiring.action_counts + actions]
        return (legal | (states < 0) | (actions < 0)).all(-1)

    @cached_property
    def _legal(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct legal masks end to end after one spare row, and where each node's starts."""
        masks = {id(node.legal): node.legal for node in self.nodes.values()}
        spare = np.ones(self.wiring.action_counts.max() + 1, bool)
        edges = np.cumsum([len(spare), *(mask.size for mask in masks.values())])
        starts = dict(zip(masks, edges, strict=False))
        found = np.array([starts[id(node.legal)] for node in self.nodes.values()], np.int32)
        return np.concatenate([spare, *masks.values()], axis=None), found

    def _refusal(self, states: np.ndarray, actions: np.ndarray) -> str:
        taken = zip(self.nodes.values(), states, actions, strict=True)
        return next(node.refusal(s, a) for node, s, a in taken if min(s, a) >= 0 and not node.legal[s, a])

    def cells(self, states: Array, actions: Array, node: np.ndarray | slice = slice(None)) -> Array:
        """Return the nodes' cells as `Addresses.find_known` reads them. A node that has stopped has none."""
        if self.endings:
            states = or_unknown(~self.endings.stopped(states, node), states)
        known, counts = (states >= 0) & (actions >= 0), self.wiring.action_counts[node]
        return states.__array_namespace__().where(known, states * counts + actions, -2 - states)

    def reached(self, states: Array, node: np.ndarray | slice = slice(None)) -> Array:
        """Return the states, with -1 for `ENDED`, which no transition is learned from."""
        return or_unknown(states != self.endings.ended_state[node], states) if self.endings else states

    def _visited(self, record: Episode | Steps) -> tuple[Array, Array, Array]:
        cells = self.cells(record.states, record.actions)
        rows = self.row_addresses.find_known(cells.__array_namespace__().asarray(self.wiring.codes), cells)
        return or_unknown(cells >= 0, cells + self.reward_offsets), rows, self.reached(record.states)

    def configurations(self, members: Sequence[Conditional]) -> Configurations:
        nodes = [self.nodes[member.child.name] for member in members]
        if members[0].kind == "reward":
            return reward_rows(nodes)
        # A transition from `given` has other parents than its node.
        sources = (dict.fromkeys(parent.source for parent in member.parents) for member in members)
        linked = [self._linked(node.name, tuple(own)) for node, own in zip(nodes, sources, strict=True)]
        return transition_rows(linked, self.nodes)

    def to_graph(self) -> nx.DiGraph:
        """Return a graph that declares this structure, to edit and build another from."""
        return write_graph(self.nodes)

    def _regrouped(self, signatures: Mapping[tuple[Kind, Label], str], ranges: Mapping[str, Range]) -> Self:
        graph = self.to_graph()
        for (kind, name), signature in signatures.items():
            graph.nodes[name][f"{kind}_class"] = signature
        return self._redeclared(graph=graph, reward_range=ranges)

    def _redeclared(self, **changes: Any) -> Self:
        graph = changes.pop("graph") if "graph" in changes else self.to_graph()
        return Structure(graph, **self._options() | changes)  # type: ignore[return-value]

    def to_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {text(key): plain(entry) for key, entry in value.items()}
            return value.tolist() if isinstance(value, np.ndarray) else to_json(value)

        graph = self.to_graph()
        return {
            **self._options(),
            **({"context": plain(self.context)} if self.context else {}),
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
        return Structure(graph, **{key: one for key, one in stored.items() if key not in ("nodes", "edges")})


class DAMDP(Tables[Structure]):
    """A directed acyclic Markov decision process (Robert, Faisal and Pike-Burke, section 3).

    In place of a table, a class may have a function. It gets ``at``, as that of a `priors.Model` does, and
    returns the child's NumPyro distribution, or else the real state or the mean reward itself.
    What the tables say of a terminal state's reward and next state is ignored.

    Parameters
    ----------
    structure
        The graph and its classes.
    transitions
        A table per transition class, by its name or by a node in it. Its axes are, for each parent in
        ``structure.parents[node]``, (state, action) or the edge's signal, and then the next state.
    rewards
        Likewise per reward class, an array of means with axes (state, action), or a NumPyro distribution
        with that batch shape.
    initial
        Each root's distribution over its states, by node.
    reward_noise
        The standard deviation of Normal noise on the rewards given as arrays.
    context
        What `run` draws some context variables from, by name: a NumPyro distribution for an `Interval`, or a
        probability for each label. By default they are uniform.

    Attributes
    ----------
    transitions, rewards
        Read-only tables by class; a node's name finds its class's. ``transitions`` includes the
        roots'; ``rewards`` holds means.
        Where nodes can end, an axis of states or signals has one more label than was given, ``"[ended]"``.
    distributions
        The reward classes that were given a distribution.
    vector
        All the tables, laid out by ``structure.layout``.

    Examples
    --------
    >>> graph = nx.DiGraph()
    >>> graph.add_node("pump", states=["worn", "good"], actions=["rest", "run"])
    >>> structure = bd.Structure(graph, share="none", reward_range=(-1, 2))
    >>> bd.DAMDP(structure, rewards={"pump": [[0, -1], [0, 2]]}, initial={"pump": [0.25, 0.75]}).initial
    {'pump': array([0.25, 0.75])}
    """

    def __init__(
        self,
        structure: Structure,
        transitions: Given | None = None,
        rewards: Given | None = None,
        initial: Mapping[Any, Any] | None = None,
        reward_noise: float = 0.0,
        context: Mapping[Any, object] | None = None,
    ) -> None:
        if not isinstance(structure, Structure):
            raise InputError(f"a DAMDP needs a Structure first, not {type(structure).__name__}")
        tables = by_signature(structure.layout, "transition", transitions)
        for node, given in structure.by_node(initial, "initial distribution").items():
            if node.links:
                raise InputError(f"{node.state} has parents, so it takes no initial distribution")
            table = structure.layout[structure.conditional(node.name).signature]
            if is_function(table, given):
                tables[table.signature] = given
                continue
            where = f"the initial distribution of {node.state}"
            row = arrays.probabilities(padded(arrays.numbers(given, where), table, where), where, table.shape)
            if not np.allclose(checked_table(table, tables.setdefault(table.signature, row)), row):
                raise InputError(
                    f"{node.state}: class {table.name!r} was given two different initial distributions"
                )
        super().__init__(structure, tables, rewards, reward_noise, context)

    @property
    def initial(self) -> dict[Label, np.ndarray]:
        """Each root's distribution over its states."""
        classes, parents = self.structure.transition_class, self.structure.parents
        return {name: self.transitions[key] for name, key in classes.items() if not parents[name]}
