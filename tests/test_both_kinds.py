"""Every feature that is not a solver's, on a graph and on a factored MDP with the same tables.

Two machines are good (0) or worn (1). Each can run (0) or, only when worn, be repaired (1).
"""

from functools import cache

import gymnasium
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

import bayes_damdp as bd
from bayes_damdp import priors
from models.best_of_n import BestOfN

MOVES = np.array([[[0.7, 0.3], [0.5, 0.5]], [[0.1, 0.9], [0.9, 0.1]]])
PAYS = np.array([[0.9, 0.0], [0.2, 0.1]])
LEGAL = np.array([[True, False], [True, True]])
STATES, ACTIONS, PLAIN = (
    ["good", "worn"],
    ["run", "repair"],
    bd.Priors(priors.Dirichlet(), priors.Normal(0.1)),
)

pytestmark = pytest.mark.parametrize("unit", ["episodes", "steps"])


@cache
def problem(unit):
    stated = {"share": "spaces", "reward_range": (0, 1)}
    if unit == "episodes":
        graph = nx.DiGraph([("first", "a"), ("a", "b")])
        graph.add_nodes_from(graph, states=STATES, actions=ACTIONS, legal=LEGAL, bins=[5])
        structure = bd.Structure(graph, **stated)
        return bd.DAMDP(structure, {"a": MOVES}, {"a": PAYS}, {"first": [0.5, 0.5]}, reward_noise=0.1)
    structure = bd.FactoredStructure(
        dict.fromkeys("ab", STATES),
        {f"fix {name}": ACTIONS for name in "ab"},
        {name: [name, f"fix {name}"] for name in "ab"},
        {f"pay {name}": [name, f"fix {name}"] for name in "ab"},
        legal={f"fix {name}": ([name], LEGAL) for name in "ab"},
        bins={name: [5] for name in "ab"},
        **stated,
    )
    return bd.FactoredMDP(structure, {"a": MOVES}, {"pay a": PAYS}, reward_noise=0.1)


def paid(unit):
    return "a" if unit == "episodes" else "pay a"


@cache
def result(unit):
    agents = {"sampling": bd.PSGRL(PLAIN), "random": bd.Random()}
    return bd.run(problem(unit), agents, seeds=2, keep_episodes=True, **{unit: 600})


@cache
def posterior(unit):
    return bd.fit(problem(unit).structure, bd.runs.log_of(result(unit), "random"), PLAIN)


def late_regret(played, agent):
    return float(played["regret"].sel(agent=agent)[..., -100:].mean())


def assert_learned(found, unit, tolerance=0.1):
    np.testing.assert_allclose(found.mean().transitions["a"][LEGAL], MOVES[LEGAL], atol=tolerance)
    np.testing.assert_allclose(found.mean().rewards[paid(unit)][LEGAL], PAYS[LEGAL], atol=tolerance)


def test_readings_count_alike_in_a_learner_and_a_log(unit):
    structure, rng, rows = problem(unit).structure, np.random.default_rng(0), []
    learner = bd.Learner(structure, PLAIN)
    for turn in range(12):
        states = {name: 10 * rng.random() for name in (learner.nodes if unit == "episodes" else "ab")}
        actions = learner.ask(states)
        learner.tell(
            rewards := {name: rng.random() for name in (states if unit == "episodes" else structure.rewards)}
        )
        if unit == "episodes":
            ((node, state),) = states.items()
            rows.append(
                {
                    "episode": turn // 3,
                    "node": node,
                    "state": state,
                    "action": actions[node],
                    "reward": rewards[node],
                }
            )
        else:
            rows.append(states | actions | rewards)
    logged = bd.fit(structure, pd.DataFrame(rows), PLAIN).statistics
    for ours, theirs in zip(learner.posterior.statistics, logged, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert logged.mean.max() > 5


def test_no_agent_takes_an_illegal_action_and_nobody_may_report_one(unit):
    optimists = (
        [bd.Optimistic()] if unit == "episodes" else [bd.DORL(), bd.FactoredSCAL(0.1), bd.FactoredRmax()]
    )
    hopeful = bd.run(
        problem(unit),
        {str(n): one for n, one in enumerate(optimists)},
        seeds=1,
        keep_episodes=True,
        **{unit: 200},
    )
    for played in result(unit), hopeful:
        for kept in played["episodes"].children.values():
            assert LEGAL[kept["states"].values, kept["actions"].values].all()
            assert kept["actions"].any()
    learner, log = bd.Learner(problem(unit).structure, PLAIN), bd.runs.log_of(result(unit), "random")
    learner.ask({"first": "good"} if unit == "episodes" else dict.fromkeys("ab", "good"))
    with pytest.raises(bd.InputError, match="illegal"):
        learner.tell(
            *(
                ({"first": 0}, {"first": "repair"})
                if unit == "episodes"
                else ({"pay a": 0, "pay b": 0}, {"fix a": "repair"})
            )
        )
    with pytest.raises(bd.InputError, match="illegal"):
        bd.fit(problem(unit).structure, log.assign(**{"action" if unit == "episodes" else "fix a": "repair"}))


def tilted(classes):
    return {
        name: numpyro.sample(f"rows {n}", dist.Dirichlet(np.ones(table.shape)).to_event())
        if table.kind == "transition"
        else dist.Normal(numpyro.sample(f"means {n}", dist.Uniform(np.zeros(table.shape), 1).to_event()), 0.1)
        for n, (name, table) in enumerate(classes.items())
    }


def each_row(at):
    state, action = (at[name] for name in at if name != "class")
    return [np.equal(state, s) & np.equal(action, a) for s in STATES for a in ACTIONS]


PRIORS = {
    "conjugate": (priors.Dirichlet(), priors.NormalInverseGamma()),
    "known": (priors.Known(MOVES), priors.Known(PAYS)),
    "centred": (priors.Centred(MOVES, 3), priors.Centred(PAYS, 3)),
    "regression": (priors.Regression(each_row, noise=1, scale=5), priors.Regression(each_row)),
    "hierarchical": (priors.Hierarchical(), priors.Hierarchical()),
    "pooled": (priors.PooledRows(), priors.PooledRewards()),
    "numpyro": (priors.NumPyro(tilted, draws=300, warmup=200),) * 2,
}


@pytest.mark.parametrize("name", PRIORS)
def test_every_prior_learns_the_tables(unit, name):
    log, rng = bd.runs.log_of(result(unit), "random"), np.random.default_rng(0)
    for column in ["state"] if unit == "episodes" else ["a", "b"]:
        worn, known = (log[column] == "worn").to_numpy(), log[column].notna()
        log[column] = pd.Series(5 + np.where(worn, 1, -1) * np.abs(rng.normal(0, 1, len(log)))).where(known)
    log = log.drop(columns=log.filter(like="reading"))
    roots = {"initial@first": priors.Dirichlet()} if unit == "episodes" else {}
    found = bd.fit(problem(unit).structure, log, bd.Priors(*PRIORS[name], by_class=roots))
    assert_learned(found, unit, 0.25 if name == "regression" else 0.1)


@pytest.mark.parametrize("through", ["python", "gymnasium"])
def test_a_simulator_is_learned_however_the_run_is_cut_up(unit, through, tmp_path):
    simulator = bd.problems.as_simulator(problem(unit))
    if through == "gymnasium":
        check_env(Legal(env := bd.problems.to_gymnasium(simulator)), skip_render_check=True)
        if unit == "episodes":
            simulator = bd.problems.from_gymnasium(Machine(), reward_range=(0, 1), horizon=3)
        else:
            simulator = bd.problems.from_gymnasium(Readings(env), structure=simulator.structure)
    played = bd.run(simulator, {"a": bd.PSGRL(PLAIN)}, seeds=1, **{unit: 250})
    random = result(unit)["reward"].sel(agent="random").mean()
    assert played["reward"][..., 50:].mean() > (random + bd.plan(problem(unit)).value) / 2 - 0.05
    for length in 37, 60:
        extended = bd.run(simulator, {"a": bd.PSGRL(PLAIN)}, seeds=1, out=tmp_path, **{unit: length})
    np.testing.assert_array_equal(extended["reward"], played["reward"][..., :60])


class Legal(gymnasium.ActionWrapper):
    def action(self, action):
        return 0 * action


class Readings(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 10.0 * observation


class Machine(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.state, {}

    def step(self, action):
        reward, self.state = (
            PAYS[self.state, action],
            int(self.np_random.choice(2, p=MOVES[self.state, action])),
        )
        return self.state, reward, False, False, {}


def test_an_agent_may_assume_less_sharing(unit):
    structure = problem(unit).structure
    played = bd.run(
        problem(unit), {"a": bd.PSGRL(PLAIN, structure.unshare(structure.classes))}, seeds=1, **{unit: 600}
    )
    tables = bd.posterior_of(played, "a").mean().transitions
    assert not np.array_equal(tables["a"], tables["b"])
    assert late_regret(played, "a") < 0.1 * late_regret(result(unit), "random")


def test_regret_is_against_the_problem_in_force(unit, tmp_path):
    before = problem(unit)
    vector = before.vector.copy()
    vector[: before.structure.layout.rewards] = 1 - vector[: before.structure.layout.rewards]
    after, agents = before.structure.model(vector), {"random": bd.Random()}
    changing = bd.problems.Changing([before, after], [0, 45])
    for length in 50, 600:
        played = bd.run(changing, agents, seeds=2, keep_episodes=True, out=tmp_path, **{unit: length})
    unchanged = bd.run(after, agents, seeds=2, keep_episodes=True, **{unit: 600})
    np.testing.assert_array_equal(played["regret"][0, :, :45], result(unit)["regret"][1, :, :45])
    np.testing.assert_array_equal(played["regret"][0, :, 45:], unchanged["regret"][0, :, 45:])
    assert not np.allclose(played["regret"][0, :, :45], unchanged["regret"][0, :, :45])
    with pytest.raises(bd.InputError, match="begin at 0 and increase"):
        bd.problems.Changing([before, after], [0, 0])
    with pytest.raises(bd.InputError, match="another structure"):
        bd.problems.Changing([before, bd.problems.named("chain")], [0, 1])


def test_an_agent_written_with_public_names_learns(unit):
    played = bd.run(problem(unit), {"a": BestOfN(3, PLAIN)}, seeds=2, **{unit: 600})
    assert late_regret(played, "a") < 0.1 * late_regret(result(unit), "random")
    assert bd.posterior_of(played, "a").statistics.count.sum() == 600 * len(
        problem(unit).structure.conditionals
    )


@pytest.mark.parametrize(
    "name", ["learned", "intervals", "predictive_checks", "sharing", "edges", "regret_by_class"]
)
def test_every_diagnostic_of_a_posterior_has_something_to_say(unit, name):
    assert_learned(posterior(unit), unit)
    assert len(getattr(bd.diagnostics, name)(posterior(unit)))


@pytest.mark.parametrize("name", ["summary", "differences", "regret_growth", "coverage"])
def test_every_diagnostic_of_a_run_has_something_to_say(unit, name):
    arguments = ["sampling"] if name == "coverage" else []
    assert len(getattr(bd.diagnostics, name)(result(unit), *arguments))
