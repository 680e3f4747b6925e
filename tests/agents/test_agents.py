import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.keys import as_key, world_key
from bayes_damdp.model.graph.flat import FlatStructure
from bayes_damdp.planning.finite.simulation import play
from tests.reference import brute_force, chain, random_log, random_mdp, uniform_graph


def flattened(mdp):
    flat = FlatStructure(mdp.structure, mdp.structure.reachable(mdp.vector).frontiers())
    return bd.DAMDP.from_vector(flat, flat.restate(mdp))


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_the_flat_mdp_has_the_same_optimum(seed):
    mdp = random_mdp(seed)[1]
    assert bd.plan(flattened(mdp)).value == pytest.approx(bd.plan(mdp).value, rel=1e-9)


@pytest.mark.parametrize("seed", [4, 13])
def test_flat_psrl_translates_policies_and_episodes_faithfully(seed):
    graph, mdp = random_mdp(seed, 8)
    flat, can_occur = flattened(mdp), mdp.structure.reachable(mdp.vector)
    informed = bd.PSRL(bd.Priors(bd.priors.Known(flat.transitions), bd.priors.Known(flat.rewards)))
    policy = jax.jit(informed.policy)(informed.init(mdp.structure, can_occur), as_key(0))
    assert brute_force(graph, mdp, policy) == pytest.approx(bd.plan(mdp).value, rel=1e-5)

    log, state = (
        random_log(graph, bd.DAMDP(mdp.structure, mdp.transitions, mdp.rewards), 60),
        bd.PSRL().init(mdp.structure, can_occur),
    )
    episodes = bd.Episode(
        *(log[column].to_numpy().reshape(60, -1) for column in ("state", "action", "reward"))
    )
    seen = jax.lax.scan(lambda state, episode: (bd.PSRL.update(state, episode), None), state, episodes)[
        0
    ].statistics
    rewards = flat.structure.layout.rewards
    visited = np.asarray(seen.count) > 0
    assert (flat.vector[rewards:][visited[rewards:]] > 0).all()
    np.testing.assert_allclose(
        seen.mean[visited[:rewards]], flat.vector[:rewards][visited[:rewards]], rtol=1e-5
    )


def test_flat_psrl_refuses_a_problem_too_large_to_flatten():
    wide = bd.Structure(
        uniform_graph(nx.empty_graph(12, nx.DiGraph), 2, 3), share="spaces", reward_range=(0, 1)
    )
    with pytest.raises(bd.InputError, match="too large for a flat agent"):
        bd.PSRL().init(wide)


def test_a_learner_stepped_by_hand_does_what_run_does():
    problem, episodes = bd.problems.named("diamond9"), 25
    structure, simulator = problem.structure, jax.device_put(problem.simulator)
    learner, regrets, optimum = bd.Learner(structure, seed=3), [], bd.plan(problem).value
    for episode in range(episodes):
        regrets.append(optimum - bd.evaluate(problem, learner.policy))
        played = jax.jit(play)(simulator, learner.policy, world_key(as_key(3), episode))
        states, actions, rewards = (
            dict(zip(structure.nodes, part.tolist(), strict=True)) for part in played[:3]
        )
        for names in structure.layers:
            asked = learner.ask({name: states[name] for name in names})
            assert asked == {name: structure.nodes[name].actions[actions[name]] for name in names}
            learner.tell({name: rewards[name] for name in names})
    result = bd.run(problem, {"psgrl": bd.PSGRL()}, episodes=episodes, seeds=[3])
    np.testing.assert_allclose(result["regret"].squeeze(), regrets, atol=1e-5)
    np.testing.assert_allclose(
        learner.posterior.mean().vector, bd.posterior_of(result, "psgrl", 3).mean().vector, rtol=1e-6
    )


def test_a_learner_names_what_is_wrong_and_carries_on():
    learner = bd.Learner(chain(2), agent=bd.Random())
    with pytest.raises(bd.InputError, match="call ask"):
        learner.tell({0: 1.0})
    with pytest.raises(bd.InputError, match="node 1 is in layer 1"):
        learner.ask({1: 0})
    learner.ask({0: 1})
    with pytest.raises(bd.InputError, match="reward of node 0"):
        learner.tell({0: float("inf")})
    learner.tell({0: 1.0})
    assert (learner.episode, learner.nodes) == (0, (1,))
