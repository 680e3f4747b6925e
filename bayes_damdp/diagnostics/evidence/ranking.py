"""Candidate structures, ranked by the evidence of one log."""

from collections.abc import Mapping

import jax
import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_damdp.data import LogSource, parse_log
from bayes_damdp.diagnostics.draws import episodes_of
from bayes_damdp.diagnostics.evidence.factors import columns, exchangeable, observed_by
from bayes_damdp.diagnostics.evidence.order import log_factor_apart
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Network, Rows, Steps
from bayes_damdp.model.labels import Label, text
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Declaration, Known, Priors


def rank_structures(
    candidates: Mapping[str, Network],
    log: LogSource | Posterior,
    priors: Priors | Mapping[str, Priors] | None = None,
) -> pd.DataFrame:
    """Rank structures over the same nodes or variables by the marginal likelihood of one log.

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

    Examples
    --------
    >>> shared = bd.problems.river_swim(2, horizon=3).structure
    >>> candidates = {"shared": shared, "apart": shared.unshare(shared.classes)}
    >>> log = pd.DataFrame({"episode": 0, "node": [0, 1, 2], "state": 0, "action": 0, "reward": 0.0})
    >>> bd.diagnostics.rank_structures(candidates, log)["classes"].to_dict()
    {'shared': 3, 'apart': 6}
    """
    check_candidates(candidates)
    if isinstance(priors, Mapping) and (missing := candidates.keys() - priors.keys()):
        raise InputError(f"priors has no entry for the candidate {min(missing)!r}")
    source = log.declared if isinstance(log, Posterior) else next(iter(candidates.values()))
    episodes = episodes_of(log) if isinstance(log, Posterior) else _read(source, log)
    seen = {name: _recorded_on(one, name, source, episodes) for name, one in candidates.items()}
    empty = {}
    for name, structure in candidates.items():
        given = priors[name] if isinstance(priors, Mapping) else priors
        if given is None and isinstance(log, Posterior):
            given = _carried_over(log, structure, name)
        empty[name] = Posterior(structure, given)
    _check_comparable(empty, source, episodes)
    # A gap in the log drops different transitions under different edges, and so would favour dense graphs.
    used = [_transitions_known(empty[name].structure, seen[name]) for name in candidates]
    if not (complete := np.all([(mask == used[0]).all(1) for mask in used], 0)).any():
        raise InputError("every episode has a gap that the candidates read differently, so none can be used")
    fitted = {
        name: empty[name].observe(jax.tree.map(lambda rows: rows[complete], seen[name])) for name in empty
    }
    evidence = np.array([one.log_evidence().sum() for one in fitted.values()])
    by_rewards = 0 if isinstance(priors, Mapping) else _unconfirmed(fitted, evidence)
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


def check_candidates(candidates: Mapping[str, Network]) -> None:
    structures = candidates.values() if isinstance(candidates, Mapping) else []
    if not structures or not all(isinstance(structure, Network) for structure in structures):
        raise InputError('candidates must map names to structures, as in {"shared": structure}')


def _carried_over(posterior: Posterior, candidate: Network, name: str) -> Priors:
    """Return the priors that give each of a candidate's nodes the prior that it has in a posterior."""
    source, priors = posterior.declared, posterior.priors
    origins = {
        key: {source.conditional(member, table.kind).signature for member in table.members}
        for key, table in candidate.layout.classes.items()
    }

    def by_candidate(value: object) -> object:
        """Return a prior's parameter with what it holds by class under the candidate's signatures."""
        if not isinstance(value, Mapping):
            return value
        held = {table.signature: one for key, one in value.items() for table in source.layout.matches(key)}
        return {
            key: held[min(old)] for key, old in origins.items() if len(old) == 1 and min(old) in held
        } or value

    by_class, moved = dict[Label, Declaration](), dict[int, Declaration]()
    for key, olds in origins.items():
        prior, *others = (priors.of(source.layout[old]) for old in olds)
        if any(other is not prior for other in others):
            raise InputError(
                f"class {candidate.layout[key].name!r} of the candidate {name!r} joins nodes that have "
                "different priors: give priors"
            )
        if id(prior) not in moved:
            moved[id(prior)] = jax.tree.map(by_candidate, prior, is_leaf=lambda one: isinstance(one, Mapping))
        by_class[key] = moved[id(prior)]
    return Priors(by_class=by_class)


def _check_comparable(
    posteriors: Mapping[str, Posterior], source: Network, episodes: Episode | Steps
) -> None:
    """Refuse candidates whose evidences would not be densities of the same rewards in the same sense."""
    for node, rewards in zip(source.reward_class, episodes.rewards.T, strict=True):
        tables = [(one.priors, one.declared.find(node, "reward")) for one in posteriors.values()]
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


def _unconfirmed(fitted: Mapping[str, Posterior], totals: np.ndarray) -> np.ndarray:
    """Return how much of each candidate's gain over those that share more the rewards' order denies."""

    def of_states(name: str) -> float:
        episodes = episodes_of(fitted[name])
        unpaid = fitted[name].prior().observe(episodes._replace(rewards=episodes.rewards * np.nan))
        return unpaid.log_evidence().sum()

    def split(name: str, by: str) -> float:
        """Return the order's log Bayes factor for dividing one candidate's reward classes as another does."""
        structure, keys, total = fitted[name].declared, fitted[by].declared.reward_class, 0.0
        for key, seen in observed_by(structure, episodes_of(fitted[name])).items():
            if structure.classes[key].kind == "reward":
                own = exchangeable(structure.classes[key], seen)
                parts = pd.Series([keys[node] for node in structure.classes[key].members])
                total += log_factor_apart([columns(own, at) for at in parts.groupby(parts).indices.values()])
        return total

    classes = {name: len(one.declared.reward_range) for name, one in fitted.items()}
    if len(set(classes.values())) == 1:
        return np.zeros(len(fitted))
    evidence = {name: total - of_states(name) for name, total in zip(fitted, totals, strict=True)}
    confirmed = dict[str, float]()
    for name in sorted(fitted, key=classes.__getitem__):
        bounds = [
            confirmed[other] + min(evidence[name] - evidence[other], split(other, name) - split(name, other))
            for other in confirmed
            if classes[other] < classes[name]
        ]
        confirmed[name] = min(bounds, default=evidence[name])
    return np.array([evidence[name] - confirmed[name] for name in fitted])


def _recorded_on(
    candidate: Network, name: str, source: Network, episodes: Episode | Steps
) -> Episode | Steps:
    """Return the source's episodes or steps with the candidate's order of columns."""

    def places(structure: Network) -> list[dict[tuple[str, str], int]]:
        rewards = [one.child for one in structure.conditionals if one.kind == "reward"]
        groups = structure.state_variables, structure.action_variables, rewards
        return [{(text(one.name), text(one.labels)): one.column for one in group} for group in groups]

    new, old = places(candidate), places(source)
    if new == old and candidate.unit == source.unit:
        return episodes
    if list(map(set, new)) != list(map(set, old)) or candidate.unit != source.unit or candidate.real:
        raise InputError(f"the candidate {name!r} has other nodes, states or actions than the rest")
    states, actions, rewards = ([before[key] for key in now] for now, before in zip(new, old, strict=True))
    orders = zip(episodes, (states, actions, rewards, states, states), strict=False)
    return type(episodes)(*(part[:, order] for part, order in orders if part is not None))


def _read(structure: Network, log: LogSource) -> Episode | Steps:
    rows = parse_log(structure, log).rows
    return rows.dense() if isinstance(rows, Rows) else rows


def _transitions_known(structure: Network, episodes: Episode | Steps) -> np.ndarray:
    """Return which transitions each episode or step shows, by the children's names."""
    order = np.argsort([text(variable.name) for variable in structure.state_variables])
    return structure.observe(episodes).cell[:, len(structure.reward_class) + order] >= 0
