from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_damdp as bd
from bayes_damdp.keys import as_key
from bayes_damdp.priors import Categorical, Dirichlet

FIXTURE = Path(__file__).parents[1] / "files" / "stored" / "learner_v1.nc"


def declared():
    graph = nx.DiGraph([("pump", "tank")])
    graph.add_node("pump", states=["worn", "good"], actions=["rest", "run"], legal=[[1, 0], [1, 1]])
    graph.add_node("tank", states=["low", "high"], actions=["keep", "sell"], bins=[5], layer=2)
    return bd.Structure(graph, share="none", reward_range=(0, 1))


STRUCTURE = declared()


def calls(episodes):
    rng = np.random.default_rng(0)
    for _ in range(episodes):
        yield "ask", {"pump": "good"}
        yield "tell", {"pump": rng.random()}
        yield "ask", {"tank": 10 * rng.random()}
        yield "tell", {"tank": rng.random()}


def snapshot(learner):
    return (
        learner.episode,
        learner.layer,
        learner.asked,
        learner.policy.choices,
        *learner.posterior.statistics,
    )


def row(node, state, action, reward):
    return pd.DataFrame({"episode": [0], "node": node, "state": [state], "action": action, "reward": reward})


@pytest.mark.parametrize("start", [None, bd.fit(STRUCTURE, row("pump", "good", "run", 0.5))])
def test_restored_at_every_point_it_continues_as_if_never_stopped(start, tmp_path):
    steady, stopped = bd.Learner(STRUCTURE, start, seed=4), bd.Learner(STRUCTURE, start, seed=4)
    for number, (method, argument) in enumerate(calls(12)):
        if number < 6:
            stopped.save(tmp_path / "learner.nc")
            stopped = bd.Learner.load(tmp_path / "learner.nc")
        assert getattr(stopped, method)(argument) == getattr(steady, method)(argument)
    np.testing.assert_equal(snapshot(stopped), snapshot(steady))


def test_the_first_format_still_loads_and_opens_in_xarray():
    learner = bd.Learner.load(FIXTURE)
    assert (learner.structure, learner.episode, learner.nodes, learner.asked) == (
        STRUCTURE,
        2,
        ("tank",),
        True,
    )
    learner.tell({"tank": 1})
    assert learner.posterior.statistics.count.sum() == 3 * 4
    assert xr.load_datatree(FIXTURE)["states"].sel(node="pump") == 1


def test_other_actions_missing_rewards_and_readings_count_as_in_a_log():
    learner = bd.Learner(STRUCTURE)
    other = {"rest": "run", "run": "rest"}[learner.ask({"pump": "good"})["pump"]]
    learner.tell({"pump": None}, actions={"pump": other})
    action = learner.ask({"tank": 7.5})["tank"]
    learner.tell({"tank": 0.25})
    logged = bd.fit(STRUCTURE, pd.concat([row("pump", "good", other, None), row("tank", 7.5, action, 0.25)]))
    np.testing.assert_equal(learner.posterior.statistics, logged.statistics)
    assert 7.5 in logged.statistics.mean


def test_a_rejected_call_changes_nothing():
    steady, troubled = bd.Learner(STRUCTURE), bd.Learner(STRUCTURE)
    for method, argument in calls(3):
        (node,) = argument
        faults = [({node: np.inf},), ({node: 1e30},), ({"tnak": 0},), ({},), ({node: 0}, {node: "fly"})]
        for fault in faults if method == "tell" else faults[:-1]:
            with pytest.raises(bd.InputError):
                getattr(troubled, method)(*fault)
        assert getattr(troubled, method)(argument) == getattr(steady, method)(argument)
    np.testing.assert_equal(snapshot(troubled), snapshot(steady))


def test_rewards_in_the_wrong_unit_are_refused_and_the_episode_can_be_discarded():
    learner = bd.Learner(STRUCTURE)
    for method, argument in list(calls(2))[:-1]:
        getattr(learner, method)({"pump": 5} if (method, *argument) == ("tell", "pump") else argument)
    before = snapshot(learner)
    with pytest.raises(bd.InputError, match="far outside its reward_range"):
        learner.tell({"tank": 0})
    np.testing.assert_equal(snapshot(learner), before)
    learner.discard()
    assert (learner.episode, learner.nodes) == (1, ("pump",))


def test_two_noisy_rewards_raise_no_false_alarm():
    learner, rewards = bd.Learner(STRUCTURE), iter([9, 10, -9])
    for method, argument in calls(3):
        getattr(learner, method)(
            {"tank": next(rewards)} if (method, *argument) == ("tell", "tank") else argument
        )
    assert learner.episode == 3


def test_what_the_priors_rule_out_is_refused_at_its_own_layer():
    priors = bd.Priors(reward=Categorical([0, 1]), by_class={"P@tank": Dirichlet(support=[1, 0])})
    learner = bd.Learner(STRUCTURE, priors)
    learner.ask({"pump": "worn"})
    with pytest.raises(bd.InputError, match="illegal in state 'worn'"):
        learner.tell({"pump": 1}, {"pump": "run"})
    with pytest.raises(bd.InputError, match=r"node 'pump': the reward 0\.5 is not one"):
        learner.tell({"pump": 0.5})
    learner.tell({"pump": 1})
    with pytest.raises(bd.InputError, match=r"node 'tank': the prior rules out .* state=high"):
        learner.ask({"tank": 9})


@dataclass(frozen=True)
class Pausing:
    """Always takes the first action, and keeps the key of its last pause."""

    def init(self, structure):
        return bd.Policy.local(structure, lambda node, state: structure.nodes[node].actions[0]), as_key(9)

    def policy(self, state, key):
        return state[0]

    def update(self, state, episode):
        return state

    def pauses(self, state, episodes):
        return [2] if episodes >= 2 else []

    def resume(self, state, episode, key):
        return state[0], key


def test_an_agent_of_your_own_is_resumed_on_the_host_and_given_again_to_load(tmp_path):
    learner = bd.Learner(STRUCTURE, seed=5, agent=Pausing())
    for method, argument in calls(3):
        getattr(learner, method)(argument)
    learner.save(tmp_path / "learner.nc")
    with pytest.raises(bd.InputError, match="Pausing is code"):
        bd.Learner.load(tmp_path / "learner.nc")
    with pytest.raises(bd.InputError, match="holds a Pausing, not a Random"):
        bd.Learner.load(tmp_path / "learner.nc", agent=bd.Random())
    _, key = bd.Learner.load(tmp_path / "learner.nc", agent=Pausing()).state
    assert key == jax.random.fold_in(jax.random.fold_in(as_key(5), 3), 2)


def test_an_agent_with_its_own_structure_is_saved(tmp_path):
    assumed = bd.Structure(STRUCTURE.to_graph(), share="spaces", reward_range=(0, 1))
    learner = bd.Learner(STRUCTURE, agent=bd.PSGRL(bd.Priors(), structure=assumed))
    learner.save(tmp_path / "learner.nc")
    restored = bd.Learner.load(tmp_path / "learner.nc")
    assert (restored.structure, restored.agent.structure) == (STRUCTURE, assumed)
    np.testing.assert_equal(snapshot(restored), snapshot(learner))


def test_a_wrong_kind_of_argument_is_named(tmp_path):
    learner = bd.Learner(STRUCTURE)
    for call, message in [
        (lambda: learner.save(tmp_path), "is a folder"),
        (lambda: learner.posterior.on(STRUCTURE.to_graph()), "expected a Structure"),
        (lambda: learner.posterior.on(STRUCTURE, Dirichlet()), "expected bd.Priors"),
        (lambda: bd.Learner.load(None), "path of a file"),
        (lambda: learner.policy.act(0, ["good"]), "mapping from node to state"),
        (lambda: bd.DAMDP(STRUCTURE, initial=np.array([1, 0])), "mapping from node to initial"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            call()


class Constant(NamedTuple):
    """A prior that is code."""

    level: Any

    def bind(self, block):
        return Constant(np.full(block.size, self.level))

    def model(self, observations):
        return self.level

    def update(self, statistics):
        return self

    def sample(self, key):
        return self.level

    def mean(self):
        return self.level


@pytest.mark.parametrize("prior", [lambda level: bd.priors.Normal(0.1, loc=level), Constant])
def test_a_learner_is_loaded_only_with_the_priors_that_it_had(prior, tmp_path):
    def agent(level):
        return bd.PSGRL(bd.Priors(Dirichlet(), prior(level)))

    bd.Learner(STRUCTURE, agent=agent(0.9)).save(path := tmp_path / "learner.nc")
    with pytest.raises(bd.InputError, match="other priors"):
        bd.Learner.load(path, agent=agent(0.1))
    learner = bd.Learner.load(path, agent=agent(0.9))
    np.testing.assert_allclose(learner.state.belief.mean()[:2], learner.posterior.mean().vector[:2])


def test_a_given_agent_has_the_stored_settings_and_gets_the_stored_priors(tmp_path):
    bd.Learner(STRUCTURE, agent=bd.Optimistic(scale=0.5)).save(path := tmp_path / "learner.nc")
    with pytest.raises(bd.InputError, match="set up otherwise"):
        bd.Learner.load(path, agent=bd.Optimistic())
    assert bd.Learner.load(FIXTURE, agent=bd.PSGRL()).posterior.priors.transition == Dirichlet()
