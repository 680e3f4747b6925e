"""The loops refit any belief that they find in an agent's state, and say that this is approximate."""

import json
from dataclasses import dataclass, replace
from typing import Any

import jax
import networkx as nx
import numpy as np
import pytest

import bayes_damdp as bd


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Averages:
    """A prior that, like a NumPyro one, learns only when it is refitted. Untried cells are worth 1."""

    means: Any = None
    traits = bd.priors.Traits(growth=2.0, loop_approximation="refitted as the count doubles")

    def bind(self, block):
        return Averages(np.ones(block.size))

    def refit(self, statistics, key):
        return replace(self, means=np.where(statistics.count > 0, statistics.mean, 1.0))

    def model(self, observations):
        return self.means

    def update(self, statistics):
        return self

    def sample(self, key):
        return self.means

    def mean(self):
        return self.means


class Greedy:
    """An agent of a user's, for either kind of problem, that does nothing about refitting."""

    priors = bd.Priors(bd.priors.Dirichlet(), Averages())

    def init(self, structure):
        return {"kept": [bd.Posterior(structure, self.priors).belief()]}

    @staticmethod
    def belief(state):
        return state["kept"][0]

    @staticmethod
    def update(state, seen):
        return {"kept": [Greedy.belief(state).observe(seen)]}

    @staticmethod
    def policy(state, key):
        return bd.compiled_plan(Greedy.belief(state).structure, Greedy.belief(state).mean()).policy


PAYS = [0.2, 0.4, 0.9]
EXPECTED = [0, 1] + [2] * 6


def arms(kind):
    if kind == "steps":
        s = bd.FactoredStructure(
            {"x": 2}, {"n": 3}, {"x": ["x"]}, {"n_pays": ["n"]}, share="none", reward_range=(0, 1)
        )
        return bd.FactoredMDP(s, {"x": np.full((2, 2), 0.5)}, {"n_pays": PAYS})
    graph = nx.DiGraph()
    graph.add_node("n", states=1, actions=3)
    return bd.DAMDP(bd.Structure(graph, share="none", reward_range=(0, 1)), {"n": [1.0]}, {"n": [PAYS]})


@pytest.mark.parametrize("kind", ["episodes", "steps"])
def test_an_agent_of_your_own_learns_under_a_prior_that_needs_the_host(kind):
    problem = arms(kind)
    result = bd.run(problem, {"mine": Greedy()}, seeds=1, **{kind: 8})
    np.testing.assert_allclose(result["reward"][0, 0], np.take(PAYS, EXPECTED), rtol=1e-6)
    assert json.loads(result.attrs["approximations"]) == {"mine": Averages.traits.loop_approximation}
    learner = bd.Learner(problem.structure, agent=Greedy())
    for expected in EXPECTED:
        assert learner.ask({"x": 0} if kind == "steps" else None) == {"n": expected}
        learner.tell({"n_pays" if kind == "steps" else "n": PAYS[expected]})
