"""Candidate edges: which of them matter to the decision, and how they sharpen in a run."""

from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from bayes_damdp.diagnostics.draws import checked
from bayes_damdp.diagnostics.regret import time_unit
from bayes_damdp.model import arrays
from bayes_damdp.model.candidates import Edge
from bayes_damdp.planning import evaluate, plan
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.parents.union import mean_given
from bayes_damdp.priors import NotConverged
from bayes_damdp.runs import posterior_of

SETTLED = 0.02
"""An edge whose probability is this close to 0 or to 1 is not uncertain."""


def uncertain_edges(posterior: Posterior, most: int = 10) -> pd.DataFrame:
    """Return the least certain candidate edges, with what it would be worth to know each.

    That is the expected value of perfect information: how much the best policy for a known answer gains over
    the one that is best today, averaged over the two answers. Policies are planned and valued in mean models.
    On a graph that shares no tables this is exact, and otherwise it is an approximation.

    Parameters
    ----------
    posterior
        One whose structure has ``candidates``.
    most
        How many edges to examine, from those nearest to even odds. Each takes two plans.

    Returns
    -------
    pandas.DataFrame
        By parent and child, the most valuable first: the ``probability``, and the ``value_of_knowing`` in
        reward an episode or a step. Edges that are 98% settled are left out. ``attrs["value"]`` is that of
        today's best policy.

    Examples
    --------
    >>> graph = nx.DiGraph()
    >>> graph.add_nodes_from([("a", {"layer": 0}), ("b", {"layer": 1})], states=2, actions=2)
    >>> unsure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="previous")
    >>> bd.diagnostics.uncertain_edges(bd.Posterior(unsure)).round(2).to_dict("records")
    [{'probability': 0.33, 'value_of_knowing': 0.0}]
    """
    chances, structure = checked(posterior).edge_probabilities(), posterior.structure
    doubt = np.minimum(chances, 1 - chances).where([u in structure.scope(v) for u, v in chances.index], 0)
    chosen = np.argsort(-doubt.to_numpy(), kind="stable")[: arrays.whole(most, "most", 1)]
    table, today = chances.iloc[chosen][doubt.iloc[chosen] > SETTLED].to_frame(), plan(posterior.mean())

    def gain(edge: Edge, present: bool) -> float:
        model = structure.model(mean_given(posterior.whole, edge, present))
        return max(evaluate(model, plan(model).policy) - evaluate(model, today.policy), 0)

    worth = [p * gain(edge, True) + (1 - p) * gain(edge, False) for edge, p in table["probability"].items()]
    table = table.assign(value_of_knowing=np.array(worth, float))
    table.attrs = {"value": today.value}
    return table.sort_values("value_of_knowing", ascending=False, kind="stable")


def edge_history(result: xr.DataTree, agent: str, seed: int = 0) -> pd.DataFrame:
    """Return the probability of each candidate edge in the course of one trial.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    agent, seed
        Whose posterior. The agent's structure must have had ``candidates``.

    Returns
    -------
    pandas.DataFrame
        A row for each (parent, child), and a column for each episode or step after which the posterior was
        kept. A time at which the Gibbs chains disagree is left out.

    Examples
    --------
    >>> river = bd.problems.river_swim(2, horizon=3)
    >>> graph = river.structure.to_graph()
    >>> unsure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="earlier")
    >>> agent = bd.PSGRL(bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1)), unsure)
    >>> result = bd.run(river, {"unsure": agent}, episodes=3, seeds=1)
    >>> bd.diagnostics.edge_history(result, "unsure")[0].round(2).to_dict()
    {(0, 2): 0.33}
    """
    unit, found = time_unit(result), {}
    for time in np.asarray(result["concentration"][f"recorded_{unit}"]).tolist():
        with suppress(NotConverged):
            found[time] = posterior_of(result, agent, seed, time).edge_probabilities()
    return pd.DataFrame(found).rename_axis(columns=unit)
