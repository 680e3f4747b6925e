"""Which calls share an executable."""

from concurrent.futures import ThreadPoolExecutor

import jax
import networkx as nx
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.compilation import shared_jit


@pytest.mark.parametrize("kind", ["graph", "factored"])
def test_structures_that_differ_only_in_names_share_code_and_keep_their_names(kind, compilations):
    def played(x, actions):
        if kind == "graph":
            graph = nx.DiGraph()
            graph.add_node(x, states=5, actions=actions)
            structure = bd.Structure(graph, share="none", reward_range=(0, 1))
        else:
            scopes = {x: [x, "a"]}, {"r": ["a"]}
            structure = bd.FactoredStructure(
                {x: 5}, {"a": actions}, *scopes, share="none", reward_range=(0, 1)
            )
        learner = bd.Learner(structure, bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(1)))
        (action,) = learner.ask({x: 0}).values()
        learner.tell({x if kind == "graph" else "r": 1})
        assert learner.posterior.structure == structure
        return actions.index(action)

    first = played("pump", ["rest", "run"])
    assert compilations
    compilations.clear()
    assert played("valve", ["shut", "open"]) == first
    assert not compilations


@pytest.mark.parametrize("size", [2, 100_000])
def test_programs_that_differ_in_a_constant_or_a_callback_stay_apart(size):
    def adding(constant):
        return shared_jit(lambda x: jax.jit(lambda y: y + constant)(x)[-1])

    def calling(function):
        return shared_jit(lambda x: jax.pure_callback(function, jax.typeof(x), x)[-1])

    x = np.full(size, 3, np.float32)
    assert [adding(np.full(size, number, np.float32))(x) for number in (1, 2)] == [4, 5]
    assert [calling(function)(x) for function in (np.square, np.negative)] == [9, -3]


def test_programs_that_read_different_arguments_stay_apart():
    doubled, one, seven = shared_jit(lambda given: 2 * given["x"]), np.float32(1), np.float32(7)
    assert [doubled({"x": one} | other) for other in ({"y": seven}, {"a": seven}, {})] == [2, 2, 2]


def test_threads_that_want_one_program_at_once_compile_it_once(compilations):
    function = shared_jit(lambda x: x.cumsum() * 17)
    with ThreadPoolExecutor(4) as pool:
        assert [int(sums[-1]) for sums in pool.map(function, np.ones((4, 3), np.float32))] == [51] * 4
    assert len(compilations) == 1
