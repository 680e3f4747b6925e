"""The variables of a DAG, and how each is read off an episode.

An episode is one cell number per node. Every variable (a state, an action, or the signal on an edge)
is a function of one node's cell, so an edge that skips layers needs no relay: its variable simply
stays in scope until the child is drawn.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_damdp.model.addresses import Addresses, addresses
from bayes_damdp.model.graph.nodes import Link, Node
from bayes_damdp.model.labels import Label, Space, digest, text
from bayes_damdp.model.stages import ActionChoice, Scope, factor


class Input(NamedTuple):
    """What a child reads of one parent: variables, and the edge's signal for each of their values."""

    variables: Scope
    signal: np.ndarray


class Wiring:
    """The variables of a graph, whichever nodes share tables.

    Later layers get lower numbers. Tables keep their axes in that order, so a backup works on their
    outer axes and its inner loops run over contiguous memory.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = tuple(nodes)
        self.index = {node.name: at for at, node in enumerate(nodes)}
        self.layers: list[list[int]] = [[] for _ in range(nodes[-1].layer + 1)]
        outgoing: list[dict[Link, Label]] = [{} for _ in nodes]
        for at, node in enumerate(nodes):
            self.layers[node.layer].append(at)
            for link in node.links:
                outgoing[self.index[link.parent]][link] = node.name
        self.action_counts = np.array([len(node.actions) for node in nodes], np.int32)
        self.state_counts = np.array([len(node.states) for node in nodes], np.int32)
        self.sizes: list[int] = []
        self.owners: list[int] = []
        self.state = [0] * len(nodes)
        self.inputs: dict[Link, Input] = {}
        self.decisions: dict[int, ActionChoice] = {}
        self._carriers: dict[int, tuple[Label, Link]] = {}
        self._bases: list[int] = []
        self._codes: dict[bytes, int] = {}
        self._code_count = 0
        self._grids: dict[tuple[int, ...], np.ndarray] = {}
        for layer in reversed(self.layers):
            for at in layer:
                self._wire(at, outgoing[at])
        self._sent: dict[tuple[int, bytes, bytes], int] = {}
        self._signal_bases = {link: self._signal_base(link) for link in self.inputs}
        self.codes = np.frombuffer(b"".join(self._codes), np.int32)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for graphs on which one policy means the same."""
        parts: list[object] = []
        for node in self.nodes:
            parts += [text(node.name), node.spelling, node.layer, node.legal]
            for link in node.links:
                parts += [text(link.parent), link.signals, link.signal]
        return digest(*parts)

    def table_addresses(self, scopes: Sequence[Scope], offsets: Sequence[int]) -> Addresses:
        """Return the addresses of flat tables over the given variables."""

        def term(variable: int, faster: Scope) -> tuple[int, int, int]:
            return self.owners[variable], self._bases[variable], math.prod(self.sizes[v] for v in faster)

        return addresses(
            offsets, [[term(v, scope[i + 1 :]) for i, v in enumerate(scope)] for scope in scopes]
        )

    def row_addresses(self, offsets: Sequence[int]) -> Addresses:
        """Return the address of each node's transition row, given where its table starts."""
        terms = []
        for node in self.nodes:
            row, stride = [], len(node.states)
            for link in reversed(node.links):
                row.append((self.index[link.parent], self._signal_bases[link], stride))
                stride *= link.signals
            terms.append(tuple(row))
        return addresses(offsets, terms)

    def values(self, variable: int) -> np.ndarray:
        """Return a variable's value for each cell of its node."""
        start = self._bases[variable]
        return self.codes[start : start + self.nodes[self.owners[variable]].legal.size]

    def describe(self, variable: int) -> tuple[str, Space]:
        """Return a variable's name and labels. A signal is named after the first edge that carries it."""
        at = self.owners[variable]
        node, decision = self.nodes[at], self.decisions[at]
        if variable == self.state[at]:
            return f"state of {text(node.name)}", node.states
        if variable == decision.action:
            return f"action of {text(node.name)}", node.actions
        child, link = self._carriers[variable]
        sent = self.inputs[link].signal.tolist()
        if link.signal is not None:
            return f"signal from {text(node.name)} to {text(child)}", tuple(sent)
        pairs = (divmod(cell, len(node.actions)) for cell in sent)
        return f"state and action of {text(node.name)}", tuple(
            (node.states[s], node.actions[a]) for s, a in pairs
        )

    def _wire(self, at: int, links: dict[Link, Label]) -> None:
        node = self.nodes[at]
        grid, unrestricted = self._grid(node), bool(node.legal.all())
        action = self._variable(at, grid[1], len(node.actions))
        state = self.state[at] = self._variable(at, grid[0], len(node.states))
        signals, partitions = {}, {}
        for link, child in links.items():
            signal = self._signal(link)
            if unrestricted and (link.signal is None or len(np.unique(signal)) == signal.size):
                self.inputs[link] = Input((state, action), signal)
                continue
            # Edges that tell the same legal cells apart share a variable, and illegal cells get no value.
            sent, first, inverse = np.unique(signal[node.legal], return_index=True, return_inverse=True)
            order = np.argsort(first)
            code = np.zeros(signal.shape, np.int32)
            code[node.legal] = np.argsort(order)[inverse]
            if code.tobytes() not in partitions:
                variable = partitions[code.tobytes()] = self._variable(at, code, len(sent))
                self._carriers[variable] = child, link
                signals[variable] = factor(
                    (state, action), code[:, :1] if (code == code[:, :1]).all() else code
                )
            self.inputs[link] = Input((partitions[code.tobytes()],), sent[order])
        penalty = None if unrestricted else factor((state, action), np.where(node.legal, 0, -np.inf))
        self.decisions[at] = ActionChoice(action, penalty, signals)

    def _grid(self, node: Node) -> np.ndarray:
        """Return the state, the action and the cell number of each cell."""
        shape = node.legal.shape
        if shape not in self._grids:
            cells = np.arange(node.legal.size, dtype=np.int32).reshape(shape)
            self._grids[shape] = np.stack([*np.divmod(cells, shape[1]), cells])
        return self._grids[shape]

    def _signal(self, link: Link) -> np.ndarray:
        return self._grid(self.nodes[self.index[link.parent]])[2] if link.signal is None else link.signal

    def _signal_base(self, link: Link) -> int:
        """Return where an edge's signals start. Before them lies what each state always sends, or -1."""
        signal, legal = self._signal(link), self.nodes[self.index[link.parent]].legal
        if (alike := (len(signal), signal.tobytes(), legal.tobytes())) not in self._sent:
            least, most = np.where(legal, signal, link.signals).min(1), np.where(legal, signal, -1).max(1)
            code = np.concatenate([np.where(least == most, most, -1)[::-1], [-1], signal.ravel()])
            self._sent[alike] = self._base(code.astype(np.int32)) + len(signal) + 1
        return self._sent[alike]

    def _variable(self, owner: int, code: np.ndarray, size: int) -> int:
        self.sizes.append(size)
        self.owners.append(owner)
        self._bases.append(self._base(code))
        return len(self.sizes) - 1

    def _base(self, code: np.ndarray) -> int:
        content = code.tobytes()
        if content not in self._codes:
            self._codes[content] = self._code_count
            self._code_count += code.size
        return self._codes[content]
