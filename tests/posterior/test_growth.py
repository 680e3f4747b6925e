"""A posterior carried to a structure with more labels is the one that the same log gives there."""

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayes_damdp as bd
from bayes_damdp.priors import Dirichlet, Drifting, Hierarchical, NormalInverseGamma, Regression

STATES, FEW, MORE = ["low", "high"], ["rest", "pump"], ["flush", "pump", "rest"]


def graph(actions):
    chain = nx.path_graph(3, nx.DiGraph)
    chain.add_nodes_from(chain, states=STATES, actions=actions)
    return bd.Structure(chain, share="spaces", reward_range=(0, 1))


def factored(actions):
    scope = ["state", "action"]
    return bd.FactoredStructure(
        {"state": STATES},
        {"action": actions},
        {"state": scope},
        {"reward": scope},
        share="none",
        reward_range=(0, 1),
    )


def log_for(kind):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"state": rng.choice(STATES, 60), "action": rng.choice(FEW, 60), "reward": rng.random(60)}
    )
    return log.assign(episode=np.arange(60) // 3, node=np.arange(60) % 3) if kind is graph else log


PRIORS = {
    "default": bd.Priors(),
    "per node": bd.Priors(Dirichlet(), Hierarchical()),
    "regression": bd.Priors(Dirichlet(), Regression(lambda at: [1, "pump" in at.values()])),
    "drifting": bd.Priors(Dirichlet(), Drifting()),
}


@pytest.mark.parametrize("kind", [graph, factored])
@pytest.mark.parametrize("name", PRIORS)
def test_a_new_action_keeps_what_was_learned(kind, name):
    log, priors = log_for(kind), PRIORS[name]
    before, refitted = (bd.fit(kind(actions), log, priors) for actions in (FEW, MORE))
    for carried in before.on(kind(MORE)), before.keeping(None).on(kind(MORE)):
        np.testing.assert_array_equal(carried.statistics.count, refitted.statistics.count)
        np.testing.assert_allclose(carried.mean().vector, refitted.mean().vector, atol=1e-9)
    jax.tree.map(np.testing.assert_array_equal, before.on(kind(MORE)).episodes, refitted.episodes)


def test_a_prior_for_one_class_follows_it():
    priors = bd.Priors(by_class={"R@1": NormalInverseGamma(loc=0.9)})
    carried = bd.fit(graph(FEW), log_for(graph), priors).on(graph(MORE))
    assert carried.table(1, "reward").query("count == 0")["mean"].tolist() == [0.9, 0.9]


def test_fewer_labels_are_refused():
    with pytest.raises(bd.InputError, match="other axes or labels"):
        bd.fit(factored(MORE), log_for(factored)).on(factored(FEW))
