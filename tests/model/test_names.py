"""The short names of classes, and that names are not compiled in."""

import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd


def chain(names, share="none", states=2):
    graph = nx.path_graph(names, nx.DiGraph)
    graph.add_nodes_from(graph, states=states, actions=2)
    return bd.Structure(graph, share=share, reward_range=(0, 1))


def test_a_class_is_found_by_its_name_its_signature_or_a_member():
    structure = chain(["well", "tank"])
    assert structure.transition_class == {"well": "initial_well", "tank": "transition_tank"}
    assert structure.classes["transition_tank"] is structure.classes["P@tank"] is structure.classes["tank"]
    assert structure.classes["tank"].dimensions == ("well_state", "well_action", "tank_state")
    shared = chain(["well", "tank"], "spaces")
    for key in "reward_well_tank", "R(2x2)", "R@tank":
        priors = bd.Priors(by_class={key: bd.priors.Known(np.eye(2))})
        np.testing.assert_array_equal(bd.Posterior(shared, priors).mean().rewards["well"], np.eye(2))


def test_long_names_lose_the_words_that_they_share():
    names = [f"Northern reservoir pumping station {part} intake line" for part in ("upper east", "central")]
    assert list(chain(names).reward_class.values()) == ["reward_upper_east", "reward_central"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.text("ab_ -1é/", min_size=1, max_size=40), min_size=1, max_size=6, unique=True),
    st.sampled_from(["none", "spaces"]),
)
def test_names_are_distinct_identifiers(names, share):
    structure = chain(names, share)
    assert len(structure.classes) == len(structure.layout.classes)
    assert all(name.isidentifier() and len(name) < 35 for name in structure.classes)


def test_structures_that_differ_only_in_names_share_compiled_code(compilations):
    def episode(names, states):
        priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(1))
        learner = bd.Learner(chain(names, states=states), priors)
        for name in names:
            learner.ask({name: states[0]})
            learner.tell({name: 0.5})

    episode(["a", "b"], ["low", "high"])
    compilations.clear()
    episode(["tank", "well"], ["dry", "wet"])
    assert not compilations
