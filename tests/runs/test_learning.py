"""The regret that the paper's agents and the defaults reach."""

import pytest

import bayes_damdp as bd

PAPER = bd.Priors(bd.priors.Dirichlet(1.0), bd.priors.Categorical([0, 1, 2]))


def totals(problem, **agents):
    return bd.summary(bd.run(problem, agents, episodes=1000, seeds=10))["regret"]


def test_diamond16_as_in_the_paper():
    """The authors' PSGRL has 341. Given the same priors, the flat agent is level with it."""
    problem = bd.problems.named("diamond16", contexts="paper")
    regret = totals(problem, psgrl=bd.PSGRL(PAPER), psrl=bd.PSRL(PAPER))
    assert 280 <= regret["psgrl"] <= 410
    assert regret["psrl"] == pytest.approx(regret["psgrl"], rel=0.35)


def test_in_the_demo_both_exploring_and_the_graph_matter():
    result = bd.runs.run_experiment("experiments/demo.yaml", episodes=300, seeds=10)
    regret = bd.summary(result)["regret"]
    assert 3 * regret["psgrl"] < min(regret["flat psrl"], regret["greedy"])
    checks = bd.diagnostics.predictive_checks(bd.posterior_of(result, "psgrl"))
    assert checks["p_value"].min() > 0.01


def test_diamond16_with_the_defaults():
    assert totals(bd.problems.named("diamond16"), psgrl=bd.PSGRL())["psgrl"] <= 27


def test_on_a_chain_the_graph_gives_little_advantage():
    regret = totals(bd.problems.named("chain", contexts="paper"), psgrl=bd.PSGRL(PAPER), psrl=bd.PSRL(PAPER))
    assert regret["psrl"] == pytest.approx(regret["psgrl"], rel=0.35)


def test_the_default_priors_swim_upstream_on_every_seed():
    result = bd.run(bd.problems.river_swim(), {"psgrl": bd.PSGRL()}, episodes=1000, seeds=20)
    assert (result["regret"][..., -100:].mean("episode") < 0.02 * result["optimal_value"]).all()
