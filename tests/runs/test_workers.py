"""Batches of seeds, as on a GPU, and a Dask cluster of real processes on loopback."""

import os
import signal
import threading

import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.runs import workers
from tests.reference import chain, random_tables

MDP = random_tables(chain(), 1)
AGENT = bd.PSGRL(bd.Priors(bd.priors.Dirichlet(), bd.priors.NormalInverseGamma()))


@pytest.mark.parametrize("fresh", [False, True])
def test_a_batch_of_seeds_plays_as_they_do_alone(tmp_path, played, fresh):
    truths = [random_tables(chain(), seed) for seed in range(3)]

    def run(episodes, **options):
        problem = (lambda key, each=iter(truths): next(each)) if fresh else MDP  # noqa: B008
        return bd.run(problem, {"a": AGENT}, episodes=episodes, seeds=[5, 1, 8], **options)

    run(13, batch=3, out=tmp_path)
    batched = run(40, batch=3, out=tmp_path)
    assert sum(stop - start for start, stop in played) == 40
    alone = run(40)
    for name in "regret", "reward", "concentration/posterior_sd", "concentration/model_error":
        np.testing.assert_allclose(batched[name], alone[name], atol=1e-4)
    np.testing.assert_array_equal(*(bd.posterior_of(r, "a", 8).statistics.count for r in (batched, alone)))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options |= {"local_directory": tmp_path_factory.mktemp("dask"), "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_same_bits_though_a_worker_is_killed(
    client, assert_same, tmp_path, monkeypatch, short_chunks
):
    def run(**options):
        return bd.run(MDP, {"a": AGENT}, episodes=60, seeds=4, **options)

    local = run()
    assert_same(run(client=client), local)
    wait, calls, killed = workers.Cluster.next, iter(range(10**6)), threading.Event()

    def killing(self):
        if next(calls) == 5:
            os.kill(next(iter(client.cluster.workers.values())).pid, signal.SIGKILL)
            killed.set()
        return wait(self)

    monkeypatch.setattr(workers.Cluster, "next", killing)
    assert_same(run(client=client, out=tmp_path), local)
    assert killed.is_set()


def test_the_command_line_reaches_a_scheduler_by_address(client, command, tmp_path, played):
    options = "--agents", "random", "--episodes", "20", "--seeds", "2", "--out", tmp_path
    assert command("run", "chain", *options, "--scheduler", client.scheduler.address)[0] == 0
    assert bd.load_result(tmp_path / "result.nc")["regret"].notnull().all()
    assert not played


def test_a_worker_with_another_version_plays_nothing(client, monkeypatch):
    monkeypatch.setattr(workers, "versions", lambda own=workers.versions(): own | {"jax": "0.1"})  # noqa: B008
    with pytest.raises(bd.InputError, match=r"a worker has jax .*, and this process 0\.1"):
        bd.run(MDP, {"a": bd.Random()}, episodes=5, seeds=1, client=client)


def test_a_chunk_that_dask_gives_up_on_is_sent_again(client, tmp_path, monkeypatch, short_chunks):
    fuse, here = tmp_path / "fuse", os.getpid()

    class Counting:
        """Pays by how many episodes it has had, and ends its worker's process once."""

        structure, episodes = MDP.structure, 0

        def reset(self, seed):
            self.node, self.episodes = 0, self.episodes + 1
            if self.episodes == 4 and os.getpid() != here and fuse.exists():
                fuse.unlink()
                os._exit(1)
            return {0: 0}

        def step(self, actions):
            self.node += 1
            return {self.node - 1: 1 / self.episodes}, {self.node: 0} if self.node < 3 else {}

    fuse.touch()
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    result = bd.run(Counting(), {"a": bd.Random()}, episodes=8, seeds=2, client=client)
    np.testing.assert_allclose(result["reward"][0], np.tile(3 / np.arange(1, 9), (2, 1)))
    assert not fuse.exists()


def test_a_client_must_be_one():
    pytest.importorskip("distributed")
    with pytest.raises(bd.InputError, match="Client"):
        bd.run(MDP, {"a": bd.Random()}, client="cluster")
