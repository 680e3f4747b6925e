"""A networkx graph read into checked nodes, in an order that does not depend on how it was built."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.classes import MAX_AXES, MAX_TABLE_CELLS
from bayes_damdp.model.intervals import Grid
from bayes_damdp.model.labels import ENDED, Label, Space, by_name, natural_order, space, spell, stated, text
from bayes_damdp.model.naming import class_name
from bayes_damdp.model.variables import Variable, read_bins

MAX_NODES = 1_000_000
MAX_EDGES = 2_000_000
"""The most that a file may state."""


@dataclass(eq=False)
class Link:
    """An edge, as its child sees it.

    ``signal`` maps the parent's (state, action) to one of ``signals`` values; None passes the pair.
    If the parent can end, the last of those values says that it has stopped.
    """

    parent: Label
    kind: str
    signal: np.ndarray | None
    signals: int
    spelling: str


@dataclass(eq=False)
class Node:
    """One node's declaration. Its cell number is ``state * len(actions) + action``.

    ``terminal`` holds the payoff of each terminal state, by label. If the node or an ancestor has any,
    ``states`` are the ``declared`` ones and `ENDED`. Where a node has stopped, any action is legal and none
    matters.
    """

    name: Label
    state: Variable
    action: Variable
    legal: np.ndarray
    transition_class: str | None
    reward_class: str | None
    spelling: tuple[str, str]
    layer: int
    links: tuple[Link, ...]
    terminal: Mapping[Label, float]
    declared: Space

    @property
    def states(self) -> Space:
        return self.state.labels

    @property
    def actions(self) -> Space:
        return self.action.labels

    @property
    def bins(self) -> np.ndarray | None:
        return self.state.bins

    @property
    def can_end(self) -> bool:
        """Whether it or an ancestor has a terminal state."""
        return self.state.labels is not self.declared

    @cached_property
    def payoffs(self) -> np.ndarray:
        """What each state is known to pay: a terminal one its payoff, `ENDED` 0, and any other NaN."""
        if not self.can_end:
            return np.broadcast_to(np.nan, len(self.states))
        return np.array([*(self.terminal.get(state, np.nan) for state in self.declared), 0])

    @cached_property
    def stops(self) -> np.ndarray:
        """Which states nothing follows."""
        return ~np.isnan(self.payoffs)

    def state_index(self, reading: Label) -> int:
        return self.state.position(reading)

    def reading(self, state: Label) -> float | None:
        return self.state.reading(state)

    def action_index(self, state: int, label: Label) -> int:
        """Return the position of an action, which must be legal in the state at position ``state``."""
        if not self.legal[state, action := self.action.index(label)]:
            raise InputError(self.refusal(state, action))
        return action

    def refusal(self, state: int, action: int) -> str:
        """Say that an action is illegal in a state."""
        allowed = [text(self.actions[at]) for at in np.flatnonzero(self.legal[state])]
        return (
            f"node {self.name!r}: action {self.actions[action]!r} is illegal in state "
            f"{self.states[state]!r}, which allows {', '.join(allowed[:8])}{', ...' * (len(allowed) > 8)}"
        )

    def check_payoff(self, state: int, told: float) -> None:
        """Refuse a reward, unless it is NaN, that is not the payoff of the state at this position."""
        if contradicts(told, payoff := self.payoffs[state]):
            raise InputError(
                f"node {self.name!r} has the payoff {payoff:g} in state {self.states[state]!r}, "
                f"not {told:g}: leave the reward out, or correct the payoff"
            )


def contradicts(reward: Array | float, payoff: np.ndarray | float) -> np.ndarray:
    """Return whether a reward and a payoff are both known, and differ by more than float32 rounds."""
    return np.asarray(np.abs(reward - payoff) > 1e-6 * np.abs(payoff))


def read_nodes(graph: nx.DiGraph, points: int) -> dict[Label, Node]:
    """Return the graph's nodes, by layer and then by name, with so many points of each `Interval`."""
    order, layers = topological_order(graph), dict[Label, int]()
    attributes, edges = dict(graph.nodes(data=True)), dict(graph.pred.items())
    for name in order:
        layers[name] = max([layers[parent] + 1 for parent in edges[name]], default=0)
        if (layer := attributes[name].get("layer")) is not None:
            layers[name] = arrays.whole(layer, f"the layer of node {name!r}", layers[name], MAX_NODES)
    nodes: dict[Label, Node] = {}
    for column, name in enumerate(sorted(layers, key=lambda name: (layers[name], natural_order(name)))):
        links = _links(name, edges[name], nodes)
        if (axes := 1 + sum([1 if link.signal is not None else 2 for link in links])) > MAX_AXES:
            raise InputError(
                f"node {name!r} has too many parents: its table needs {axes} axes, and the limit is "
                f"{MAX_AXES}. A parent takes two, or one if its edge has a 'signal'"
            )
        follows_end = any(nodes[link.parent].can_end for link in links)
        nodes[name] = _node(name, attributes[name], column, layers[name], links, follows_end, points)
    return nodes


def write_graph(nodes: Mapping[Label, Node]) -> nx.DiGraph:
    """Undo `read_nodes`."""
    graph = nx.DiGraph()
    for name, node in nodes.items():
        earliest = max((nodes[link.parent].layer + 1 for link in node.links), default=0)
        attributes = {
            "states": stated(node.declared),
            "actions": stated(node.actions),
            "legal": None if node.legal.all() else node.legal[: len(node.declared)],
            "bins": None if node.state.interval else node.bins,
            "layer": None if node.layer == earliest else node.layer,
            "transition_class": node.transition_class,
            "reward_class": node.reward_class,
            "terminal": dict(node.terminal) or None,
        }
        graph.add_node(name, **{key: value for key, value in attributes.items() if value is not None})
        for slot, link in enumerate(node.links):
            edge: dict[str, Any] = {"slot": slot} if len(node.links) > 1 else {}
            edge |= {"kind": link.kind} if link.kind else {}
            if link.signal is not None and nodes[link.parent].can_end:
                edge |= {"signal": link.signal[:-1] % (link.signals - 1), "signals": link.signals - 1}
            elif link.signal is not None:
                edge |= {"signal": link.signal, "signals": link.signals}
            graph.add_edge(link.parent, name, **edge)
    return graph


def topological_order(graph: nx.DiGraph) -> list[Label]:
    """Return the names with parents before children, refusing anything but a simple DAG."""
    if not isinstance(graph, nx.DiGraph):
        raise InputError(f"the graph must be a networkx DiGraph, not {type(graph).__name__}")
    if graph.is_multigraph():
        raise InputError("the graph is a multigraph: merge its parallel edges into a DiGraph")
    if not 1 <= len(graph) <= MAX_NODES:
        raise InputError(f"the graph must have from 1 to {MAX_NODES:,} nodes, not {len(graph):,}")
    name, repeats = Counter(map(text, graph)).most_common(1)[0]
    if repeats > 1:
        raise InputError(f"two nodes are both written {name!r}")
    try:
        return list(nx.topological_sort(graph))
    except nx.NetworkXUnfeasible:
        cycle = [repr(parent) for parent, _ in nx.find_cycle(graph)]
        raise InputError(f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}") from None


def _node(
    name: Label,
    attributes: Mapping[str, Any],
    column: int,
    layer: int,
    links: tuple[Link, ...],
    follows_end: bool,
    points: int,
) -> Node:
    for required in ("states", "actions"):
        if attributes.get(required) is None:
            raise InputError(f"node {name!r} needs the attribute {required!r}: a count or a list of labels")
    states = space(attributes["states"], f"the states of node {name!r}", points)
    actions = space(attributes["actions"], f"the actions of node {name!r}", points)
    if isinstance(states, Grid) and (follows_end or attributes.get("terminal")):
        raise InputError(
            f"node {name!r} has an Interval of states, so it cannot have or follow a terminal state"
        )
    if Grid in (type(states), type(actions)) and attributes.get("legal") is not None:
        raise InputError(f"node {name!r} has an Interval, so it takes no legal mask: let the reward penalise")
    shape = len(states), len(actions)
    if shape[0] * shape[1] > MAX_TABLE_CELLS:
        raise InputError(f"node {name!r} has more than {MAX_TABLE_CELLS:,} pairs of state and action")
    terminal, legal = _terminal(name, attributes.get("terminal"), states), _all_legal(shape)
    if attributes.get("legal") is not None:
        legal = arrays.mask(attributes["legal"], f"the legal mask of node {name!r}", shape)
        legal[[state in terminal for state in states]] = True
        if not legal.any(1).all():
            raise InputError(f"node {name!r} has no legal action in state {states[legal.any(1).argmin()]!r}")
    owner = f"node {name!r}"
    bins = read_bins(attributes.get("bins"), states, owner)
    classes = (
        class_name(owner, attributes.get("transition_class")),
        class_name(owner, attributes.get("reward_class")),
    )
    spelling = spell(states), spell(actions)
    declared = states
    if terminal or follows_end:
        spelling = f"{spelling[0]}!{spell(tuple(terminal))}", spelling[1]
        states, legal = (*states, ENDED), np.pad(legal, ((0, 1), (0, 0)), constant_values=True)
    variables = (
        Variable(name, "state", states, column, "node", bins),
        Variable(name, "action", actions, column, "node"),
    )
    return Node(name, *variables, legal, *classes, spelling, layer, links, terminal, declared)


def _terminal(name: Label, given: object, states: Space) -> dict[Label, float]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(
            f"node {name!r}: 'terminal' must map each terminal state to its payoff, not {given!r}"
        )
    payoffs = by_name(given, states, "state", f"the terminal states of node {name!r}", every=False)
    return {
        state: float(arrays.numbers(payoff, f"the payoff of state {state!r} of node {name!r}", ()))
        for state, payoff in payoffs.items()
    }


@lru_cache(maxsize=256)
def _all_legal(shape: tuple[int, int]) -> np.ndarray:
    return np.broadcast_to(True, shape)


def default_order(link: Link) -> tuple[object, ...]:
    """Return the key that orders a node's parents where no ``slot`` does."""
    return link.kind, link.spelling, natural_order(link.parent)


def _links(child: Label, edges: Mapping[Label, Any], nodes: Mapping[Label, Node]) -> tuple[Link, ...]:
    links = [read_link(nodes[parent], child, attributes) for parent, attributes in edges.items()]
    if len(links) > 1:
        links.sort(key=default_order)
    slotted: dict[int, Link] = {}
    for link in links:
        if (given := edges[link.parent].get("slot")) is not None:
            slot = arrays.whole(given, f"the slot of edge {link.parent!r} -> {child!r}", 0, len(links) - 1)
            if slotted.setdefault(slot, link) is not link:
                raise InputError(f"node {child!r} has two parents in slot {slot}")
    rest = (link for link in links if edges[link.parent].get("slot") is None)
    return tuple(slotted[slot] if slot in slotted else next(rest) for slot in range(len(links)))


def read_link(parent: Node, child: Label, attributes: Mapping[str, Any]) -> Link:
    where = f"edge {parent.name!r} -> {child!r}"
    kind = "" if attributes.get("kind") is None else text(attributes["kind"])
    table, size = attributes.get("signal"), attributes.get("signals")
    if table is None and size is None:
        return Link(parent.name, kind, None, parent.legal.size, "x".join(parent.spelling))
    if parent.state.interval or parent.action.interval:
        raise InputError(f"{where} cannot have a signal, since node {parent.name!r} has an Interval")
    if table is None or size is None:
        raise InputError(f"{where} needs both 'signal' (a table) and 'signals' (how many values it has)")
    size = arrays.whole(size, f"the signals of {where}", 1, MAX_TABLE_CELLS)
    shape = len(parent.declared), len(parent.actions)
    sends = parent.legal & ~parent.stops[:, None]
    signal = arrays.numbers(table, f"the signal of {where}", shape) * sends[: shape[0]]
    if ((signal < 0) | (signal >= size) | (signal % 1 != 0)).any():
        raise InputError(f"the signal of {where} must hold whole numbers from 0 to {size - 1}")
    if not parent.can_end:
        return Link(parent.name, kind, signal.astype(np.int32), size, f"s{size}")
    signal = np.where(parent.stops[:, None], size, np.pad(signal, ((0, 1), (0, 0))))
    return Link(parent.name, kind, signal.astype(np.int32), size + 1, f"s{size}!")
