import networkx as nx
import numpy as np
import pytest
from scipy.stats import norm

import bayes_damdp as bd
from bayes_damdp.advice.play import player_of
from bayes_damdp.diagnostics import decision, regret_by_class
from tests.diagnostics.logs import chain_episodes
from tests.reference import chain, random_mdp, uniform_graph


def sure_noise(loc, sd):
    """A prior under which each mean reward is Normal(loc, sd)."""
    return bd.priors.NormalInverseGamma(loc, 1 / np.square(sd), 1e6, 1e3)


@pytest.mark.parametrize("seed", range(12))
def test_host_simulation_earns_the_policys_value_and_random_play_is_legal(seed):
    _, mdp = random_mdp(seed)
    structure, solution = mdp.structure, bd.plan(mdp)
    player = player_of(structure)
    totals = mdp.vector[player.follow(mdp.vector, solution.policy, 4000, seed).paid].sum((1, 2))
    assert totals.mean() == pytest.approx(solution.value, abs=4 * totals.std() / np.sqrt(4000) + 1e-9)
    played = player.follow(mdp.vector, None, 4000, seed)
    for node, states, actions in zip(
        structure.nodes.values(), played.states[:, 0].T, played.actions[:, 0].T, strict=True
    ):
        common = np.bincount(states).argmax()
        assert node.legal[states, actions].all()
        assert set(actions[states == common]) == set(np.flatnonzero(node.legal[common]))


def test_two_normal_arms_have_their_closed_forms():
    arms = chain(1, 1, 2)
    posterior = bd.Posterior(arms, bd.Priors(reward=sure_noise([0.5, 0.4], 0.1)))
    found, gap = decision(posterior, draws=1500, episodes=1), norm(-0.1, 0.1 * np.sqrt(2))
    np.testing.assert_allclose(found.actions["optimal"], [gap.cdf(0), gap.sf(0)], atol=0.04)
    assert found.actions["chosen"].tolist() == [1, 0]
    assert found.draws["value"].std() == pytest.approx(0.1, rel=0.1)
    assert found.draws["loss"].mean() == pytest.approx(gap.expect(lb=0), rel=0.2)
    # The one state is certain, so only the reward is run blind.
    assert (found.unobserved_steps, found.unobserved_episodes) == (0.5, 1)


def test_a_policy_that_leaves_the_log_is_flagged():
    structure, rng = chain(2), np.random.default_rng(0)
    seen = chain_episodes([np.full((3, 2, 3), 1 / 3)], [np.zeros((3, 2))] * 2, 200, rng)
    posterior = bd.Posterior(structure).observe(seen._replace(actions=0 * seen.actions))
    logged, other = (
        decision(posterior, bd.Policy.local(structure, lambda *_, a=a: a), draws=40) for a in (0, 1)
    )
    assert (logged.unobserved_steps, other.unobserved_steps) == (0, 0.75)
    assert other.unobserved.loc["initial_0", "share"] == 0


def test_regret_is_owed_to_the_class_that_moves_the_policy_not_to_the_widest():
    graph = uniform_graph(nx.empty_graph(["close", "clear"], nx.DiGraph), 1, 2)
    by_class = {"R@close": sure_noise(0.5, 0.1), "R@clear": sure_noise([0.0, 5.0], 0.4)}
    posterior = bd.Posterior(
        bd.Structure(graph, share="none", reward_range=(0, 5)), bd.Priors(by_class=by_class)
    )
    table = regret_by_class(posterior, draws=1000, episodes=2)
    assert table.loc["reward_clear", "regret"] == 0
    assert table.loc["reward_clear", "posterior_sd"] == pytest.approx(0.4, rel=0.1)
    # The expected larger of two standard Normals is 1 / sqrt(pi).
    assert table.loc["reward_close", "regret"] == pytest.approx(0.1 / np.sqrt(np.pi), rel=0.12)


def test_regret_owed_to_transitions_is_what_exact_evaluation_of_drawn_policies_gives():
    structure = chain(3)
    pays = bd.priors.Known(np.array([[0, 0], [0.5, 0.5], [1, 1]]))
    posterior = bd.Posterior(structure, bd.Priors(bd.priors.Dirichlet(5.0), pays))
    models = [bd.DAMDP.from_vector(structure, vector) for vector in posterior.draw_vectors(600, 1)]
    solutions = list(map(bd.plan, models))
    regrets = [solutions[at].value - bd.evaluate(models[at], solutions[at - 1].policy) for at in range(600)]
    table = regret_by_class(posterior, draws=800, episodes=200)
    assert table.index[0] == structure.transition_class[1]
    assert table["regret"].sum() == pytest.approx(np.mean(regrets), rel=0.15)
    assert table.loc[structure.reward_class[1], "regret"] == 0


def test_a_decision_planned_with_bounds_says_so():
    problem = bd.problems.named("diamond9")
    model = problem.model
    certain = bd.Priors(bd.priors.Known(model.transitions), bd.priors.Known(model.rewards))
    found = decision(bd.Posterior(problem.structure, certain), draws=2, episodes=1, max_cells=30)
    assert not found.exact
    assert found.draws["value"].mean() <= bd.plan(problem).value + 0.2  # it is simulated
    assert found.actions["optimal"][found.actions["chosen"] == 1].min() == 1


def test_a_factored_bandit_has_the_closed_forms_of_two_arms():
    structure = bd.FactoredStructure(
        {"s": 1}, {"arm": 2}, {"s": ["s"]}, {"pay": ["arm"]}, share="none", reward_range=(0, 1)
    )
    posterior = bd.Posterior(structure, bd.Priors(reward=bd.priors.Normal(1.0, loc=[0.6, 0.5], scale=0.1)))
    found, gap = decision(posterior, episodes=1), 0.1 * np.sqrt(2)
    expected = {"value": 0.6, "loss": gap * norm.pdf(0.1 / gap) - 0.1 * norm.sf(0.1 / gap)}
    for name, column in found.draws.items():
        assert column.mean() == pytest.approx(expected[name], abs=4 * column.sem())
    chance = pytest.approx(norm.cdf(0.1 / gap), abs=0.1)
    assert found.actions.loc["arm", "s = 0", 0].tolist() == [chance, 1, 1]
    assert found.nodes.loc["arm"].tolist() == [0, 1, chance]
    owed = regret_by_class(posterior, episodes=2).loc["reward_pay"]
    assert owed["regret"] == pytest.approx(gap * norm.pdf(0.1 / gap), abs=3 * owed["standard_error"])


def test_a_factored_mdps_regret_owed_to_transitions_is_that_of_exact_evaluation():
    scopes = {"pump": ["pump", "fix"]}, {"output": ["pump"]}
    structure = bd.FactoredStructure({"pump": 2}, {"fix": 2}, *scopes, share="none", reward_range=(0, 1))
    posterior = bd.Posterior(structure, bd.Priors(bd.priors.Dirichlet(10.0), bd.priors.Known([0, 1])))
    rising = posterior.draw_vectors(20_000, 1)[:, structure.layout.span("pump")].reshape(-1, 2, 2, 2)[..., 1]
    best, other = rising.max(2), rising[..., 0]  # another draw's policy is as good as a fixed one
    exact = np.mean([up / (up + 1 - stays) for up, stays in (best.T, other.T)], 1) @ [1, -1]
    owed = regret_by_class(posterior).loc["transition_pump"]
    assert owed["regret"] == pytest.approx(exact, abs=3 * owed["standard_error"])
    assert owed["standard_error"] < 0.1 * exact


def test_a_decision_among_too_many_states_is_refused_for_that_reason():
    with pytest.raises(bd.InputError, match="listing the states"):
        decision(bd.Posterior(bd.problems.sysadmin(bd.problems.ring(80)).structure))
