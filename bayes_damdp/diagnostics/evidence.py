"""Whether the structure is right: Bayes factors for sharing and for edges, and a ranking of candidates.

A Bayes factor against a true hypothesis has expectation 1 under that hypothesis's prior, whatever policy
collected the data. So, by Markov's inequality, the chance that any of ``n`` of them exceeds
``n / false_alarms`` is at most ``false_alarms``. That is the bar for a finding here.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_damdp.diagnostics.draws import fraction, graph_of
from bayes_damdp.errors import InputError
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.logs import read_log
from bayes_damdp.priors import Block, Categorical, Dirichlet, Known, NumPyro, Priors, Statistics
from bayes_damdp.priors.statistics import accumulate
from bayes_damdp.structure import Episode, Layout, Observations, Structure, TableClass, observe
from bayes_damdp.structure.labels import Label

FEW_VALUES = 16
MAX_ROUNDS = 20
"""How many times a class is weighed again. Whatever is then still over the bar is named too."""


def sharing(posterior: Posterior, *, false_alarms: float = 0.05) -> pd.DataFrame:
    """Weigh, for each node of each shared class, a table of its own against the class's table.

    The node with the largest factor over the bar is named and set aside, and the others are weighed
    again, so that one odd node does not make its peers look odd. In a class of two, both are named.
    Each class is weighed under its own prior, or under the default where that is `Known`, is
    hierarchical or has no closed-form evidence. Rewards that take only a few values are weighed as
    `Categorical`.

    Parameters
    ----------
    posterior
        One that has kept its episodes, as that of `fit` has.
    false_alarms
        The most probability of naming any node when all do share their tables.

    Returns
    -------
    pandas.DataFrame
        By class and node, largest first: the natural ``log_bayes_factor`` for a table of its own, the
        node's ``observations``, and whether it is ``odd``. ``attrs["bar"]`` is the least that is named.
    """
    seen, structure = episodes_of(posterior), posterior.declared
    cells, values = observe(structure, seen)
    shared = [table for table in structure.classes.values() if len(table.members) > 1]
    bar, rows = _bar(sum(len(table.members) for table in shared), false_alarms), []
    for table in shared:
        skipped = len(structure.nodes) if table.kind == "transition" else 0
        columns = [skipped + structure.wiring.index[name] for name in table.members]
        own = Observations(cells[:, columns] - structure.layout.offsets[table.key], values[:, columns])
        factors, odd = _odd_members(*_evidence(posterior.priors, table, own), own, bar)
        for at, name in enumerate(table.members):
            rows.append((table.key, name, factors[at], int((own.cell[:, at] >= 0).sum()), odd[at]))
    types = {"log_bayes_factor": float, "observations": int, "odd": bool}
    return _ranked(rows, ["class", "node"], types, bar)


def edges(
    posterior: Posterior, add: Iterable[tuple[Label, Label]] | None = None, *, false_alarms: float = 0.05
) -> pd.DataFrame:
    """Weigh dropping each edge, and adding others, against the graph as declared.

    Both sides give the child a table of its own with the default Dirichlet prior, so that the factor is
    about dependence and not about sharing. An edge whose parent hardly varied has a factor near 0: the
    log cannot tell. A weak edge can lose to none until there are enough episodes.

    Parameters
    ----------
    posterior
        One that has kept its episodes.
    add
        The (parent, child) pairs to try. By default, all that are missing between consecutive layers.
    false_alarms
        The most probability of supporting any change when the graph is right.

    Returns
    -------
    pandas.DataFrame
        By ``change`` (add or drop), parent and child, largest first: the natural ``log_bayes_factor``
        for the change, the ``observations`` behind it, and whether it is ``supported``.
    """
    seen, structure = episodes_of(posterior), posterior.declared
    wiring = structure.wiring
    cells = np.where(
        (seen.states >= 0) & (seen.actions >= 0), seen.states * wiring.action_counts + seen.actions, -1
    )
    changes = [("drop", parent, child) for child, parents in structure.parents.items() for parent in parents]
    changes += [
        ("add", *pair) for pair in (missing_edges(structure) if add is None else _checked(structure, add))
    ]
    bar, rows = _bar(len(changes), false_alarms), []
    for change, parent, child in changes:
        node, sent = structure.nodes[child], {}
        for link in node.links:
            cell = cells[:, wiring.index[link.parent]]
            sent[link.parent] = (
                cell if link.signal is None else np.where(cell < 0, -1, link.signal.flat[cell])
            )
        if change == "add":
            sent[parent] = cells[:, wiring.index[parent]]
        columns = np.array([seen.states[:, wiring.index[child]], sent.pop(parent), *sent.values()])
        states, tried, *others = columns[:, (columns >= 0).all(0)]
        given = partial(_transition_evidence, states, len(node.states))
        factor = (given([tried, *others]) - given(others)) * (1 if change == "add" else -1) + 0.0
        rows.append((change, parent, child, factor, len(states), factor > bar))
    types = {"log_bayes_factor": float, "observations": int, "supported": bool}
    return _ranked(rows, ["change", "parent", "child"], types, bar)


def rank_structures(
    candidates: Mapping[str, Structure],
    log: pd.DataFrame | str | os.PathLike[str] | Posterior,
    priors: Priors | Mapping[str, Priors] | None = None,
) -> pd.DataFrame:
    """Rank structures over the same nodes and labels by the marginal likelihood of one log.

    Parameters
    ----------
    candidates
        The structures, by name.
    log
        A log as for `fit`, or a posterior that has kept its episodes.
    priors
        Priors with closed-form evidence: for all the candidates, or by name. By default, the defaults,
        with `Categorical` rewards if the log's take only a few values.

    Returns
    -------
    pandas.DataFrame
        By name, best first: the ``log_evidence``, its ``difference`` from the best, the ``probability``
        if one of the candidates is right and all were equally likely, and the number of ``classes``.
        ``episodes`` counts those used: one with a gap that the candidates read differently is left out.
    """
    check_candidates(candidates)
    if isinstance(priors, Mapping) and (missing := candidates.keys() - priors.keys()):
        raise InputError(f"priors has no entry for the candidate {min(missing)!r}")
    source = log.declared if isinstance(log, Posterior) else next(iter(candidates.values()))
    episodes = episodes_of(log) if isinstance(log, Posterior) else read_log(source, log)
    if priors is None:
        priors = Priors(reward=listing_values(Priors().reward, episodes.rewards))
    empty = {
        name: Posterior(structure, priors[name] if isinstance(priors, Mapping) else priors)
        for name, structure in candidates.items()
    }
    orders = {name: _node_order(source, structure, name) for name, structure in candidates.items()}
    # A gap in the log drops different transitions under different edges, and so would favour dense graphs.
    used = [
        observe(candidates[name], _columns(episodes, order)).cell[:, len(order) + np.argsort(order)] >= 0
        for name, order in orders.items()
    ]
    complete = np.all([(mask == used[0]).all(1) for mask in used], 0)
    evidence = np.array(
        [
            empty[name].observe(_columns(episodes, order, complete)).log_evidence().sum()
            for name, order in orders.items()
        ]
    )
    columns = {
        "log_evidence": evidence,
        "difference": evidence - evidence.max(),
        "probability": softmax(evidence),
        "classes": [len(structure.classes) for structure in candidates.values()],
        "episodes": int(complete.sum()),
    }
    table = pd.DataFrame(columns, pd.Index(list(candidates), name="structure"))
    return table.sort_values("log_evidence", ascending=False, kind="stable")


def check_candidates(candidates: Mapping[str, Structure]) -> None:
    structures = candidates.values() if isinstance(candidates, Mapping) else []
    if not structures or not all(isinstance(structure, Structure) for structure in structures):
        raise InputError('candidates must map names to structures, as in {"shared": structure}')


def missing_edges(structure: Structure) -> Iterator[tuple[Label, Label]]:
    """Return the pairs of nodes in consecutive layers that have no edge."""
    layers = [layer for layer in structure.layers if layer]
    return (
        (parent, child)
        for earlier, later in pairwise(layers)
        for child in later
        for parent in earlier
        if parent not in structure.parents[child]
    )


def listing_values(prior: Any, rewards: np.ndarray) -> Any:
    """Return a `Categorical` prior in place of one that lists no values, if the rewards take only a few.

    Under a Normal, a chance run of equal rewards has so high a density that it would set its node apart.
    """
    values = np.sort(pd.unique(rewards[~np.isnan(rewards)]))
    few = 0 < len(values) <= min(FEW_VALUES, rewards.size // 4)
    return Categorical(values, 1 / len(values)) if few and not hasattr(prior, "values") else prior


def episodes_of(posterior: Posterior) -> Episode:
    """Return a posterior's episodes, or say how to get one that has them."""
    graph_of(posterior)
    if posterior.episodes is None:
        raise InputError(
            "this needs the single episodes, which the posterior has not kept: "
            "use bd.fit, or bd.run(..., keep_episodes=True)"
        )
    return posterior.episodes


def _bar(tests: int, false_alarms: float) -> float:
    return float(np.log(max(tests, 1) / fraction(false_alarms, "false_alarms")))


def _ranked(rows: list, index: list[str], types: Mapping[str, type], bar: float) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=[*index, *types], dtype=object).astype(types).set_index(index)
    table.attrs["bar"] = bar
    return table.sort_values("log_bayes_factor", ascending=False, kind="stable")


def _evidence(
    priors: Priors, table: TableClass, seen: Observations
) -> tuple[Callable[[Statistics], float], Callable[[Observations], Statistics]]:
    """Return the log evidence of one class's statistics, and the function that counts them."""
    block = Block([table])
    prior: Any = priors.of(table)
    if table.kind == "reward":
        prior = listing_values(prior, seen.value[seen.cell >= 0])
    if (
        isinstance(prior, Known | NumPyro)
        or getattr(prior, "per_node", False)
        or not hasattr(prior := prior.bind(block), "log_evidence")
    ):
        prior = getattr(Priors(), table.kind).bind(block)
    values = np.asarray(getattr(prior, "values", ()), float)
    order, empty = np.argsort(values), Statistics.empty(Layout([table]), len(values))

    def count(observations: Observations) -> Statistics:
        if not table.measured:
            cells = observations.cell[observations.cell >= 0]
            return empty._replace(count=np.bincount(cells, minlength=table.size))
        statistics = accumulate(empty, observations, values[order])
        return statistics._replace(histogram=statistics.histogram[:, np.argsort(order)])

    return prior.log_evidence, count


def _odd_members(
    evidence: Callable[[Statistics], float],
    count: Callable[[Observations], Statistics],
    observations: Observations,
    bar: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's log Bayes factor for standing apart, and whether it is named."""
    cells, values = observations
    own = [count(Observations(*column)) for column in zip(cells.T, values.T, strict=True)]
    alone = np.array([evidence(part) for part in own])
    factors, odd = np.zeros(len(own)), np.zeros(len(own), bool)
    for _ in range(MAX_ROUNDS):
        rest = np.flatnonzero(~odd)
        total = count(Observations(cells[:, rest], values[:, rest]))
        factors[rest] = alone[rest] + [evidence(_without(total, own[at])) for at in rest] - evidence(total)
        if len(rest) == 2 or factors[rest].max() <= bar:
            break
        odd[rest[factors[rest].argmax()]] = True
    return factors, factors > bar


def _without(total: Statistics, part: Statistics) -> Statistics:
    """Return the statistics of the observations in ``total`` that are not in ``part``."""
    count, measured = total.count - part.count, slice(len(total.mean))
    ratio = part.count[measured] / np.maximum(count[measured], 1)
    gap = total.mean - part.mean
    squares = (total.squares - part.squares - ratio * total.count[measured] * gap**2).clip(0)
    mean, some = total.mean + ratio * gap, count[measured] > 0
    return Statistics(count, mean * some, squares * some, total.histogram - part.histogram)


def _transition_evidence(states: np.ndarray, outcomes: int, signals: list[np.ndarray]) -> float:
    """Return the log evidence of a table over the contexts that occurred; the others contribute nothing."""
    context = np.zeros(len(states), int)
    for signal in signals:
        context = pd.factorize(context * (signal.max(initial=0) + 1) + signal)[0]
    rows = np.full((context.max(initial=0) + 1, outcomes), 1 / outcomes)
    count = np.bincount(context * outcomes + states, minlength=rows.size)
    return float(
        Dirichlet([rows]).log_evidence(Statistics(count, np.zeros(0), np.zeros(0), np.zeros((0, 0))))
    )


def _checked(structure: Structure, pairs: Iterable[tuple[Label, Label]]) -> list[tuple[Label, Label]]:
    nodes = [(structure.node(parent), structure.node(child)) for parent, child in pairs]
    for parent, child in nodes:
        if parent.layer >= child.layer or parent.name in structure.parents[child.name]:
            raise InputError(
                f"cannot add the edge {parent.name!r} -> {child.name!r}: "
                "it must be new, and lead to a later layer"
            )
    return [(parent.name, child.name) for parent, child in nodes]


def _node_order(source: Structure, candidate: Structure, name: str) -> np.ndarray:
    """Return where each of the candidate's nodes is among the source's."""

    def spaces(structure: Structure) -> dict[Label, tuple[str, str]]:
        return {key: node.spelling for key, node in structure.nodes.items()}

    if spaces(source) != spaces(candidate):
        raise InputError(f"the candidate {name!r} has other nodes, states or actions than the rest")
    return np.array([source.wiring.index[node] for node in candidate.nodes])


def _columns(episodes: Episode, order: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Episode:
    return Episode(*(None if part is None else part[rows][:, order] for part in episodes))
