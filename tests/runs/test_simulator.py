"""`run` on a plain Python simulator, and the episodes that a run keeps."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import bayes_damdp as bd
from tests.reference import chain, random_tables

MDP = random_tables(chain(), 1)
SEEDS = []


class Line:
    """Three stations. Action 1 earns 1 at even states, action 0 at odd ones, and the states are random."""

    structure = MDP.structure

    def __init__(self, reference_value=None):
        self.reference_value = reference_value

    def reset(self, seed):
        SEEDS.append(seed)
        self.node, self.states = 0, np.random.default_rng(seed).integers(3, size=3).tolist()
        return {0: self.states[0]}

    def step(self, actions):
        node, self.node = self.node, self.node + 1
        following = {self.node: self.states[self.node]} if self.node < 3 else {}
        return {node: float(actions[node] != self.states[node] % 2)}, following


def test_a_simulator_is_learned_and_regret_is_against_its_reference(assert_same, tmp_path):
    SEEDS.clear()
    line, agents = Line(3), {"psgrl": bd.PSGRL(), "random": bd.Random()}
    result = bd.run(line, agents, episodes=100, seeds=2, keep_episodes=True)
    assert result.attrs["regret_kind"].startswith("realised")
    np.testing.assert_array_equal(result["regret"], 3 - result["reward"])
    late = result["regret"][..., 50:].mean(["seed", "episode"])
    assert late[0] < 0.1
    assert late[1] == pytest.approx(1.5, abs=0.3)
    assert (len(SEEDS), len(set(SEEDS))) == (400, 200)  # both agents met the same noise
    assert result["concentration"]["model_error"].isnull().all()
    assert bd.runs.truth_of(result) is None
    for episodes in 33, 100:
        extended = bd.run(Line(3), agents, episodes=episodes, seeds=2, keep_episodes=True, out=tmp_path)
    assert_same(extended, result)


def test_without_a_reference_there_is_only_reward():
    result = bd.run(Line(), {"random": bd.Random()}, episodes=5, seeds=1)
    assert (result.attrs["regret_kind"], set(result.data_vars)) == ("none", {"reward", "seconds"})


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda actions: {0: 1.0}, "two things"),
        (lambda actions: ({0: 1.0}, {1: "far"}), "unknown state 'far'"),
    ],
)
def test_a_simulator_that_breaks_the_protocol_is_named(step, message):
    line = Line()
    line.step = step
    with pytest.raises(bd.InputError, match=f"the simulator, in episode 1: .*{message}"):
        bd.run(line, {"random": bd.Random()}, episodes=5, seeds=1)


def test_the_kept_log_gives_the_agents_posterior():
    result = bd.run(MDP, {"psgrl": bd.PSGRL()}, episodes=60, seeds=2, keep_episodes=True)
    log = bd.runs.log_of(result, "psgrl", seed=1)
    np.testing.assert_allclose(log.groupby("episode")["reward"].sum(), result["reward"][0, 1], atol=1e-5)
    recovered = bd.posterior_of(result, "psgrl", 1, episode=20)
    fitted = bd.fit(MDP.structure, log[:60], recovered.priors)
    np.testing.assert_allclose(recovered.mean().vector, fitted.mean().vector, atol=1e-5)
    np.testing.assert_array_equal(recovered.episodes.actions, fitted.episodes.actions)
    np.testing.assert_allclose(bd.runs.truth_of(result).vector, MDP.vector)
    with pytest.raises(bd.InputError, match="keep_episodes"):
        bd.runs.log_of(bd.run(MDP, {"psgrl": bd.PSGRL()}, episodes=1, seeds=1), "psgrl")


class Wearing(Line):
    """Pays less the more often action 1 has been taken, in any episode."""

    def __init__(self, rate=0.01):
        self.rate, self.taken = rate, 0

    def step(self, actions):
        self.taken += actions[self.node]
        rewards, states = super().step(actions)
        return {node: paid * (1 - self.rate) ** self.taken for node, paid in rewards.items()}, states


def test_each_trial_has_its_own_simulator_however_the_run_is_cut_up(assert_same, tmp_path, short_chunks):
    def run(episodes, seeds, **options):
        agents = {"one": bd.Random(), "same": bd.Random()}
        return bd.run(given, agents, episodes=episodes, seeds=seeds, **options)

    given = Wearing()
    whole = run(30, 2)
    np.testing.assert_array_equal(whole["reward"][0], whole["reward"][1])
    np.testing.assert_array_equal(run(30, [1])["reward"], whole["reward"][:, 1:])
    run(11, 2, out=tmp_path)
    assert_same(run(30, 2, out=tmp_path), whole)
    assert given.taken == 0


def test_a_simulator_without_memory_is_not_played_again(tmp_path):
    for episodes in 60, 61:
        SEEDS.clear()
        bd.run(Line(), {"a": bd.Random()}, episodes=episodes, seeds=1, out=tmp_path)
    assert len([seed for seed in SEEDS if seed]) == 2  # the first episode, to tell, and the new one


def lake(layout):
    gymnasium = pytest.importorskip("gymnasium")
    env = gymnasium.make("FrozenLake-v1", desc=layout)
    return bd.problems.from_gymnasium(env, reward_range=(0, 1), horizon=3)


def scaled(factor):
    class Scaled(Line):
        def step(self, actions):
            rewards, states = super().step(actions)
            return {node: factor * paid for node, paid in rewards.items()}, states

    return Scaled()


@pytest.mark.parametrize(
    ("make", "first", "other"),
    [(Wearing, 0.01, 0.02), (scaled, 1.0, 0.5), (lake, ["SF", "HG"], ["SH", "FG"])],
)
def test_only_the_same_simulator_resumes_a_folder(tmp_path, make, first, other):
    for episodes in 2, 3:
        bd.run(make(first), {"a": bd.Random()}, episodes=episodes, seeds=1, out=tmp_path)
    with pytest.raises(bd.InputError, match=r"simulator.* differ"):
        bd.run(make(other), {"a": bd.Random()}, episodes=3, seeds=1, out=tmp_path)


HASHING = """
import random, gymnasium
from bayes_damdp.environments.identity import content_of
env = gymnasium.make("Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3")
env.reset(seed=0)
print(content_of([env, {"north", "south", "east"}, random.Random(1), lambda x: x in {"a", "b"}]))
"""


def test_a_simulators_hash_is_the_same_in_every_process(request):
    pytest.importorskip("gymnasium")
    command = [sys.executable, "-c", HASHING]
    assert len({subprocess.check_output(command, cwd=request.config.rootpath) for _ in range(2)}) == 1


def test_a_simulator_that_cannot_be_copied_is_refused_unless_it_asks_to_be_shared(tmp_path):
    class Connected(Line):
        def __init__(self):
            self.line = threading.Lock()

    with pytest.raises(bd.InputError, match="__deepcopy__"):
        bd.run(Connected(), {"a": bd.Random()}, episodes=2, seeds=1)
    Connected.__deepcopy__ = lambda self, memo: self
    for episodes in 2, 3:
        result = bd.run(Connected(), {"a": bd.Random()}, episodes=episodes, seeds=1, out=tmp_path)
    assert result["reward"].notnull().sum() == 3


def test_what_true_tables_simulate_is_never_taken_for_a_slip():
    noisy = bd.DAMDP(MDP.structure, MDP.transitions, MDP.rewards, reward_noise=100)
    result = bd.run(bd.problems.as_simulator(noisy), {"a": bd.Random()}, episodes=5, seeds=1)
    assert abs(result["reward"]).max() > 50
