"""Acting on a wide layer: the joint action that maximises a sum of small tables, found without listing them.

Once a layer's states are seen only its actions are unknown, so the tables are eliminated again, now
exactly unless more than `MAX_JOINT_ACTIONS` would be joined. The steps are data to a few compiled loops,
which therefore compile as quickly for any graph.
"""

import math
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax

from bayes_damdp.errors import InputError
from bayes_damdp.model import Structure
from bayes_damdp.model.addresses import Addresses
from bayes_damdp.model.labels import Label, digest
from bayes_damdp.model.stages import Scope
from bayes_damdp.planning.chance import Luck
from bayes_damdp.planning.finite.policy import Policy
from bayes_damdp.planning.finite.rules import Rules
from bayes_damdp.planning.relaxation import partition

MAX_JOINT_ACTIONS = 100
# One table can span more joint actions than that. Steps are padded to sizes this many times apart, so
# that such a table does not slow down all the others.
SIZES_APART = 8
MAX_DIGITS = 200_000_000
"""The most entries in the lists of joint actions: 800 MB."""


class Term(NamedTuple):
    """A table to be maximised: a score at ``offset`` among the policy's, or the result of an earlier step."""

    scope: Scope
    offset: int
    is_result: bool = False


class SearchSteps(NamedTuple):
    """The search as arrays. A step sums reads over a few nodes' joint actions, and maximises out the first.

    Fields named ``*_starts`` cut the next level into ranges: layers have turns, one per deciding node; turns
    have steps; steps have reads. A read's ``slots`` give each variable's row of its step's ``digits``.
    ``step_size`` is a position among the `_padded_sizes`.
    """

    node_starts: np.ndarray
    turn_starts: np.ndarray
    turn_node: np.ndarray
    step_starts: np.ndarray
    step_pattern: np.ndarray
    step_size: np.ndarray
    step_result: np.ndarray
    read_starts: np.ndarray
    reads: Addresses
    is_result: np.ndarray
    slots: np.ndarray
    digits: np.ndarray
    folds: np.ndarray
    codes: np.ndarray
    action_counts: np.ndarray
    results: np.ndarray


class Search(Rules):
    """The form of a `SearchPolicy`: each layer's tables, and the order in which to maximise its nodes."""

    def __init__(
        self, structure: Structure, terms: Sequence[Sequence[Term]], orders: Sequence[Sequence[int]]
    ) -> None:
        self.structure, self.terms, self.orders = structure, terms, orders
        self.steps = self._steps()

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.structure.fingerprint, self.terms, self.orders)

    def looks_at(self, layer: int) -> set[int]:
        return {variable for term in self.terms[layer] for variable in term.scope}

    def _steps(self) -> SearchSteps:
        wiring = self.structure.wiring
        turns = [turn for layer in range(len(wiring.layers)) for turn in self._turns(layer)]
        steps = [step for _, own in turns for step in own]
        reads = [(term, nodes) for nodes, terms, _ in steps for term in terms] or [(Term((), 0), [])]
        radices = [tuple(wiring.action_counts[nodes].tolist()) for nodes, _, _ in steps] or [(1,)]
        patterns = {radix: number for number, radix in enumerate(dict.fromkeys(radices))}
        digits, folds = _patterns(list(patterns))
        addresses = wiring.table_addresses(
            [term.scope for term, _ in reads], [term.offset for term, _ in reads]
        )
        slots = [
            [nodes.index(o) if o in nodes else digits.shape[1] - 1 for o in owners]
            for (_, nodes), owners in zip(reads, addresses.owner.tolist(), strict=True)
        ]
        results = [result for _, _, result in steps] or [0]
        arrays = SearchSteps(
            _starts(wiring.layers),
            _starts(self.orders),
            np.array([node for node, _ in turns] or [0]),
            _starts([own for _, own in turns] or [[]]),
            np.array([patterns[radix] for radix in radices]),
            np.searchsorted(_padded_sizes(digits), list(map(math.prod, radices))),
            np.array(results),
            _starts([terms for _, terms, _ in steps] or [[]]),
            addresses,
            np.array([term.is_result for term, _ in reads]),
            np.array(slots),
            digits,
            folds,
            wiring.codes,
            wiring.action_counts,
            np.zeros(max(results) + folds.shape[2]),
        )
        return jax.tree.map(np.asarray, arrays, is_leaf=lambda part: isinstance(part, list))

    @property
    def work(self) -> int:
        """The entries that acting looks up in one episode."""
        steps = self.steps
        sizes = np.take(_padded_sizes(steps.digits), steps.step_size)
        return int(sizes @ np.diff(steps.read_starts)) * steps.slots.shape[1]

    def _turns(self, layer: int) -> list[tuple[int, list[tuple[list[int], list[Term], int]]]]:
        """Return each deciding node with its steps: the nodes joined, the terms, and the result's place."""
        wiring, order = self.structure.wiring, self.orders[layer]
        rank = {node: at for at, node in enumerate(order)}
        deciding = {
            v: node
            for node in order
            for v in (wiring.decisions[node].action, *wiring.decisions[node].signals)
        }
        buckets: dict[int, list[Term]] = {node: [] for node in order}

        def acting(term: Term) -> set[int]:
            return {deciding[variable] for variable in term.scope if variable in deciding}

        def file(term: Term) -> None:
            if nodes := acting(term):
                buckets[min(nodes, key=rank.__getitem__)].append(term)

        def joint(nodes: set[int]) -> int:
            return math.prod(wiring.action_counts[list(nodes)].tolist())

        for term in self.terms[layer]:
            file(term)
        turns, used = [], 0
        for node in order:
            steps = []
            for terms in partition(buckets[node], acting, joint, MAX_JOINT_ACTIONS):
                rest = sorted(set().union(*map(acting, terms)) - {node})
                steps.append(([node, *rest], terms, used))
                file(Term(tuple(wiring.decisions[other].action for other in rest), used, is_result=True))
                used += joint(set(rest))
            turns.append((node, steps))
        return turns


def _starts(groups: Sequence[Sized]) -> np.ndarray:
    return np.cumsum([0, *map(len, groups)])


def _padded_sizes(digits: np.ndarray) -> list[int]:
    """Return the numbers of joint actions that steps are padded to, in increasing order."""
    sizes = [digits.shape[2]]
    while sizes[0] > MAX_JOINT_ACTIONS:
        sizes.insert(0, -(-sizes[0] // SIZES_APART))
    return sizes


def _patterns(radices: Sequence[tuple[int, ...]]) -> tuple[np.ndarray, np.ndarray]:
    """Return each joint action's digits, then a row of zeros; and those that each result cell compares."""
    shape = len(radices), max(map(len, radices)) + 1, max(map(math.prod, radices))
    if math.prod(shape) > MAX_DIGITS:
        raise InputError(
            f"one table depends on the actions of {shape[1] - 1} nodes, whose {shape[2]:,} joint actions are "
            "too many to search: give the child fewer parents, or gather them through nodes in between"
        )
    digits = np.zeros(shape, np.int32)
    rests = [math.prod(radix[1:]) for radix in radices]
    folds = np.zeros((len(radices), max(radix[0] for radix in radices), max(rests)), np.int32)
    for number, (radix, rest) in enumerate(zip(radices, rests, strict=True)):
        digits[number, : len(radix), : radix[0] * rest] = np.indices(radix).reshape(len(radix), -1)
        folds[number, :, :rest] = np.add.outer(np.arange(folds.shape[1]) % radix[0] * rest, np.arange(rest))
    return digits, folds


def decide_layer(
    steps: SearchSteps, scores: jax.Array, layer: int | jax.Array, cells: jax.Array
) -> jax.Array:
    """Return ``cells`` with the layer's best actions added; its nodes' cells come in with action 0."""

    def total(
        first: jax.Array,
        stop: jax.Array,
        results: jax.Array,
        cells: jax.Array,
        actions_of: Callable[[jax.Array, jax.Array], jax.Array],
        size: int,
    ) -> jax.Array:
        def add(read: jax.Array, total: jax.Array) -> jax.Array:
            offset, owner, base, stride = (part[read] for part in steps.reads)
            values = jnp.take(
                steps.codes, (base + cells[owner])[:, None] + actions_of(read, owner), mode="clip"
            )
            at = offset + (stride[:, None] * values).sum(0)
            return total + jnp.where(
                steps.is_result[read], jnp.take(results, at, mode="clip"), jnp.take(scores, at, mode="clip")
            )

        return lax.fori_loop(
            steps.read_starts[first], steps.read_starts[stop], add, jnp.zeros(size, scores.dtype)
        )

    def eliminate_padded(size: int, step: jax.Array, results: jax.Array) -> jax.Array:
        pattern = steps.step_pattern[step]
        digits = steps.digits[pattern, :, :size]
        summed = total(step, step + 1, results, cells, lambda read, _: digits[steps.slots[read]], size)
        best = summed[steps.folds[pattern, :, :size]].max(0)
        return lax.dynamic_update_slice(results, best, (steps.step_result[step],))

    def eliminate(step: jax.Array, results: jax.Array) -> jax.Array:
        by_size = [partial(eliminate_padded, size) for size in _padded_sizes(steps.digits)]
        return lax.switch(steps.step_size[step], by_size, step, results)

    first, stop = steps.turn_starts[layer], steps.turn_starts[layer + 1]
    results = lax.fori_loop(
        steps.step_starts[first], steps.step_starts[stop], eliminate, steps.results.astype(scores.dtype)
    )

    def choose(done: jax.Array, cells: jax.Array) -> jax.Array:
        turn = stop - 1 - done
        node = steps.turn_node[turn]
        options = jnp.minimum(jnp.arange(steps.folds.shape[1]), steps.action_counts[node] - 1)
        own = steps.step_starts[turn], steps.step_starts[turn + 1]
        summed = total(
            *own, results, cells, lambda _, owner: (owner == node)[:, None] * options, len(options)
        )
        return cells.at[node].add(summed.argmax().astype(cells.dtype))

    return lax.fori_loop(0, stop - first, choose, cells)


@jax.jit
def _decide_rows(steps: SearchSteps, scores: jax.Array, layer: int, cells: jax.Array) -> jax.Array:
    return lax.map(partial(decide_layer, steps, scores, layer), cells)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class SearchPolicy(Policy):
    """A policy that searches for each layer's joint action. Its ``choices`` are the tables' scores."""

    rules: Search = field(metadata={"static": True}, repr=False)
    approximation: ClassVar[str] = "models are planned in one bounded pass, not exactly"

    @classmethod
    def of(cls, scores: np.ndarray, search: Search) -> "SearchPolicy":
        """Return the policy with these float64 scores, each table's measured from its best choice.

        That changes no decision, and keeps the differences that decide when the scores are rounded.
        """
        wiring, scores = search.structure.wiring, scores.astype(float)
        for terms, order in zip(search.terms, search.orders, strict=True):
            chosen = {v for at in order for v in (wiring.decisions[at].action, *wiring.decisions[at].signals)}
            for scope, offset, _ in terms:
                shape = [wiring.sizes[variable] for variable in scope]
                table = scores[offset : offset + math.prod(shape)].reshape(shape)
                table -= table.max(tuple(at for at, v in enumerate(scope) if v in chosen), keepdims=True)
        return cls(jnp.asarray(scores, jnp.float32), search)

    def choose(self, layer: int, cells: np.ndarray, seed: Luck = None) -> np.ndarray:
        decided = _decide_rows(self.rules.steps, self.choices, layer, cells.reshape(-1, cells.shape[-1]))
        return (np.reshape(decided, cells.shape) - cells)[..., self.rules.structure.wiring.layers[layer]]

    def table(self, node: Label) -> pd.DataFrame:
        raise InputError("a bounded policy has no table, since an action depends on its whole layer: use act")
