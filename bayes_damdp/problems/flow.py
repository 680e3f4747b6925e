"""Maximum leaky flow (the graph paper's section 6.1)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any, Literal

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.keys import fast
from bayes_damdp.model import DAMDP, Array, Structure, arrays
from bayes_damdp.model.graph.nodes import topological_order
from bayes_damdp.model.labels import Label, natural_order

type Edge = tuple[Label, Label]
type Split = tuple[int, ...]

MAX_SPLITS = 100_000
MAX_CELLS = 30_000_000
"""Pairs of state and action, counted for each node and again for each edge that leaves it."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FlowSimulator:
    """Fails edges at random, so that what a node is paid is what its children receive.

    Edge arrays have a row per child and a column per parent, padded with edges that always fail.
    """

    supply: Array
    failure: Array
    parent: Array
    base: Array
    amounts: Array
    """The flow put on an edge is ``amounts[base + the parent's cell]``."""

    def noise(self, key: jax.Array) -> tuple[tuple[Array, ...], jax.Array]:
        working = jax.random.uniform(fast(key), self.failure.shape) >= self.failure
        return (self.supply, working, self.parent, self.base), working

    def states(self, noise: tuple[Array, ...], cells: jax.Array) -> Array:
        supply, working, parent, base = noise
        return supply + (working * self.amounts[base + cells[parent]]).sum(-1)

    def rewards(self, noise: jax.Array, cells: jax.Array) -> jax.Array:
        delivered = noise * self.amounts[self.base + cells[self.parent]]
        return jnp.zeros(len(cells)).at[self.parent].add(delivered.astype(float))


@dataclass(frozen=True, eq=False)
class LeakyFlow:
    """A flow network as a problem: its ``model``, and a ``simulator`` with correlated rewards.

    Attributes
    ----------
    model
        The true tables.
    simulator
        Plays an episode with one failure or none for each edge, so a node earns what its children receive.
    outgoing
        Each node's children, in the order of the amounts in its actions.
    settings
        The arguments of `leaky_flow` after the graph.

    Examples
    --------
    >>> bd.problems.leaky_flow(nx.DiGraph([("well", "west"), ("well", "east")])).outgoing["well"]
    ('east', 'west')
    """

    model: DAMDP
    simulator: FlowSimulator = field(repr=False)
    outgoing: Mapping[Label, tuple[Label, ...]] = field(repr=False)
    settings: Mapping[str, Any] = field(repr=False)

    @property
    def structure(self) -> Structure:
        return self.model.structure

    def with_settings(
        self,
        supply: int | None = None,
        capacity: int | Mapping[Edge, int] | None = None,
        failure: float | Mapping[Edge, float] | None = None,
        contexts: str | None = None,
    ) -> "LeakyFlow":
        """Return the same network with some arguments of `leaky_flow` replaced.

        Parameters
        ----------
        supply, capacity, failure, contexts
            As for `leaky_flow`. None keeps the present one.

        Returns
        -------
        LeakyFlow
            The changed network.

        Examples
        --------
        >>> bd.problems.leaky_flow(nx.DiGraph([(1, 2)])).with_settings(supply=1).settings["supply"]
        1
        """
        given = {"supply": supply, "capacity": capacity, "failure": failure, "contexts": contexts}
        changed = {name: value for name, value in given.items() if value is not None}
        return (
            leaky_flow(nx.DiGraph(dict(self.outgoing)), **{**self.settings, **changed}) if changed else self
        )


def leaky_flow(
    graph: nx.DiGraph,
    supply: int = 2,
    capacity: int | Mapping[Edge, int] | None = None,
    failure: float | Mapping[Edge, float] | None = None,
    contexts: Literal["edge", "paper"] = "edge",
) -> LeakyFlow:
    """Return the problem of routing flow through edges that fail at random.

    A node's state is the flow that it received. Its action puts a whole amount on each outgoing edge, in
    the order of the children's names and at most what it holds; with one edge the action is that amount.
    Each edge fails independently and then delivers nothing. A node's reward is what its edges deliver.

    Parameters
    ----------
    graph
        Any DAG.
    supply
        The flow that each root holds.
    capacity, failure
        One value, or one per edge. By default they are the edges' attributes of these names or, where no
        edge has them, the paper's 2 and 0.1. With ``failure`` per edge, no nodes share a table.
    contexts
        What a child's table sees of a parent: the amount on the ``"edge"`` between them, or, as in the
        ``"paper"``, the parent's state and whole action.

    Returns
    -------
    LeakyFlow
        A problem for `plan`, `evaluate` and `run`.

    Examples
    --------
    >>> pipe = bd.problems.leaky_flow(nx.DiGraph([("well", "town")]), supply=2, failure=0.25)
    >>> bd.plan(pipe).value
    1.5
    """
    order = topological_order(graph)
    if contexts not in ("edge", "paper"):
        raise unknown("value", contexts, ["edge", "paper"], "contexts")
    supply = arrays.whole(supply, "supply", 1)
    capacities, one_capacity = _per_edge(graph, "capacity", capacity, 2)
    failures, alike = _per_edge(graph, "failure", failure, 0.1)
    capacities = {
        edge: arrays.whole(value, f"the capacity of edge {edge!r}") for edge, value in capacities.items()
    }
    for edge, value in failures.items():
        if not 0 <= arrays.numbers(value, f"the failure of edge {edge!r}", ()) <= 1:
            raise InputError(f"the failure of edge {edge!r} must be a probability, not {value!r}")
    failures = {edge: float(value) for edge, value in failures.items()}
    most = _most_held(graph, order, supply, capacities)
    outgoing = {name: tuple(sorted(graph.succ[name], key=natural_order)) for name in order}
    bounds = {name: tuple(min(capacities[name, child], most) for child in outgoing[name]) for name in order}
    if sum(_ways(limits, most) * (most + 1) * (len(limits) + 1) for limits in bounds.values()) > MAX_CELLS:
        raise InputError(f"the network needs more than {MAX_CELLS:,} cells: use a larger unit of flow")
    declared, splits, carried = nx.DiGraph(), {}, {}
    declared.add_nodes_from(order)
    for name, children in outgoing.items():
        limits = bounds[name]
        splits[name] = amounts = np.array(_splits(limits, most), int, ndmin=2)
        labels = [tuple(split) if len(split) > 1 else sum(split) for split in amounts.tolist()]
        declared.add_node(
            name, states=most + 1, actions=labels, legal=amounts.sum(1) <= np.arange(most + 1)[:, None]
        )
        if alike:
            declared.nodes[name]["reward_class"] = (
                f"R({most + 1}|cap {' '.join(map(str, limits))})" if limits else f"R({most + 1}|sink)"
            )
        for position, child in enumerate(children):
            attributes, carried[name, child] = _signal(contexts, limits, position, most)
            declared.add_edge(name, child, **attributes)
    structure = Structure(declared, share="spaces" if alike else "none", reward_range=(0, most))
    transitions, rewards = {}, {}
    for key, table in structure.classes.items():
        name = table.members[0]
        if table.kind == "reward":
            delivered = splits[name] @ [1 - failures[name, child] for child in outgoing[name]]
            rewards[key] = structure.nodes[name].legal * delivered
        elif edges := [(parent, name) for parent in structure.parents[name]]:
            transitions[key] = arrivals([carried[e] for e in edges], [failures[e] for e in edges], most + 1)
        else:
            transitions[key] = np.arange(most + 1) == supply
    simulator = _simulator(
        structure, supply, failures, {e: splits[e[0]][:, outgoing[e[0]].index(e[1])] for e in failures}
    )
    settings = {
        "supply": supply,
        "capacity": next(iter(capacities.values()), 0) if one_capacity else capacities,
        "failure": next(iter(failures.values()), 0) if alike else failures,
        "contexts": contexts,
    }
    return LeakyFlow(DAMDP(structure, transitions, rewards), simulator, outgoing, settings)


def arrivals(amounts: Sequence[np.ndarray], failures: Sequence[Array | float], states: int) -> Array:
    """Return the distribution of the flow that arrives, with an axis per edge and one for the total.

    ``amounts`` holds the flow that each of an edge's signals stands for; ``failures`` may be JAX values.
    """

    def through(table: Array, edge: tuple[np.ndarray, Array | float]) -> Array:
        amount, failure = edge
        totals = np.minimum(np.arange(states)[:, None] + amount, states - 1)
        moved = (table @ np.eye(states)[totals].reshape(states, -1)).reshape(*table.shape[:-1], -1, states)
        return failure * table[..., None, :] + (1 - failure) * moved

    return reduce(through, zip(amounts, failures, strict=True), np.eye(states)[0])


def _per_edge(
    graph: nx.DiGraph, name: str, given: float | Mapping[Edge, float] | None, default: float
) -> tuple[dict[Edge, Any], bool]:
    """Return a value for each edge, and whether one was given for all."""
    if given is None:
        given = nx.get_edge_attributes(graph, name) or default
    if not isinstance(given, Mapping):
        return dict.fromkeys(graph.edges, given), True
    for edge in given.keys() - set(graph.edges):
        raise unknown("edge", edge, graph.edges, name)
    for edge in graph.edges - given.keys():
        raise InputError(f"edge {edge!r} has no {name}, though other edges have")
    return dict(given), False


def _most_held(graph: nx.DiGraph, order: Sequence[Label], supply: int, capacities: Mapping[Edge, int]) -> int:
    total, held = supply * sum(not graph.pred[name] for name in order), dict[Label, int]()
    for name in order:
        incoming = [min(held[parent], capacities[parent, name]) for parent in graph.pred[name]]
        held[name] = min(sum(incoming), total) if incoming else supply
    if max(held.values()) > 200:
        raise InputError(
            f"a node can hold {max(held.values()):,} units, and the limit is 200: use a larger unit"
        )
    return max(held.values())


@lru_cache(maxsize=1024)
def _ways(limits: tuple[int, ...], most: int) -> int:
    """Count the `_splits` without listing them."""
    by_total = np.ones(1, int)
    for limit in limits:
        by_total = np.convolve(by_total, np.ones(limit + 1, int))[: most + 1]
        if by_total.sum() > MAX_SPLITS:
            raise InputError(f"{most} units split over {len(limits)} edges in more than {MAX_SPLITS:,} ways")
    return int(by_total.sum())


@lru_cache(maxsize=1024)
def _splits(limits: tuple[int, ...], most: int) -> list[Split]:
    splits: list[Split] = [()]
    for limit in limits:
        splits = [(*split, amount) for split in splits for amount in range(min(limit, most - sum(split)) + 1)]
    return splits


@lru_cache(maxsize=1024)
def _signal(
    contexts: str, limits: tuple[int, ...], position: int, most: int
) -> tuple[dict[str, object], np.ndarray]:
    """Return an edge's attributes, and the flow that each of its signals stands for."""
    splits = _splits(limits, most)
    if contexts == "edge":
        signal = np.tile([split[position] for split in splits], (most + 1, 1))
        return {"signal": signal, "signals": limits[position] + 1}, np.arange(limits[position] + 1)

    # With this edge's amount first, siblings can share a table.
    def own_first(values: tuple[int, ...]) -> tuple[int, ...]:
        return values[position], *values[:position], *values[position + 1 :]

    reordered = _splits(own_first(limits), most)
    numbers = {split: number for number, split in enumerate(reordered)}
    signal = np.add.outer(np.arange(most + 1) * len(splits), [numbers[own_first(split)] for split in splits])
    kind = "cap " + " ".join(map(str, own_first(limits)))
    return {"signal": signal, "signals": signal.size, "kind": kind}, np.tile(
        [s[0] for s in reordered], most + 1
    )


def _simulator(
    structure: Structure, supply: int, failures: Mapping[Edge, float], amounts: Mapping[Edge, np.ndarray]
) -> FlowSimulator:
    shape = len(structure.nodes), max(1, *map(len, structure.parents.values()))
    failure, parent, base = np.ones(shape), np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    # Padding reads the first node's cell, so the table opens with zeros for it.
    tables = [np.zeros(structure.wiring.nodes[0].legal.size, np.int32)]
    start = len(tables[0])
    for at, (name, parents) in enumerate(structure.parents.items()):
        for slot, source in enumerate(parents):
            failure[at, slot], parent[at, slot], base[at, slot] = (
                failures[source, name],
                structure.wiring.index[source],
                start,
            )
            tables.append(
                np.tile(amounts[source, name], len(structure.nodes[source].states)).astype(np.int32)
            )
            start += len(tables[-1])
    supplies = np.array([0 if parents else supply for parents in structure.parents.values()], np.int32)
    return FlowSimulator(supplies, failure, parent, base, np.concatenate(tables))
