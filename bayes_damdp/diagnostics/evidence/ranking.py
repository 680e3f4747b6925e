"""Candidate structures, ranked by the evidence of one log."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_damdp.data import read_log
from bayes_damdp.diagnostics.draws import graph_of
from bayes_damdp.diagnostics.evidence.factors import columns, episodes_of, observed_by
from bayes_damdp.diagnostics.evidence.order import log_factor_apart
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Structure, observe
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Known, Priors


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
        Priors with closed-form evidence: for all the candidates, or by name. By default, each node keeps
        the prior that it has in the posterior or, with a log, gets the default.

    Returns
    -------
    pandas.DataFrame
        By name, best first: the ``log_evidence``; how much of it is ``unconfirmed``; the ``difference`` of
        the rest from the best; the ``probability`` if one of the candidates is right and all were equally
        likely; and the number of ``classes``. A candidate with more reward classes than another gains no more
        by them than the order of the rewards bears out (see `sharing`), unless priors are given by name.
        ``episodes`` counts those used: one with a gap that the candidates read differently is left out.
    """
    check_candidates(candidates)
    if isinstance(priors, Mapping) and (missing := candidates.keys() - priors.keys()):
        raise InputError(f"priors has no entry for the candidate {min(missing)!r}")
    if isinstance(log, Posterior):
        graph_of(log)
    source = log.declared if isinstance(log, Posterior) else next(iter(candidates.values()))
    episodes = episodes_of(log) if isinstance(log, Posterior) else read_log(source, log)
    orders = {name: _node_order(source, structure, name) for name, structure in candidates.items()}
    # A gap in the log drops different transitions under different edges, and so would favour dense graphs.
    used = [
        observe(candidates[name], _columns(episodes, order)).cell[:, len(order) + np.argsort(order)] >= 0
        for name, order in orders.items()
    ]
    complete = np.all([(mask == used[0]).all(1) for mask in used], 0)
    if not complete.any():
        raise InputError("every episode has a gap that the candidates read differently, so none can be used")
    empty = {}
    for name, structure in candidates.items():
        given = priors[name] if isinstance(priors, Mapping) else priors
        if given is None and isinstance(log, Posterior):
            given = _carried_over(log, structure, name)
        empty[name] = Posterior(structure, given)
    _check_comparable(empty, source, episodes)
    seen = {name: _columns(episodes, order, complete) for name, order in orders.items()}
    fitted = {name: empty[name].observe(seen[name]) for name in candidates}
    evidence = np.array([one.log_evidence().sum() for one in fitted.values()])
    by_rewards = 0 if isinstance(priors, Mapping) else _unconfirmed(fitted)
    found = {
        "log_evidence": evidence,
        "unconfirmed": by_rewards,
        "difference": evidence - by_rewards - (evidence - by_rewards).max(),
        "probability": softmax(evidence - by_rewards),
        "classes": [len(structure.classes) for structure in candidates.values()],
        "episodes": int(complete.sum()),
    }
    table = pd.DataFrame(found, pd.Index(list(candidates), name="structure"))
    return table.sort_values("difference", ascending=False, kind="stable")


def check_candidates(candidates: Mapping[str, Structure]) -> None:
    structures = candidates.values() if isinstance(candidates, Mapping) else []
    if not structures or not all(isinstance(structure, Structure) for structure in structures):
        raise InputError('candidates must map names to structures, as in {"shared": structure}')


def _carried_over(posterior: Posterior, candidate: Structure, name: str) -> Priors:
    """Return the priors that give each of a candidate's nodes the prior that it has in a posterior."""
    source, priors = posterior.declared, posterior.priors
    origins = {
        key: list(dict.fromkeys(getattr(source, f"{table.kind}_class")[node] for node in table.members))
        for key, table in candidate.classes.items()
    }

    def rekeyed(value: Any) -> Any:
        """Return a prior or a parameter, with what it holds by class under the candidate's keys."""
        if isinstance(value, Mapping) and value.keys() & source.classes.keys():
            return {key: value[old[0]] for key, old in origins.items() if len(old) == 1 and old[0] in value}
        return value._make(map(rekeyed, value)) if hasattr(value, "_make") else value

    by_class, moved = {}, dict[int, Any]()
    for key, olds in origins.items():
        prior, *others = (priors.of(source.classes[old]) for old in olds)
        if any(other is not prior for other in others):
            raise InputError(
                f"class {key!r} of the candidate {name!r} joins nodes that have different priors: give priors"
            )
        if id(prior) not in moved:
            moved[id(prior)] = rekeyed(prior)
        by_class[key] = moved[id(prior)]
    return Priors(by_class=by_class)


def _check_comparable(posteriors: Mapping[str, Posterior], source: Structure, episodes: Episode) -> None:
    """Refuse candidates whose evidences would not be densities of the same rewards in the same sense."""
    for node, rewards in zip(source.nodes, episodes.rewards.T, strict=True):
        tables = [
            (one.priors, one.declared.classes[one.declared.reward_class[node]]) for one in posteriors.values()
        ]
        paid = rewards[~np.isnan(rewards)]
        if len(paid) and len({isinstance(priors.of(table), Known) for priors, table in tables}) > 1:
            raise InputError(
                f"the rewards of node {node!r} are Known under only some candidates, whose evidence would "
                "leave them out: make them Known under all or none"
            )
        if len({table.reward_range for _, table in tables}) > 1 and len(np.unique(paid)) < len(paid):
            raise InputError(
                f"the candidates give node {node!r} different reward ranges. Some of its rewards are equal, "
                "and such ties are weighed at a resolution that is a share of the range: give them one range"
            )


def _unconfirmed(fitted: Mapping[str, Posterior]) -> np.ndarray:
    """Return how much of each candidate's gain over those that share more the rewards' order denies."""

    def of_rewards(name: str) -> float:
        counted = fitted[name]
        count = counted.statistics.count * (np.arange(counted.layout.size) < counted.layout.rewards)
        return counted.with_statistics(counted.statistics._replace(count=count)).log_evidence().sum()

    def split(name: str, by: str) -> float:
        """Return the order's log Bayes factor for dividing one candidate's reward classes as another does."""
        structure, keys, total = fitted[name].declared, fitted[by].declared.reward_class, 0.0
        for key, own in observed_by(structure, episodes_of(fitted[name])).items():
            if structure.classes[key].kind == "reward":
                parts = pd.Series([keys[node] for node in structure.classes[key].members])
                total += log_factor_apart([columns(own, at) for at in parts.groupby(parts).indices.values()])
        return total

    classes = {name: len(one.declared.reward_range) for name, one in fitted.items()}
    if len(set(classes.values())) == 1:
        return np.zeros(len(fitted))
    evidence, confirmed = {name: of_rewards(name) for name in fitted}, dict[str, float]()
    for name in sorted(fitted, key=classes.__getitem__):
        bounds = [
            confirmed[other] + min(evidence[name] - evidence[other], split(other, name) - split(name, other))
            for other in confirmed
            if classes[other] < classes[name]
        ]
        confirmed[name] = min(bounds, default=evidence[name])
    return np.array([evidence[name] - confirmed[name] for name in fitted])


def _node_order(source: Structure, candidate: Structure, name: str) -> np.ndarray:
    """Return where each of the candidate's nodes is among the source's."""

    def spaces(structure: Structure) -> dict[Label, tuple[str, str]]:
        return {key: node.spelling for key, node in structure.nodes.items()}

    if spaces(source) != spaces(candidate):
        raise InputError(f"the candidate {name!r} has other nodes, states or actions than the rest")
    return np.array([source.wiring.index[node] for node in candidate.nodes])


def _columns(episodes: Episode, order: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Episode:
    return Episode(*(None if part is None else part[rows][:, order] for part in episodes))
