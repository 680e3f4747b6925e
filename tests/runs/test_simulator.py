"""`run` on a plain Python simulator, and the episodes that a run keeps."""

import numpy as np
import pytest

import bayes_damdp as bd
from tests.reference import chain, random_tables

MDP = random_tables(chain(), 1)


class Line:
    """Three stations. Action 1 earns 1 at even states, action 0 at odd ones, and the states are random."""

    structure = MDP.structure

    def __init__(self, reference_value=None):
        self.reference_value, self.seeds = reference_value, []

    def reset(self, seed):
        self.seeds.append(seed)
        self.node, self.states = 0, np.random.default_rng(seed).integers(3, size=3).tolist()
        return {0: self.states[0]}

    def step(self, actions):
        node, self.node = self.node, self.node + 1
        following = {self.node: self.states[self.node]} if self.node < 3 else {}
        return {node: float(actions[node] != self.states[node] % 2)}, following


def test_a_simulator_is_learned_and_regret_is_against_its_reference(assert_same, tmp_path):
    line, agents = Line(3), {"psgrl": bd.PSGRL(), "random": bd.Random()}
    result = bd.run(line, agents, episodes=100, seeds=2, keep_episodes=True)
    assert result.attrs["regret_kind"].startswith("realised")
    np.testing.assert_array_equal(result["regret"], 3 - result["reward"])
    late = result["regret"][..., 50:].mean(["seed", "episode"])
    assert late[0] < 0.1
    assert late[1] == pytest.approx(1.5, abs=0.3)
    assert (len(line.seeds), len(set(line.seeds))) == (400, 200)  # both agents met the same noise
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
    fitted, recovered = bd.fit(MDP.structure, log[:60]), bd.posterior_of(result, "psgrl", 1, episode=20)
    np.testing.assert_allclose(recovered.mean().vector, fitted.mean().vector, atol=1e-5)
    np.testing.assert_array_equal(recovered.episodes.actions, fitted.episodes.actions)
    np.testing.assert_allclose(bd.runs.truth_of(result).vector, MDP.vector)
    with pytest.raises(bd.InputError, match="keep_episodes"):
        bd.runs.log_of(bd.run(MDP, {"psgrl": bd.PSGRL()}, episodes=1, seeds=1), "psgrl")
