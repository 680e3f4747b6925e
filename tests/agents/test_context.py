"""A context reaches any agent in every loop, and an agent that ignores it is said to."""

import json
from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import bayes_damdp as bd
from bayes_damdp.agents import Context
from bayes_damdp.agents.factored import ComputedPolicy

CONTEXT = {"sun": bd.Interval(0, 10), "day": ["work", "rest"]}
NODE = nx.DiGraph()
NODE.add_node(0, states=1, actions=2)
GRAPH = bd.Structure(NODE, share="none", reward_range=(0, 1), context=CONTEXT)
FACTORED = bd.FactoredStructure(
    {"x": 2}, {0: 2}, {"x": ["x"]}, {"r": [0]}, share="none", reward_range=(0, 1), context=CONTEXT
)


class Weather(NamedTuple):
    day: str
    sun: float


def _fixed(action, states, key):
    return action


class Sunny:
    """Takes action 1 when the sun is above 5, and adds up the sun that it has seen."""

    def init(self, structure):
        return Context.of(structure), jnp.zeros(())

    @staticmethod
    def policy(state, key):
        structure, action = state[0].structure, (state[0]["sun"] > 5).astype(jnp.int32)[None]
        if isinstance(structure, bd.FactoredStructure):
            return ComputedPolicy.of(structure, _fixed, action)
        return bd.Policy(action, bd.Policy.local(structure, lambda node, state: 0).rules)

    @staticmethod
    def update(state, observed):
        return state[0], state[1] + jnp.nansum(state[0].seen_in(observed)["sun"])

    @staticmethod
    def posterior(state):
        return float(state[1])


class Stall:
    """Pays 1 for the action that `Sunny` takes."""

    def __init__(self, structure):
        self.structure = structure

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        return self.shown()

    def shown(self):
        self.context = Weather("work", self.random.uniform(0, 10))
        return {0: 0} if self.structure.unit == "episode" else {"x": 0}

    def step(self, actions):
        paid = float(actions[0] == (self.context.sun > 5))
        return ({0: paid}, {}) if self.structure.unit == "episode" else ({"r": paid}, self.shown())


class OneState(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(gymnasium.wrappers.TransformAction(env, np.atleast_1d, gymnasium.spaces.Discrete(2)))
        self.observation_space = gymnasium.spaces.Discrete(1)

    def observation(self, observation):
        return 0


def by_gymnasium(simulator):
    env = bd.problems.to_gymnasium(simulator)
    if simulator.structure is FACTORED:
        return bd.problems.from_gymnasium(env, structure=FACTORED)
    return bd.problems.from_gymnasium(OneState(env), reward_range=(0, 1), horizon=1, context=CONTEXT)


@pytest.mark.parametrize("wrap", [lambda simulator: simulator, by_gymnasium], ids=["python", "gymnasium"])
@pytest.mark.parametrize("structure", [GRAPH, FACTORED], ids=["graph", "factored"])
def test_a_simulator_supplies_the_context_to_a_run(structure, wrap):
    length = {f"{structure.unit}s": 20}
    result = bd.run(wrap(Stall(structure)), {"sunny": Sunny()}, seeds=1, keep_episodes=True, **length)
    assert (result["reward"] == 1).all()
    log = bd.runs.log_of(result, "sunny")[:20]
    assert log["sun"].nunique() == 20
    np.testing.assert_array_equal(log["action" if structure is GRAPH else "0"], log["sun"] > 5)


def test_the_compiled_loop_gives_the_context_and_says_who_ignores_it():
    problem = bd.DAMDP(
        GRAPH, rewards={0: lambda at: 1.0 * (at["action"] == (at["sun"] > 5))}, initial={0: [1]}
    )
    result = bd.run(problem, {"sunny": Sunny(), "blind": bd.Optimistic()}, episodes=20, seeds=1)
    assert not result["regret"].sel(agent="sunny").any()
    remarks = json.loads(result.attrs["approximations"])
    assert [name for name, remark in remarks.items() if "ignores the context" in remark] == ["blind"]
    with pytest.raises(bd.InputError, match="as it is, or write a simulator"):
        bd.problems.as_simulator(problem)


@pytest.mark.parametrize(
    ("structure", "agent", "ignores"),
    [
        (GRAPH, bd.PSGRL(), False),
        (GRAPH, bd.PSGRL(bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(1))), True),
        (GRAPH, bd.PSRL(), True),
        (FACTORED, bd.FlatPSRL(), True),
        (FACTORED, bd.DORL(), True),
    ],
)
def test_a_learner_says_whether_it_ignores_the_context(structure, agent, ignores):
    assert ("ignores the context" in bd.Learner(structure, agent=agent).approximation) == ignores


def test_each_ticket_keeps_its_context_in_a_file_and_can_correct_it(tmp_path):
    learner = bd.Learner(GRAPH, agent=Sunny())
    assert [learner.start(sun).ask(context=Weather("rest", sun)) for sun in (2, 7)] == [{0: 0}, {0: 1}]
    learner.save(tmp_path / "learner.nc")
    learner = bd.Learner.load(tmp_path / "learner.nc", agent=Sunny())
    learner.tickets[7].tell({0: 1})
    learner.tickets[2].tell({0: 1}, context={"sun": 3, "day": "work"})
    assert learner.posterior == 7 + 3


def test_a_missing_context_and_the_old_flag_are_named():
    class Silent(Stall):
        def shown(self):
            return {0: 0}

    class Old(Sunny):
        contextual = True

    for call, message in [
        (lambda: bd.run(Silent(GRAPH), {"it": Sunny()}, episodes=1, seeds=1), "must set self.context"),
        (lambda: bd.Learner(GRAPH, agent=Old()), "sets contextual = True"),
        (lambda: bd.Learner(bd.problems.named("chain").structure, agent=Sunny()), "needs a context"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            call()


def test_a_stored_log_of_rows_keeps_its_inputs(tmp_path):
    agent = bd.PSGRL(
        bd.Priors(
            bd.priors.Dirichlet(),
            bd.priors.Model(lambda at: dist.Normal(at["sun"] + numpyro.sample("level", dist.Normal()), 1)),
        )
    )
    (learner := bd.Learner(GRAPH, agent=agent)).save(tmp_path / "learner.nc")
    loaded = bd.Learner.load(tmp_path / "learner.nc", agent=agent)
    assert jax.tree.map(np.shape, loaded.state.belief.folded) == jax.tree.map(
        np.shape, learner.state.belief.folded
    )


def test_a_real_action_reaches_an_environment_as_its_number():
    variables = {"x": bd.Interval(-1.2, 0.6), "v": bd.Interval(-0.07, 0.07)}, {"push": bd.Interval(-1, 1)}
    scopes = {"x": ["x"], "v": ["v"]}, {"r": ["push"]}
    structure = bd.FactoredStructure(*variables, *scopes, share="none", reward_range=(-1, 100))
    car = bd.problems.from_gymnasium("MountainCarContinuous-v0", structure=structure)
    car.reset(0)
    assert car.step({"push": 0.37})[0]["r"] == pytest.approx(-0.1 * 0.37**2)
