"""Whether a decision is safe, given what the posterior does not know."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.advice.play import Choices, Paths, player_of
from bayes_damdp.diagnostics.classes import by_class, own_statistics, per_class, per_row, variance
from bayes_damdp.diagnostics.draws import checked, draw_models, path_count
from bayes_damdp.keys import generator
from bayes_damdp.model import Network
from bayes_damdp.planning import AnyPolicy, evaluate_in
from bayes_damdp.posterior import Posterior

ASKED = 8
"""Each drawn model is asked about this many times the episodes that were played in it."""


class Decision(NamedTuple):
    """What a posterior says of one policy.

    In a factored MDP, a node is an action variable, its state is that of all the state variables, and an
    episode is the policy's horizon or else the first 200 steps.

    Attributes
    ----------
    draws
        A row per drawn model: the policy's ``value``, and its ``loss`` against that model's best policy.
    actions
        By node, state and action: the probability that the action is ``optimal`` there, how often the policy
        has ``chosen`` it, and the probability that the policy ``reaches`` the state. The best action can
        depend on other nodes' states; it is averaged over those that the policy meets or, in a state that it
        never reaches, those that random play meets.
    unobserved
        By class, the ``share`` of the policy's steps that read an uncertain row never observed.
    unobserved_steps, unobserved_episodes
        That share over all classes, and the probability that an episode has such a step.
    exact
        False if some model was planned only approximately. ``loss`` is then against the best policy found.
    nodes
        For each node that has a choice: the policy's commonest ``action``, how often that is ``chosen``, and
        the probability that whatever the policy does there is ``optimal``.
    structure
        What the decision is made on.
    """

    draws: pd.DataFrame
    actions: pd.DataFrame
    unobserved: pd.DataFrame
    unobserved_steps: float
    unobserved_episodes: float
    exact: bool
    nodes: pd.DataFrame
    structure: Network


def decision(
    posterior: Posterior,
    policy: AnyPolicy | None = None,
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
        What is known. A factored MDP's states must be few enough to list.
    policy
        The policy in question. By default, the best one in the posterior's mean model.
    draws, episodes
        How many models to draw and plan, and how many episodes to simulate of the policy in each.
    max_cells
        As for `plan`. On a graph too wide for exact planning, give a small one and ask for few draws.
    seed
        For the draws and the simulation.

    Returns
    -------
    Decision
        Tables of the policy's value and loss, and of each choice.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> log = pd.DataFrame({"state": 0, "action": [0, 1] * 30, "reward": [0, 1] * 30})
    >>> bd.diagnostics.decision(bd.fit(structure, log), draws=20).actions.loc[0, 0]["optimal"].tolist()
    [0.0, 1.0]
    """
    structure, rng = checked(posterior).structure, generator(seed)
    player, layout = player_of(structure, policy), structure.layout
    if policy is None:  # first, so that a problem too large to plan is refused as that
        policy = next(player.solve(posterior.mean().vector[None], max_cells)).policy
    vectors = draw_models(posterior, draws, rng).vectors
    episodes = path_count(player, episodes, 1, len(vectors))
    values, seeds = (
        evaluate_in(structure, vectors, policy),
        rng.integers(2**31, size=len(vectors) + 1).tolist(),
    )
    played = Paths.joined([player.follow(one, policy, episodes, seeds.pop()) for one in vectors])
    count = len(played.states)
    both = Paths.joined([played, player.follow(vectors.mean(0), None, count, seeds.pop())])
    choices, best, exact = Choices(player, both.states), [], True
    on_path, off_path, agreed = np.zeros((3, choices.size), int)
    for solution in player.solve(vectors, max_cells):
        best.append(solution.value)
        exact &= solution.exact
        # Each model is asked about situations from all the models, lest it be asked only about its own.
        asked = rng.integers(count, size=ASKED * episodes)
        rows = np.concatenate([asked, count + asked])
        own, other = np.split(player.replay(solution.policy, both.states[rows], both.actions[rows], 0), 2)
        on_path += choices.count(own, asked)
        off_path += choices.count(other, count + asked)
        agreed += choices.count(own, asked, own == played.actions[asked])
    counts = choices.table(
        on_path=on_path,
        off_path=off_path,
        agreed=agreed,
        taken=choices.count(played.actions, slice(count)),
        tried=choices.count(both.actions),
    )
    blind = (per_row(layout, own_statistics(posterior).count) == 0) & (per_row(layout, variance(vectors)) > 0)
    steps, occupancy = blind[played.entries], np.bincount(played.entries.ravel(), minlength=layout.size)
    return Decision(
        pd.DataFrame({"value": values, "loss": np.maximum(best - values, 0)}).rename_axis("draw"),
        _by_action(counts, count * player.steps),
        by_class(layout, share=per_class(layout, occupancy * blind) / per_class(layout, occupancy)),
        float(steps.mean()),
        float(steps.any(1).mean()),
        exact,
        _by_node(counts),
        structure,
    )


def doubtful_choices(safety: Decision) -> pd.DataFrame:
    """Return the policy's choices among several actions, those most often met and not optimal first."""
    actions = safety.actions
    choices = actions.groupby(level=["node", "state"], sort=False)["optimal"].transform("size")
    made = actions[(actions["chosen"] > 0) & (choices > 1)]
    doubt = made["reaches"] * (made["chosen"] - made["optimal"])
    return made.iloc[np.argsort(-doubt.to_numpy(), kind="stable")]


def _by_action(counts: pd.DataFrame, visits: int) -> pd.DataFrame:
    in_state = counts.groupby(level=["node", "state"], sort=False).transform("sum")
    shares = counts / in_state
    optimal = shares["on_path"].fillna(shares["off_path"])
    return pd.DataFrame(
        {"optimal": optimal, "chosen": shares["taken"], "reaches": in_state["taken"] / visits}
    )


def _by_node(counts: pd.DataFrame) -> pd.DataFrame:
    actions = counts.groupby(level=["node", "action"], sort=False).sum()
    nodes = actions.groupby(level="node", sort=False)
    totals = nodes.transform("sum")
    table = pd.DataFrame(
        {"chosen": actions["taken"] / totals["taken"], "optimal": totals["agreed"] / totals["on_path"]}
    )
    usual = nodes["taken"].rank(method="first", ascending=False) == 1
    return table[usual & (nodes["taken"].transform("size") > 1)].dropna().reset_index("action")
