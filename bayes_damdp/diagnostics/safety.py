"""Whether a decision is safe, given what the posterior does not know."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.attribution import MAX_VISITS
from bayes_damdp.diagnostics.classes import by_class, own_statistics, variance
from bayes_damdp.diagnostics.draws import checked, draw_models, graph_of
from bayes_damdp.diagnostics.paths import at_random, following, met, per_class, per_context, simulate, visits
from bayes_damdp.errors import InputError
from bayes_damdp.model import DAMDP, Episode, FactoredMDP, FactoredStructure, Structure, arrays
from bayes_damdp.planning import Policy, evaluate, plan
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import generator


class Decision(NamedTuple):
    """What a posterior says of one policy.

    Attributes
    ----------
    draws
        A row per drawn model: the policy's ``value``, and its ``loss`` against that model's best policy.
    actions
        A row per node, non-terminal state and legal action: the probability that it is ``optimal`` there,
        how often the policy has ``chosen`` it, and the probability that the policy ``reaches`` the
        state. The best action can depend on other nodes' states; it is averaged over those that the
        policy meets or, in a state that it never reaches, those that random play meets.
    unobserved
        By class, the ``share`` of the policy's steps that read an uncertain context never observed.
    unobserved_steps, unobserved_episodes
        That share over all classes, and the probability that an episode has such a step.
    exact
        False if some model was planned only approximately. ``loss`` is then against the best policy found.
    """

    draws: pd.DataFrame
    actions: pd.DataFrame
    unobserved: pd.DataFrame
    unobserved_steps: float
    unobserved_episodes: float
    exact: bool


def decision(
    posterior: Posterior,
    policy: Policy | None = None,
    *,
    draws: int = 200,
    episodes: int = 8,
    max_cells: int | None = None,
    seed: int = 0,
) -> Decision:
    """Return how likely each action is to be optimal, what a policy may lose, and where it runs blind.

    Parameters
    ----------
    posterior
        What is known.
    policy
        The policy in question. By default, the best one in the posterior's mean model.
    draws, episodes
        How many models to draw and plan, and how many episodes to simulate of the policy in each.
    max_cells
        As for `plan`. On a graph too wide for exact planning, give a small one and ask for few draws.
    """
    structure, rng = graph_of(posterior), generator(seed)
    vectors = draw_models(posterior, draws, rng).vectors
    policy = plan(posterior.mean(), max_cells=max_cells).policy if policy is None else policy
    values = np.array([evaluate(DAMDP.from_vector(structure, vector), policy) for vector in vectors])
    shape = (
        arrays.whole(episodes, "episodes", 1, max(MAX_VISITS // len(vectors) // len(structure.nodes), 1)),
        len(structure.nodes),
    )
    runs = [simulate(structure, vector, following(policy, rng), rng.random(shape)) for vector in vectors]
    played = Episode(*map(np.concatenate, zip(*(run[:3] for run in runs), strict=True)))
    explored = simulate(
        structure, vectors.mean(0), at_random(structure, rng), rng.random(played.states.shape)
    )
    best, exact, wanted = np.zeros(len(vectors)), True, []
    for draw, vector in enumerate(vectors):
        solution = plan(DAMDP.from_vector(structure, vector), max_cells=max_cells)
        best[draw], exact = solution.value, exact and solution.exact
        # Each model is asked about situations from all the models, lest it be asked only about its own.
        asked = rng.integers(len(played.states), size=8 * shape[0])
        wanted.append(
            [_tally(structure, _replay(solution.policy, seen, asked)) for seen in (played, explored)]
        )
    blind = (per_context(structure, own_statistics(posterior).count) == 0) & (
        per_context(structure, variance(vectors)) > 0
    )
    cells = met(structure, played)
    steps, occupancy = blind[cells], visits(structure, cells)
    on_path, off_path = np.sum(wanted, 0)
    return Decision(
        _at_risk(values, best),
        _action_table(structure, on_path, off_path, _tally(structure, played) / len(played.states)),
        by_class(structure, share=per_class(structure, occupancy * blind) / per_class(structure, occupancy)),
        float(steps.mean()),
        float(steps.any(1).mean()),
        exact,
    )


def factored_decision(
    posterior: Posterior, policy: FactoredPolicy | None = None, *, draws: int = 200, seed: int = 0
) -> pd.DataFrame:
    """Return a policy's ``value`` in each model drawn of a factored MDP, and its ``loss`` against the best.

    Each model is planned exactly, so its states must be few enough to list. The policy is by default the
    best one in the posterior's mean model.
    """
    structure = checked(posterior).structure
    if not isinstance(structure, FactoredStructure):
        raise InputError("this check is for a factored MDP: on a graph, call decision")
    chosen: Any = plan(posterior.mean(), method="exact").policy if policy is None else policy
    vectors = draw_models(posterior, draws, generator(seed)).vectors
    models = [FactoredMDP.from_vector(structure, vector) for vector in vectors]
    values = np.array([evaluate(model, chosen) for model in models])
    best = np.array([plan(model, horizon=chosen.horizon, method="exact").value for model in models])
    return _at_risk(values, best)


def doubtful_choices(safety: Decision) -> pd.DataFrame:
    """Return the policy's choices among several actions, those most often met and not optimal first."""
    actions = safety.actions
    choices = actions.groupby(level=["node", "state"], sort=False)["optimal"].transform("size")
    made = actions[(actions["chosen"] > 0) & (choices > 1)]
    doubt = made["reaches"] * (made["chosen"] - made["optimal"])
    return made.iloc[np.argsort(-doubt.to_numpy(), kind="stable")]


def _at_risk(values: np.ndarray, best: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"value": values, "loss": np.maximum(best - values, 0)}).rename_axis("draw")


def _replay(policy: Policy, seen: Episode, rows: np.ndarray) -> Episode:
    """Return some episodes with each action replaced by the one that ``policy`` takes at that point."""
    wiring, states = policy.rules.structure.wiring, seen.states[rows]
    cells, actions = states * wiring.action_counts, []
    for layer, at in enumerate(wiring.layers):
        if at:
            actions.append(following(policy)(layer, cells))
            cells[:, at] += seen.actions[np.ix_(rows, at)]
    return Episode(states, np.hstack(actions), None)


def _tally(structure: Structure, episodes: Episode) -> np.ndarray:
    """Count each node's (state, action) pairs, node after node."""
    wiring = structure.wiring
    edges = np.cumsum([0, *(wiring.state_counts * wiring.action_counts)])
    cells = edges[:-1] + episodes.states * wiring.action_counts + episodes.actions
    return np.bincount(cells.ravel(), minlength=edges[-1])


def _action_table(
    structure: Structure, on_path: np.ndarray, off_path: np.ndarray, taken: np.ndarray
) -> pd.DataFrame:
    nodes = structure.nodes.values()
    widths = np.repeat(structure.wiring.action_counts, structure.wiring.state_counts)

    def in_state(counts: np.ndarray) -> np.ndarray:
        return np.repeat(np.add.reduceat(counts, widths.cumsum() - widths), widths)

    wanted = np.where(in_state(on_path) > 0, on_path, off_path)
    with np.errstate(invalid="ignore"):
        columns = {"optimal": wanted / in_state(wanted), "chosen": taken / in_state(taken)}
    labels = [
        (node.name, state, action) for node in nodes for state in node.states for action in node.actions
    ]
    index = pd.MultiIndex.from_frame(pd.DataFrame(labels, columns=["node", "state", "action"], dtype=object))
    table = pd.DataFrame(columns | {"reaches": in_state(taken)}, index)
    return table[np.concatenate([(node.legal & ~node.stops[:, None]).ravel() for node in nodes])]
