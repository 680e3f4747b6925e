"""What a loop learns does not depend on where the rewards lie, or on how much has been counted."""

import jax
import networkx as nx
import numpy as np
import pytest

import bayes_damdp as bd

MEANS = np.array([[0.30, 0.34, 0.1], [0.6, 0.5, 0.62]])
MOVES = np.array([[[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]], [[0.3, 0.7], [0.4, 0.6], [0.6, 0.4]]])
PRIORS = bd.Priors(bd.priors.Dirichlet(), bd.priors.NormalInverseGamma())


def problem(unit, offset=0.0):
    stated = {"share": "spaces", "reward_range": (offset, offset + 1)}
    if unit == "steps":
        structure = bd.FactoredStructure({"x": 2}, {"a": 3}, {"x": ["x", "a"]}, {"r": ["x", "a"]}, **stated)
        return bd.FactoredMDP(structure, {"x": MOVES}, {"r": MEANS + offset}, reward_noise=0.05)
    graph = nx.DiGraph([("a", "b")])
    graph.add_nodes_from(graph, states=2, actions=3)
    structure = bd.Structure(graph, **stated)
    return bd.DAMDP(structure, {"a": [0.5, 0.5], "b": MOVES}, {"a": MEANS + offset}, reward_noise=0.05)


def agent(unit, priors=PRIORS):
    return bd.FactoredPSRL(priors) if unit == "steps" else bd.PSGRL(priors)


def play(learner, rounds, offset):
    """Return the actions that a learner takes, with the same noise whatever the offset."""
    rng, taken = np.random.default_rng(0), []
    for _ in range(rounds):
        state, factored = int(rng.integers(2)), isinstance(learner.structure, bd.FactoredStructure)
        name = "x" if factored else learner.nodes[0]
        taken += learner.ask({name: state}).values()
        learner.tell({"r" if factored else name: offset + MEANS[state, taken[-1]] + rng.normal(0, 0.05)})
    return taken


@pytest.mark.parametrize("unit", ["episodes", "steps"])
def test_a_run_far_from_zero_is_the_run_at_zero(unit):
    def run(offset):
        result = bd.run(problem(unit, offset), {"a": agent(unit)}, seeds=2, **{unit: 1500})
        return result, bd.posterior_of(result, "a").statistics

    with jax.enable_x64(True):
        near, expected = run(0.0)
    far, found = run(-1e6)
    np.testing.assert_allclose(far["regret"], near["regret"], atol=1e-6)
    np.testing.assert_allclose(far["concentration/model_error"], near["concentration/model_error"], atol=1e-6)
    np.testing.assert_array_equal(found.count, expected.count)
    np.testing.assert_allclose(found.squares, expected.squares, atol=1e-6)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("unit", ["episodes", "steps"])
def test_a_learner_acts_alike_at_any_offset_and_after_loading(unit, tmp_path):
    near, far = (bd.Learner(problem(unit, offset).structure, PRIORS, 3) for offset in (1e3, 1e9))
    assert play(far, 61, 1e9) == play(near, 61, 1e3)
    far.save(tmp_path / "far.nc")
    assert play(bd.Learner.load(tmp_path / "far.nc"), 40, 1e9) == play(near, 40, 1e3)


def crowded(unit, room):
    """Return a posterior whose count of one transition is ``room`` short of 2**31."""
    posterior = bd.Posterior(problem(unit).structure, PRIORS)
    count = posterior.statistics.count.copy()
    count[-1] = 2**31 - room
    return posterior.with_statistics(posterior.statistics._replace(count=count))


@pytest.mark.parametrize(("unit", "room"), [("episodes", 9), ("steps", 9)])
def test_counts_never_wrap(unit, room, tmp_path):
    start = crowded(unit, room)
    learner = bd.Learner(start.structure, start)
    for _ in range(40):
        name = "x" if unit == "steps" else learner.nodes[0]
        (advised,) = learner.ask({name: 1})
        learner.tell({"r" if unit == "steps" else name: 0.5}, {advised: 2})
    learner.save(tmp_path / "learner.nc")
    added = 39 if unit == "steps" else 20
    assert bd.Learner.load(tmp_path / "learner.nc").posterior.statistics.count[-1] == 2**31 - room + added
    result = bd.run(problem(unit), {"a": agent(unit, start)}, seeds=1, **{unit: 100})
    each = 2 if unit == "steps" else 4
    assert bd.posterior_of(result, "a").statistics.count.sum() == 2**31 - room + 100 * each


def test_the_default_priors_run_in_both_precisions():
    for offset in 0.0, 1e6:
        learner = bd.Learner(problem("episodes", offset).structure)
        play(learner, 200, offset)
        seen = learner.posterior.statistics.count[:6] > 20
        np.testing.assert_allclose(
            learner.posterior.mean().vector[:6][seen] - offset, MEANS.ravel()[seen], atol=0.05
        )


def test_a_simulator_far_from_zero_pays_and_is_learned_in_full():
    simulator = bd.problems.as_simulator(problem("episodes", 1e9))
    result = bd.run(simulator, {"a": agent("episodes")}, episodes=100, seeds=1)
    count, mean, *_ = bd.posterior_of(result, "a").statistics
    often = count[:6] > 20
    np.testing.assert_allclose(mean[often] - 1e9, MEANS.ravel()[often], atol=0.04)
    assert often.any()
