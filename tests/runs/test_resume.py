"""A run gives the same bits however it is interrupted or extended, and its folder is never mixed up."""

import errno
import subprocess
import sys
import time
from dataclasses import dataclass

import jax
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.runs import checkpoints, scheduler, workers
from tests.reference import chain, random_tables

MDP = random_tables(chain(), 1)
AGENTS = {"psgrl": bd.PSGRL(), "random": bd.Random()}


def run(out=None, problem=MDP, agents=AGENTS, episodes=1000, seeds=3, **options):
    return bd.run(problem, agents, episodes=episodes, seeds=seeds, out=out, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def whole():
    return run()


@pytest.mark.parametrize("first", [500, 437])
def test_extending_computes_only_what_is_new(whole, assert_same, tmp_path, played, first):
    run(tmp_path, episodes=first, seeds=2)
    played.clear()
    assert_same(run(tmp_path), whole)
    assert sum(stop - start for start, stop in played) == 2 * (3 * 1000 - 2 * first)
    played.clear()
    assert_same(run(tmp_path), whole)
    assert not played
    assert_same(bd.load_result(tmp_path / "result.nc"), whole)


@pytest.mark.parametrize("fatal", [7, 8, 21])
def test_a_full_disk_stops_the_run_and_the_same_call_continues(
    whole, assert_same, tmp_path, monkeypatch, short_chunks, played, fatal
):
    write, writes = checkpoints.write_bytes, iter(range(10**6))

    def filling(path, content):
        if next(writes) >= fatal:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_bytes", filling)
        with pytest.raises(OSError, match="No space"):
            run(tmp_path)
    played.clear()
    monkeypatch.setattr(scheduler, "CHUNK_SECONDS", 2)
    assert_same(run(tmp_path), whole)
    assert sum(stop - start for start, stop in played) < 6000


def test_an_interrupt_keeps_what_was_played_and_any_length_from_there_works(
    assert_same, tmp_path, monkeypatch, short_chunks
):
    wait, calls, options = workers.Threads.next, iter(range(10**6)), {"agents": {"a": bd.PSGRL()}, "seeds": 1}
    with monkeypatch.context() as patch:
        patch.setattr(workers.Threads, "next", lambda self: wait(self) if next(calls) < 12 else interrupt())
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, episodes=10**6, **options)
    done = int(np.load(next(tmp_path.rglob("*.state")))["progress"][0])
    assert done >= 12
    assert_same(run(tmp_path, episodes=done, **options), run(episodes=done, **options))


def interrupt():
    raise KeyboardInterrupt


VICTIM = """
import sys, bayes_damdp as bd
from bayes_damdp.runs import scheduler
from tests.reference import chain, random_tables
scheduler.CHUNK_SECONDS, scheduler.SAVING_SHARE = 0.001, 1e9
bd.run(random_tables(chain(), 1), {"random": bd.Random()}, episodes=10**7, seeds=2, out=sys.argv[1])
"""


def test_a_running_process_holds_its_folder_and_killing_it_harms_nothing(assert_same, tmp_path, request):
    options = {"agents": {"random": bd.Random()}, "seeds": 2}
    with subprocess.Popen([sys.executable, "-c", VICTIM, tmp_path], cwd=request.config.rootpath) as victim:
        try:
            while victim.poll() is None and len(list(tmp_path.glob("checkpoints/*.5"))) < 2:
                time.sleep(0.005)
            with pytest.raises(bd.InputError, match="another run is using"):
                run(tmp_path, **options)
        finally:
            victim.kill()
    episodes = 100 + max(np.load(path)["progress"][0] for path in tmp_path.rglob("*.state"))
    assert_same(run(tmp_path, episodes=episodes, **options), run(episodes=episodes, **options))


@dataclass(frozen=True)
class Tuned(bd.Random):
    unused: float = 0.0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"problem": random_tables(chain(), 2)}, "problem"),
        ({"problem": bd.DAMDP(MDP.structure, MDP.transitions, MDP.rewards, reward_noise=0.2)}, "problem"),
        ({"agents": {"a": bd.PSGRL(bd.Priors(bd.priors.Dirichlet(2.0))), "b": Tuned()}}, "priors"),
        ({"agents": {"a": bd.PosteriorMean(), "b": Tuned()}}, "agent"),
        ({"agents": {"a": bd.PSGRL(), "b": Tuned(1.0)}}, "agent"),
        ({"agents": {"a": bd.PSGRL()}}, "agents"),
        ({"episodes": 9}, "longer"),
        ({"seeds": 1}, "more seeds"),
        ({"keep_episodes": True}, "keep_episodes"),
    ],
)
def test_other_settings_are_refused_and_change_nothing(tmp_path, change, reason):
    options = {"agents": {"a": bd.PSGRL(), "b": Tuned()}, "episodes": 10, "seeds": 2}
    run(tmp_path, **options)
    before = contents(tmp_path)
    with pytest.raises(bd.InputError, match=f"other settings.*{reason}"):
        run(tmp_path, **options | change)
    assert contents(tmp_path) == before


def test_a_result_from_elsewhere_is_never_overwritten(whole, tmp_path):
    bd.save_result(whole, tmp_path / "result.nc")
    before = contents(tmp_path)
    with pytest.raises(bd.InputError, match="not on record"):
        run(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.state", lambda content: content[:-40]),
        ("*.state", lambda content: content.replace(b"memory", b"memoir")),
        ("*.0", lambda content: content.replace(b"regret", b"regres")),
        ("*.0", lambda content: content.replace(b"PK\1\2-\3-\0\0", b"PK\1\2-\3-\0\1")),  # "encrypted"
    ],
)
def test_a_damaged_checkpoint_costs_only_its_own_trial(whole, assert_same, tmp_path, played, pattern, damage):
    run(tmp_path)
    path = next(tmp_path.rglob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    played.clear()
    with pytest.warns(UserWarning, match="damaged"):
        assert_same(run(tmp_path), whole)
    assert sum(stop - start for start, stop in played) == 1000


class Pausing:
    """Holds a key and a fixed policy, and draws both anew on the host every tenth episode."""

    def __init__(self):
        self._resumed = []

    def init(self, structure):
        return bd.Policy.local(structure, lambda node, state: 0), jax.random.key(0)

    @staticmethod
    def policy(state, key):
        return state[0]

    @staticmethod
    def update(state, episode):
        return state

    def pauses(self, state, episodes):
        return list(range(0, episodes + 1, 10))

    def resume(self, state, episode, key):
        self._resumed.append(episode)
        seed = np.concatenate([jax.random.key_data(key), jax.random.key_data(state[1])])
        choices = np.random.default_rng(seed).integers(2, size=len(state[0].choices), dtype=np.int32)
        return bd.Policy(choices, state[0].rules), key


def test_an_agent_works_on_the_host_once_at_each_pause(assert_same, tmp_path):
    agent = Pausing()
    for episodes in 20, 25, 40:
        extended = run(tmp_path, agents={"a": agent}, episodes=episodes, seeds=[4])
    assert agent._resumed == [0, 10, 20, 30, 40]
    assert_same(extended, run(agents={"a": agent}, episodes=40, seeds=[4]))
    state, regret = agent.init(MDP.structure), extended["regret"].values.reshape(4, 10)
    for decade in range(4):
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(4), 3), 10 * decade)
        state = agent.resume(state, 10 * decade, key)
        np.testing.assert_allclose(regret[decade], bd.plan(MDP).value - bd.evaluate(MDP, state[0]), atol=1e-5)


def test_a_change_to_an_agents_code_is_not_resumed(tmp_path):
    class Mine(bd.Random):
        def init(self, structure):
            return super().init(structure)

    problem = bd.problems.named("chain")
    bd.run(problem, {"mine": Mine()}, episodes=2, seeds=1, out=tmp_path)
    bd.run(problem, {"mine": Mine()}, episodes=3, seeds=1, out=tmp_path)
    Mine.init = lambda self, structure: bd.Random().init(structure)
    with pytest.raises(bd.InputError, match="other settings"):
        bd.run(problem, {"mine": Mine()}, episodes=4, seeds=1, out=tmp_path)
