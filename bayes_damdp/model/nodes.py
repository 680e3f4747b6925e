"""A networkx graph read into checked nodes, in an order that does not depend on how it was built."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.labels import (
    ENDED,
    Label,
    Space,
    by_name,
    is_number,
    natural_order,
    space,
    spell,
    text,
)

MAX_NODES = 1_000_000
MAX_EDGES = 2_000_000
"""The most that a file may state."""
MAX_TABLE_CELLS = 100_000_000
MAX_AXES = 64
"""The most that a NumPy array can have."""


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True, eq=False)
class Node:
    """One node's declaration. Its cell number is ``state * len(actions) + action``.

    ``terminal`` holds the payoff of each terminal state, by label. If the node or an ancestor has any,
    ``states`` are the ``declared`` ones and `ENDED`. Where a node has stopped, any action is legal and none
    matters.
    """

    name: Label
    states: Space
    actions: Space
    legal: np.ndarray
    bins: np.ndarray | None
    transition_class: str | None
    reward_class: str | None
    spelling: tuple[str, str]
    layer: int
    links: tuple[Link, ...]
    terminal: Mapping[Label, float]
    declared: Space

    @property
    def can_end(self) -> bool:
        """Whether it or an ancestor has a terminal state."""
        return self.states[-1] == ENDED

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

    @cached_property
    def _positions(self) -> dict[str, dict[str, int]]:
        spaces = {"state": self.states, "action": self.actions}
        return {role: {text(label): at for at, label in enumerate(spaces[role])} for role in spaces}

    def state_index(self, reading: Any) -> int:
        """Return the position of a state's label or, where the node has bins, of a number's bin."""
        if text(reading) == ENDED:
            raise InputError(f"node {self.name!r} has not ended: no terminal state came before it")
        if self.bins is None or (number := self.reading(reading)) is None:
            return self.index("state", reading)
        return int(np.searchsorted(self.bins, number, side="right"))

    def label_index(self, state: Any) -> int:
        """Return the position of a state's label. A reading will do only where no label is a number."""
        if self.bins is None or text(state) == ENDED or any(map(is_number, self.states)):
            return self.index("state", state)
        return self.state_index(state)

    def reading(self, state: Any) -> float | None:
        """Return the number that was given as the state of a node with bins, or None for a label."""
        if self.bins is None or isinstance(state, str | tuple):
            return None
        return float(arrays.numbers(state, f"the reading of node {self.name!r}", ()))

    def action_index(self, state: int, label: Label) -> int:
        """Return the position of an action, which must be legal in the state at position ``state``."""
        action = self.index("action", label)
        if not self.legal[state, action]:
            allowed = [text(self.actions[at]) for at in np.flatnonzero(self.legal[state])]
            raise InputError(
                f"node {self.name!r}: action {label!r} is illegal in state {self.states[state]!r}, "
                f"which allows {', '.join(allowed[:8])}{', ...' if len(allowed) > 8 else ''}"
            )
        return action

    def check_payoff(self, state: int, told: float) -> None:
        """Refuse a reward, unless it is NaN, that is not the payoff of the state at this position."""
        if contradicts(told, payoff := self.payoffs[state]):
            raise InputError(
                f"node {self.name!r} has the payoff {payoff:g} in state {self.states[state]!r}, "
                f"not {told:g}: leave the reward out, or correct the payoff"
            )

    def index(self, role: str, label: Label) -> int:
        """Return the position of a label among the node's states or actions."""
        positions = self._positions[role]
        if text(label) not in positions:
            raise unknown(role, label, positions, f"node {self.name!r}")
        return positions[text(label)]


def contradicts(reward: Any, payoff: Any) -> Any:
    """Return whether a reward and a payoff are both known, and differ by more than float32 rounds."""
    return np.abs(reward - payoff) > 1e-6 * np.abs(payoff)


def read_nodes(graph: nx.DiGraph) -> tuple[Node, ...]:
    """Return the graph's nodes, by layer and then by name."""
    order = topological_order(graph)
    nodes: dict[Label, Node] = {}
    for name in order:
        attributes = graph.nodes[name]
        links = _links(name, graph.pred[name], nodes)
        if (axes := 1 + sum(1 if link.signal is not None else 2 for link in links)) > MAX_AXES:
            raise InputError(
                f"node {name!r} has too many parents: its table needs {axes} axes, and the limit is "
                f"{MAX_AXES}. A parent takes two, or one if its edge has a 'signal'"
            )
        earliest = max((nodes[link.parent].layer + 1 for link in links), default=0)
        layer = earliest
        if attributes.get("layer") is not None:
            layer = arrays.whole(attributes["layer"], f"the layer of node {name!r}", earliest, MAX_NODES)
        follows_end = any(nodes[link.parent].can_end for link in links)
        nodes[name] = _node(name, attributes, layer, links, follows_end)
    return tuple(sorted(nodes.values(), key=lambda node: (node.layer, natural_order(node.name))))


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
    name: Label, attributes: Mapping[str, Any], layer: int, links: tuple[Link, ...], follows_end: bool
) -> Node:
    for required in ("states", "actions"):
        if attributes.get(required) is None:
            raise InputError(f"node {name!r} needs the attribute {required!r}: a count or a list of labels")
    states = space(attributes["states"], f"the states of node {name!r}")
    actions = space(attributes["actions"], f"the actions of node {name!r}")
    shape = len(states), len(actions)
    if shape[0] * shape[1] > MAX_TABLE_CELLS:
        raise InputError(f"node {name!r} has more than {MAX_TABLE_CELLS:,} pairs of state and action")
    terminal, legal = _terminal(name, attributes.get("terminal"), states), _all_legal(shape)
    if attributes.get("legal") is not None:
        legal = arrays.mask(attributes["legal"], f"the legal mask of node {name!r}", shape)
        legal[[state in terminal for state in states]] = True
        if not legal.any(1).all():
            raise InputError(f"node {name!r} has no legal action in state {states[legal.any(1).argmin()]!r}")
    bins = None
    if attributes.get("bins") is not None:
        where = f"the bins of node {name!r} (the edges between its {len(states)} states)"
        bins = arrays.numbers(attributes["bins"], where, (len(states) - 1,))
        if (np.diff(bins) <= 0).any():
            raise InputError(f"{where} must increase")
    transition, reward = (class_name(name, attributes.get(k)) for k in ("transition_class", "reward_class"))
    spelling = spell(states), spell(actions)
    declared = states
    if terminal or follows_end:
        spelling = f"{spelling[0]}!{spell(tuple(terminal))}", spelling[1]
        states, legal = (*states, ENDED), np.pad(legal, ((0, 1), (0, 0)), constant_values=True)
    return Node(
        name, states, actions, legal, bins, transition, reward, spelling, layer, links, terminal, declared
    )


def _terminal(name: Label, given: Any, states: Space) -> dict[Label, float]:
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


def class_name(node: Label, value: Any) -> str | None:
    if value is None:
        return None
    name = text(value)
    if "/" in name or name.strip() in ("", ".", ".."):
        raise InputError(f"node {node!r}: {name!r} cannot name a class, which needs text without '/'")
    return name


def default_order(link: Link) -> tuple[Any, ...]:
    """Return the key that orders a node's parents where no ``slot`` does."""
    return link.kind, link.spelling, natural_order(link.parent)


def _links(child: Label, edges: Mapping[Label, Any], nodes: Mapping[Label, Node]) -> tuple[Link, ...]:
    links = [_link(nodes[parent], child, attributes) for parent, attributes in edges.items()]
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


def _link(parent: Node, child: Label, attributes: Mapping[str, Any]) -> Link:
    where = f"edge {parent.name!r} -> {child!r}"
    kind = "" if attributes.get("kind") is None else text(attributes["kind"])
    table, size = attributes.get("signal"), attributes.get("signals")
    if table is None and size is None:
        return Link(parent.name, kind, None, parent.legal.size, "x".join(parent.spelling))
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
