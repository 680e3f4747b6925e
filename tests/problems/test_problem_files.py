import copy
import json

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.files.documents import read_document
from bayes_damdp.priors import Categorical, Dirichlet, Known
from bayes_damdp.problems import load, save

PUMPS = """share: spaces
reward_range: [-1, 2]
nodes:
  - {names: [NA, 007], states: [no, on], actions: [1.10, 1.1], legal: [[1, 0], [1, 1]]}
  - {name: tank, states: 2, actions: [sell], bins: [0.5], transition_class: fill}
edges:
  - {from: [NA, 007], to: tank, signal: [[0, 0], [0, 1]], signals: 2}
tables:
  initial: {NA: [0.5, 0.5], 007: [0, 1]}
  transitions:
    fill: [[[1, 0], [0.2, 0.8]], [[0.2, 0.8], [0, 1]]]
  rewards:
    NA: [[0, 0], [0, -0.1]]
    tank: {type: Poisson, rate: [[0.1], [2]]}
priors:
  transition: {type: Dirichlet, concentration: 1e-1}
  by_class:
    initial@007: {type: Known, table: [0, 1]}
"""
EDGES = "from,to,capacity,failure\n1,2,2,0.1\n1,3,1,0.5\n2,4,1,0\n3,4,2,0.25\n"


def loaded(folder, text, name="p.yaml"):
    (folder / name).write_text(text)
    return load(folder / name)


def network():
    graph = nx.DiGraph()
    for line in EDGES.splitlines()[1:]:
        source, target, capacity, failure = map(json.loads, line.split(","))
        graph.add_edge(source, target, capacity=capacity, failure=failure)
    return graph


def test_a_file_means_what_it_says(tmp_path):
    file = loaded(tmp_path, PUMPS)
    node = file.structure.nodes["007"]
    assert (node.states, node.actions, file.title) == (("no", "on"), ("1.10", 1.1), "p")
    assert file.priors.transition == Dirichlet(0.1)
    assert bd.plan(file.problem).value == pytest.approx(0.5 * (2 - 0.2) + 0.5 * (0.8 * 2 + 0.02 - 0.1))


def awkward():
    graph = nx.DiGraph([((0, 1), "no"), ("1e3", "no")])
    graph.add_nodes_from(graph, states=["007", 7], actions=[(0, 1), "null", -0.5])
    graph.nodes["no"]["layer"] = 3
    graph.edges["1e3", "no"]["slot"] = 0
    structure = bd.Structure(graph, share="none", reward_range=(0, 1))
    model = bd.problems.from_prior(structure, bd.Priors(reward=Categorical([0, 1])), 0)
    coin = dist.Bernoulli(np.full((2, 3), 0.25))
    return bd.DAMDP.from_vector(structure, model.vector, model.distributions | {"reward_no": coin})


def ending():
    graph = nx.path_graph(3, nx.DiGraph)
    graph.add_nodes_from(graph, states=[1, "no"], actions=2, terminal={"no": -4})
    graph.edges[0, 1].update(signal=np.eye(2), signals=2)
    priors = bd.Priors(Dirichlet(), bd.priors.Normal(0.5))
    return bd.problems.from_prior(bd.Structure(graph, share="spaces", reward_range=(0, 1)), priors, 0)


@pytest.mark.parametrize("name", ["p.yaml", "p.json"])
@pytest.mark.parametrize(
    "make",
    [
        awkward,
        bd.problems.river_swim,
        ending,
        lambda: bd.problems.leaky_flow(nx.DiGraph([(1, 3), (2, 3)])),
        lambda: bd.problems.named("diamond9", contexts="paper"),
        lambda: bd.problems.named("diamond9").model,
        lambda: bd.problems.leaky_flow(network(), supply=3),
    ],
)
def test_the_objects_come_back(make, name, tmp_path):
    problem = make()
    root = problem.structure.transition_class[problem.structure.layers[0][0]]
    known = Known(problem.model.transitions[root].tolist())
    priors = bd.Priors(Dirichlet(0.5), Categorical([0, 1, 2]), {root: known})
    save(problem, tmp_path / name, priors)
    file = load(tmp_path / name)
    assert (file.structure, type(file.problem)) == (problem.structure, type(problem))
    assert vars(file.priors) == vars(priors.keyed(problem.structure))
    np.testing.assert_allclose(file.problem.model.vector, problem.model.vector, rtol=1e-6)
    assert file.problem.model.distributions.keys() == problem.model.distributions.keys()


def test_priors_given_as_functions_or_models_are_written_as_numbers(tmp_path):
    model = bd.problems.river_swim(3, 3)
    priors = bd.Priors(bd.priors.Centred(model, 5), bd.priors.Regression(lambda labels: [1, labels["state"]]))
    save(model, tmp_path / "p.yaml", priors)
    before, after = (bd.Posterior(model.structure, one) for one in (priors, load(tmp_path / "p.yaml").priors))
    np.testing.assert_allclose(after.mean().vector, before.mean().vector)
    np.testing.assert_allclose(after.whole.variance(), before.whole.variance())


def test_a_class_is_found_by_its_name_or_its_signature_and_saved_by_name(tmp_path):
    file = loaded(tmp_path, PUMPS)
    table = file.structure.find("NA", "reward")
    for key in table.name, table.signature:
        named = loaded(tmp_path, PUMPS.replace("    NA: [[", f"    '{key}': [["))
        np.testing.assert_array_equal(named.problem.vector, file.problem.vector)
    save(file.problem, tmp_path / "p.yaml")
    assert f"  {table.name}: [[0.0, 0.0], [0.0, -0.1]]\n" in (tmp_path / "p.yaml").read_text()


def test_repeated_nodes_are_stated_once(tmp_path):
    save(bd.problems.river_swim().structure, tmp_path / "p.yaml")
    assert len(read_document(tmp_path / "p.yaml").value["nodes"]) == 2
    assert load(tmp_path / "p.yaml").problem is None


def test_a_network_in_each_form(tmp_path):
    expected = bd.problems.leaky_flow(network())
    nx.write_graphml(network(), tmp_path / "p.graphml")
    for file in (
        load(tmp_path / "p.graphml"),
        loaded(tmp_path, EDGES.upper().replace(",", ";").replace(".", ",").replace(";4;", ";4,0;"), "e.csv"),
        loaded(tmp_path, "flow: {network: e.csv, supply: 2}"),
    ):
        assert file.structure == expected.structure
        np.testing.assert_array_equal(file.problem.model.vector, expected.model.vector)


def test_several_sources_must_be_declared(tmp_path):
    with pytest.raises(bd.InputError, match="nodes 'well', 'sprnig', so each would get the supply"):
        loaded(tmp_path, "from,to\nwell,spring\nsprnig,town", "e.csv")
    for sources, message in (
        ("", "each would get the supply"),
        (", sources: well", "'sprnig', but it is not one of the 'sources'"),
        (", sources: [well, spring]", "unknown source 'spring'"),
    ):
        with pytest.raises(bd.InputError, match=message):
            loaded(tmp_path, f"flow: {{network: e.csv{sources}}}")
    both = loaded(tmp_path, "flow: {network: e.csv, sources: [well, sprnig]}")
    assert bd.plan(both.problem).value == pytest.approx(2 * 2 * 0.9)


def test_a_network_saved_without_its_sources_opens(tmp_path):
    saved = "flow:\n  supply: 2\n  capacity: 2\n  failure: 0.1\n  contexts: edge\n"
    saved += "  edges:\n  - from: [1, 2]\n    to: 3\n"
    assert loaded(tmp_path, saved).structure.parents[3] == (1, 2)


@pytest.mark.parametrize(
    "inside",
    [
        '<node id="site"><graph edgedefault="directed"><edge source="well" target="town"/></graph></node>',
        '</graph><graph edgedefault="directed"><node id="mill"/>',
    ],
)
def test_graphml_loses_nothing(inside, tmp_path):
    with pytest.raises(bd.InputError, match="line 4: this is in a nested or a second graph"):
        loaded(tmp_path, GRAPHML.format(inside), "p.graphml")


GRAPHML = (
    '<graphml>\n<graph edgedefault="directed">\n<node id="well"/><node id="town"/>\n{}</graph></graphml>'
)
MANY = list(range(2000))
HUGE = "share: none\nreward_range: [0, 1]\nnodes: [{{names: {}, states: {}, actions: 9}}]\nedges: [{}]"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "p.yaml",
            PUMPS.replace("to: tank", "to: tnak"),
            "line 7: unknown node 'tnak'; the nearest is 'tank'",
        ),
        ("p.yaml", PUMPS.replace("bins:", "bin:"), "line 5: .* the nearest is 'bins'"),
        ("p.yaml", PUMPS.replace("[0.5],", "[0.5, 1],"), "line 5: the bins of node 'tank'"),
        ("p.yaml", PUMPS.replace("signals: 2", "signals: 1"), "line 7: the signal of edge"),
        ("p.yaml", PUMPS.replace("[0.2, 0.8]]", "[0.2, 0.7]]"), "line 11: .* sums to 0.9"),
        ("p.yaml", PUMPS.replace("-0.1", "-inf"), "line 13: .* infinite"),
        ("p.yaml", PUMPS.replace("[[0.1]", "[[-0.1]"), "line 14: .*rate"),
        ("p.yaml", PUMPS.replace("Dirichlet", "Dirichelt"), "line 16: .* the nearest is 'Dirichlet'"),
        ("p.yaml", PUMPS.replace("initial@007", "initial@7"), "line 18: .* the nearest is 'initial@007'"),
        ("p.yaml", PUMPS.replace("share: spaces\n", ""), "'share' is missing"),
        ("p.yaml", HUGE.format(MANY, 2, {"from": MANY, "to": MANY}), "limit of 2,000,000 edges"),
        ("p.yaml", HUGE.format(MANY, 10**6, ""), "limit of 100,000,000 pairs"),
        ("p.yaml", "flow: {supply: 200, capacity: 99, edges: [{from: a, to: [b, c, d, e]}]}", "ways"),
        ("e.csv", EDGES + "1,2,1,0.1", "line 6: the edge 1 -> 2 is given twice"),
        ("e.csv", EDGES.replace("0.5", "5"), "line 3: the failure must be a probability"),
        ("e.csv", EDGES + "4,1,1,0", "cycle"),
        ("e.csv", EDGES.replace("failure", "P(fail)"), r"'P\(fail\)' is not read.* 'failure'"),
        ("e.csv", EDGES.replace("capacity", "capcity"), "'capcity' is not read.* 'capacity'"),
        ("e.csv", EDGES + "Total,,9,", "line 6 .*totals"),
        ("e.csv", EDGES.replace("\n", "\n,,m3/h,%\n", 1), "line 2 .*units"),
        ("g.graphml", GRAPHML.format('<edge source="well" target="twon"/>'), "line 4: .* nearest is 'town'"),
        ("g.graphml", GRAPHML.replace("directed", "undirected"), "undirected"),
        ("g.graphml", '<!DOCTYPE g [<!ENTITY a "b">]>' + GRAPHML, "entities"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_is_named_with_its_line(name, text, message, tmp_path):
    with pytest.raises(bd.InputError, match=f"{name}.*{message}"):
        loaded(tmp_path, text, name)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


FLOW = """flow:
  {supply: 2, failure: 0.1,
   contexts: paper, nodes: [z], edges: [{from: a, to: [b, c], capacity: 1}]}
priors: {reward: {type: Categorical, values: [0, 1], concentration: 1}}"""
JUNK = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        3,
        0.5,
        1e300,
        10**400,
        "",
        "tank",
        [],
        [[]],
        [1, 1],
        [[1, "a"]],
        {},
        {"type": "Known"},
        {"fill": 1},
    ]
)


@settings(max_examples=300)
@given(text=st.sampled_from([PUMPS, FLOW]), at=st.integers(0, 10**6), junk=JUNK)
def test_any_value_anywhere_gives_a_problem_or_an_input_error(tmp_path, text, at, junk):
    (tmp_path / "p.yaml").write_text(text)
    value = read_document(tmp_path / "p.yaml").value
    everywhere = list(places(value))
    container, key = everywhere[at % len(everywhere)]
    container[key] = copy.deepcopy(junk)
    try:
        file = loaded(tmp_path, json.dumps(value), "p.json")
    except bd.InputError:
        return
    assert file.problem is None or np.isfinite(file.problem.model.vector).all()


@given(at=st.floats(0, 1), cut=st.integers(0, 12), junk=st.text('<>/" a1=&', max_size=3))
def test_any_damage_to_graphml_gives_a_problem_or_an_input_error(tmp_path, at, cut, junk):
    whole = "\n".join(nx.generate_graphml(network()))
    start = int(at * len(whole))
    try:
        file = loaded(tmp_path, whole[:start] + junk + whole[start + cut :], "g.graphml")
    except bd.InputError:
        return
    assert bd.plan(file.problem).value >= 0


def test_a_key_with_nothing_under_it_is_empty(tmp_path):
    stated = "share: none\nreward_range: [0, 1]\nnodes: [{name: a, states: 1, actions: [+1, .5]}]\nedges:\n"
    assert loaded(tmp_path, stated, "p.yaml").structure.nodes["a"].actions == ("+1", ".5")


UNSURE = """share: none
reward_range: [0, 1]
nodes:
  - {names: [a, b], states: 2, actions: 2}
  - {name: c, states: 2, actions: 2, layer: 1}
candidates: Previous
max_parents: 1
"""


def test_a_file_states_candidate_edges(tmp_path):
    graph = loaded(tmp_path, UNSURE).structure
    assert (graph.candidates.edges, graph.candidates.max_parents) == ([("a", "c"), ("b", "c")], 1)
    assert loaded(tmp_path, UNSURE.replace("Previous", "[[b, c]]")).structure.candidates.edges == [("b", "c")]
    scopes = {"x": ["x"], "y": ["u"]}, {"r": ["x"]}
    factored = bd.FactoredStructure(
        {"x": 2, "y": 2}, {"u": 2}, *scopes, share="none", reward_range=(0, 1), candidates="all"
    )
    for structure in graph, factored:
        save(structure, tmp_path / "again.yaml")
        assert load(tmp_path / "again.yaml").structure == structure
    for old, new, line in (
        ("Previous", "[[b, d]]", 6),
        ("parents: 1", "parents: 0", 7),
        ("2, layer", "{a: 1}, layer", 5),
    ):
        with pytest.raises(bd.InputError, match=f"line {line}: "):
            loaded(tmp_path, UNSURE.replace(old, new))


def test_a_file_states_priors_that_forget(tmp_path):
    forgetting = "{type: drifting, base: {type: Normal, noise: 2}, rates: 0.1}"
    block = f"priors:\n  transition: Drifting\n  reward: {forgetting}"
    file = loaded(tmp_path, UNSURE.partition("candidates")[0] + block)
    drifting = bd.priors.Drifting
    assert (file.priors.transition, file.priors.reward) == (drifting(), drifting(bd.priors.Normal(2), 0.1))
    save(file.structure, tmp_path / "again.yaml", file.priors)
    assert vars(load(tmp_path / "again.yaml").priors) == vars(file.priors)


STEERING = """share: spaces
reward_range: [-20, 0]
context: {wind: {interval: [-1, 1]}, day: [work, rest]}
points: 9
nodes: [{names: [a, b], states: {interval: [-4, 4]}, actions: {interval: [-3, 3]}}]
edges: [{from: a, to: b}]
tables:
  initial: {a: {type: Normal, loc: 0, scale: 1}}
  transitions: {b: {type: Polynomial, mean: {parent_state: 0.5, parent_action: 1, wind: 1}, sd: 0.2}}
  rewards: {a: {type: Polynomial, mean: {1: -1, state*state: -1}}}
  context: {wind: {type: Normal, loc: 0, scale: 0.25}, day: [0.75, 0.25]}
"""


def test_a_file_states_true_functions_of_real_numbers(tmp_path):
    model = loaded(tmp_path, STEERING).problem
    points = np.linspace(-4, 4, 9)
    np.testing.assert_allclose(model.rewards["b"][:, 0], -1 - points**2)
    windy = model.at({"wind": 0.75, "day": "work"}).transitions["b"]
    assert windy[6, 4] @ points == pytest.approx(0.5 * 2 + 0.75, abs=0.01)
    save(model, tmp_path / "again.yaml")
    again = load(tmp_path / "again.yaml").problem
    np.testing.assert_array_equal(again.vector, model.vector)
    wind, day = again.context_distributions
    assert (again.refinable, wind.scale, day.probs.tolist()) == (True, 0.25, [0.75, 0.25])
    coded = bd.DAMDP(model.structure, {"a": 1.0, "b": lambda at: at["wind"]}, {"a": lambda at: at["state"]})
    with pytest.raises(bd.InputError, match="is given by code"):
        save(coded, tmp_path / "again.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("parent_state:", "parent_stat:", "line 9: .*'parent_stat'"),
        ("state*state", "day=wrok", "line 10: .*'wrok'"),
        ("sd: 0.2", "sd: -1", "line 9: its sd must not be negative"),
        ("{1: -1, state*state: -1}", "[1, 2]", "line 10: its mean must give"),
        ("[0.75, 0.25]", "[1]", "line 7: the distribution of context variable 'day'"),
        ("[-4, 4]", "[4, -4]", "line 5: .*low < high"),
    ],
)
def test_a_wrong_function_or_interval_is_refused_by_line(tmp_path, old, new, message):
    with pytest.raises(bd.InputError, match=message):
        loaded(tmp_path, STEERING.replace(old, new))
