import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import bayes_damdp as bd
from bayes_damdp.problems import from_gymnasium, to_gymnasium

DIAMOND = bd.problems.named("diamond9")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [lambda: DIAMOND, lambda: DIAMOND.model, lambda: from_gymnasium("FrozenLake-v1", reward_range=(0, 1))],
)
def test_any_problem_passes_check_env(make):
    check_env(to_gymnasium(make()), skip_render_check=True)


def test_the_environment_pays_what_the_planner_expects():
    env, solution, totals = to_gymnasium(DIAMOND), bd.plan(DIAMOND), np.zeros(400)
    counts = DIAMOND.structure.wiring.action_counts
    for seed in range(len(totals)):
        (seen, info), ended = env.reset(seed=seed), False
        while not ended:
            cells = seen["states"].clip(0) * counts + seen["actions"].clip(0)
            action = np.zeros(3, int)
            action[: len(info["nodes"])] = solution.policy.choose(seen["layer"], cells)
            seen, reward, ended, _, info = env.step(action)
            totals[seed] += reward
            assert not info["replaced"]
    assert abs(totals.mean() - solution.value) < 4 * totals.std() / np.sqrt(len(totals))


def test_masked_samples_are_legal_and_others_are_replaced():
    env, replaced = to_gymnasium(DIAMOND), {True: 0, False: 0}
    env.action_space.seed(0)
    for masked in [True, False] * 10:
        (_, info), ended = env.reset(seed=0), False
        while not ended:
            *_, ended, _, info = env.step(env.action_space.sample(info["action_mask"] if masked else None))
            replaced[masked] += len(info["replaced"])
    assert replaced[True] == 0 < replaced[False]


class Echo(gymnasium.Env):
    """Shows the last action, pays 1, and ends after two steps."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.steps += 1
        return action, 1, self.steps == 2, False, {}


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([[2], [3]], start=[[1], [0]]), 6),
        (spaces.Dict(b=spaces.MultiBinary(2), a=spaces.Tuple([spaces.Discrete(2)] * 2)), 16),
    ],
)
def test_any_discrete_environment_is_a_chain_that_ends(space, size):
    simulator = from_gymnasium(Echo(space), reward_range=(1, 2), horizon=3)
    node = simulator.structure.nodes[0]
    assert (len(node.actions), simulator.structure.reward_range) == (size, {"R": (1, 2)})
    assert simulator.reset(0)[0] in node.states
    steps = [simulator.step({step: node.actions[-1]}) for step in range(3)]
    assert steps == [({0: 1}, {1: node.actions[-1]}), ({1: 1}, {2: "ended"}), ({2: 0}, {})]


def test_a_time_limit_is_the_horizon_and_never_a_state():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=3)
    simulator = from_gymnasium(lake, reward_range=(0, 1), horizon=6)
    simulator.reset(0)
    assert [simulator.step({step: 0})[1] for step in range(3)] == [{1: 0}, {2: 0}, {}]
    assert (len(simulator.structure.nodes), simulator.structure.nodes[1].terminal) == (3, {"ended": 0})

    unregistered = gymnasium.wrappers.TimeLimit(Echo(spaces.Discrete(2)), 1)
    simulator = from_gymnasium(unregistered, reward_range=(0, 1), horizon=3)
    simulator.reset(0)
    with pytest.raises(bd.InputError, match="truncated after 1 of 3"):
        simulator.step({0: 0})


@pytest.mark.parametrize(
    ("env", "horizon", "message"),
    [
        ("CartPole-v1", None, "not discrete"),
        ("Blackjack-v1", None, "give the horizon"),
        ("FrozenLak-v1", None, "FrozenLake"),
        (Echo(spaces.MultiBinary(60)), 3, "too many values"),
    ],
)
def test_an_unsuitable_environment_is_refused(env, horizon, message):
    with pytest.raises(bd.InputError, match=message):
        from_gymnasium(env, reward_range=(0, 1), horizon=horizon)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(bd.InputError, match=r"pip install 'bayes-damdp\[gym\]'$"):
        to_gymnasium(DIAMOND)
