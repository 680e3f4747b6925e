"""Labels keep their meaning in logs, files and ArviZ."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.model.labels import Names, text

PRIORS = bd.Priors(bd.priors.Dirichlet(), bd.priors.NormalInverseGamma())


def apart(**nodes):
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes.items())
    return bd.Structure(graph, share="none", reward_range=(0, 1))


@pytest.mark.parametrize("declared", [[0.1, 1 / 3, 1e-7], np.float32([0.1, 1 / 3, 1e-7])])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_label_matches_in_either_precision(declared, dtype):
    structure = apart(n={"states": 1, "actions": declared})
    doses = np.array([1e-7, 0.1, 1 / 3], dtype)
    log = pd.DataFrame({"episode": [0, 1, 2], "node": "n", "state": 0, "action": doses, "reward": 0.5})
    assert bd.fit(structure, log, PRIORS).episodes.actions.ravel().tolist() == [2, 0, 1]
    assert structure.nodes["n"].action_index(0, doses[1]) == 0


def test_numbers_that_float32_cannot_tell_apart_are_not_guessed():
    names = Names([0.1, 0.100000001, 16777216])
    assert [names.find(text) for text in ("0.100000001", "0.1000000015", "16777217")] == [1, None, None]


def test_true_is_not_one():
    structure = apart(a={"states": [0, 1], "actions": 1}, b={"states": [False, True], "actions": 1})
    drawn = bd.Posterior(structure, PRIORS).to_arviz(2).posterior
    labels = [drawn[drawn[f"initial_{node}"].dims[-1]].values.tolist() for node in "ab"]
    assert labels == [[0, 1], ["False", "True"]]

    factored = bd.FactoredStructure(
        {"on": [False, True]}, {"a": 2}, {"on": ["a"]}, {"r": ["on"]}, share="spaces", reward_range=(0, 1)
    )
    again = bd.FactoredStructure.from_json(json.loads(json.dumps(factored.to_json())))
    assert list(map(text, again.states["on"])) == ["False", "True"]


TEXTS = st.text(" \t\n\N{NO-BREAK SPACE}a1.'#", min_size=1, max_size=4)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(TEXTS, min_size=3, max_size=3, unique=True), st.sampled_from(["p.yaml", "p.json"]))
def test_labels_survive_saving_with_their_spaces(tmp_path_factory, labels, name):
    path, (first, second, third) = tmp_path_factory.getbasetemp() / name, labels
    graph = nx.path_graph(labels, nx.DiGraph)
    graph.add_nodes_from(labels, states=labels, actions=[first], terminal={third: 1})
    scopes = {first: [first, second]}, {third: [first]}
    for structure in (
        bd.Structure(graph, share="none", reward_range=(0, 1)),
        bd.FactoredStructure({first: labels}, {second: 2}, *scopes, share="none", reward_range=(0, 1)),
    ):
        bd.problems.save(structure, path)
        assert bd.problems.load(path).structure == structure


@pytest.mark.parametrize("name", ["chain", "draw", "state", "action"])
def test_a_class_may_be_named_like_a_dimension(name):
    structure = apart(**{node: {"states": 1, "actions": 2, "reward_class": name} for node in "mn"})
    tree = bd.Posterior(structure, PRIORS).to_arviz(5, groups=["posterior_predictive"])
    assert tree.posterior[f"table_{name}"].dims == ("chain", "draw", "state", "action")
