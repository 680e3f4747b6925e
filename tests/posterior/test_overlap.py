"""Logs that repeat, complete or only resemble what a posterior has counted."""

from dataclasses import replace
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.data import to_log
from bayes_damdp.files import netcdf
from tests.files.stored import store
from tests.posterior.test_mistakes import SALES, SHOP, days, shop, total
from tests.reference import chain

PRIORS = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(1))
CHAIN, MACHINE = chain(3, 2, 2), store.factored()
STORED = Path(store.__file__).parent / "v1"


def orders(rng, count=30):
    rows = {"episode": np.arange(3 * count) // 3 + 100, "node": [0, 1, 2] * count}
    rows |= {name: rng.integers(2, size=3 * count) for name in ("state", "action")}
    return pd.DataFrame(rows | {"reward": rng.random(3 * count)})


def steps(rng, count=45):
    rows = {"unit": np.repeat(["a", "b"], count), "step": np.tile(range(count), 2)}
    return pd.DataFrame(rows | {name: rng.integers(2, size=2 * count) for name in "xya"}).assign(
        r=rng.random(2 * count)
    )


def assert_same(one, other):
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-6), one.statistics, other.statistics)


def restored(posterior, folder):
    posterior.save(folder / "posterior.nc")
    return bd.load_posterior(folder / "posterior.nc")


@settings(max_examples=25)
@given(st.integers(0, 10**6))
@pytest.mark.parametrize(("structure", "draw"), [(CHAIN, orders), (MACHINE, steps)], ids=["graph", "steps"])
def test_patchy_exports_and_then_a_full_one_give_what_the_full_one_gives(structure, draw, seed):
    rng, posterior = np.random.default_rng(seed), bd.Posterior(structure, PRIORS)
    full = draw(rng)
    whole = posterior.update(full)
    for start in rng.permutation([0, 20, 40]):
        blank = (rng.random(full.shape) < 0.2) & (np.arange(full.shape[1]) >= 2)
        posterior = posterior.update(full.mask(blank)[start : start + 50].sample(frac=0.9, random_state=rng))
    posterior = posterior.update(full)
    assert_same(posterior, whole)
    assert replace(posterior.log_counts, rows_repeated=0) == whole.log_counts
    assert posterior.log_counts.rows_repeated == 3 * 45
    assert_same(whole.prior().observe(posterior.episodes), whole)


@pytest.mark.parametrize(("structure", "draw"), [(CHAIN, orders), (MACHINE, steps)], ids=["graph", "steps"])
def test_late_rewards_alone_complete_a_stored_posterior(structure, draw, tmp_path):
    full = draw(np.random.default_rng(0))
    late, reward = full.index % 7 == 0, full.columns[-1]
    early = restored(bd.fit(structure, full.assign(**{reward: full[reward].mask(late)}), PRIORS), tmp_path)
    export = full[late].assign(**dict.fromkeys(full.columns[2:-1]))
    assert_same(early.update(export), bd.fit(structure, full, PRIORS))
    with pytest.raises(bd.InputError, match=r"row 14: .*the reward -99 is over"):
        early.update(export.assign(**{reward: export[reward].mask(export.index == 14, -99)}))


def test_a_sparse_log_is_completed_too(tmp_path):
    structure = bd.problems.finite_mdp([[[1]]], [[0]], 400, 0, reward_range=(0, 1)).structure
    log = pd.DataFrame({"episode": range(3000), "node": 0, "state": 0, "action": 0, "reward": 0.5})
    early = restored(bd.fit(structure, log.assign(reward=log["reward"][:2000]), PRIORS), tmp_path)
    assert (early.episodes, early.rows.shape) == (None, (3000, 400))
    assert total(early.update(log[1000:])) == 3000


@pytest.mark.parametrize(
    ("first", "second"),
    [("%Y-%m-%d", "%d.%m.%Y"), ("%m/%d/%Y", "%m/%d/%Y"), ("%d/%m/%y", "%d/%m/%y"), ("%Y%m%d", "%Y%m%d")],
)
@pytest.mark.parametrize("again", [0, 5, 7])
def test_an_overlap_of_any_length_counts_once(first, second, again):
    log, dates = days(SALES[:20]), pd.date_range("2026-03-02", periods=20)
    posterior = bd.fit(SHOP, log.assign(episode=dates.strftime(first))[:8], PRIORS)
    posterior = posterior.update(log.assign(episode=dates.strftime(second))[again:])
    assert posterior.episodes.rewards[:, 0].tolist() == SALES[:20].tolist()
    assert (total(posterior), posterior.log_counts.rows_repeated) == (20, 8 - again)


def test_months_that_looked_like_days_are_recognised_when_more_follow():
    log = days(SALES[:20]).assign(episode=pd.date_range("2026", periods=20, freq="MS").strftime("%d/%m/%Y"))
    assert total(bd.fit(SHOP, log[:10], PRIORS).update(log)) == 20


def test_ids_too_long_for_a_float_are_told_apart():
    log = days(SALES).assign(episode=10**18 + np.arange(40))
    assert total(bd.fit(SHOP, log[:30], PRIORS).update(log[20:])) == 40


@pytest.mark.parametrize(("shared", "changed", "refused"), [(40, 4, 1), (40, 5, 0), (5, 1, 1), (4, 1, 0)])
def test_an_overlap_that_nearly_agrees_is_refused_and_any_other_is_new(shared, changed, refused):
    posterior, log = bd.fit(SHOP, days(SALES), PRIORS), days(SALES[:shared])
    log.loc[2 : 1 + changed, "reward"] = 0
    if refused:
        with pytest.raises(
            bd.InputError, match=f"row 2: this episode differs.* {changed} such among {shared}"
        ):
            posterior.update(log)
    else:
        assert total(posterior.update(log)) == 40 + shared


def test_sites_that_number_their_episodes_alike_each_count_once():
    sites = [days(np.random.default_rng(seed).integers(2, size=80)) for seed in range(12)]
    posterior = bd.Posterior(SHOP, PRIORS)
    for stop in 40, 60, 80, 80:
        for log in sites:
            posterior = posterior.update(log[:stop])
        assert total(posterior) == 12 * stop


def test_a_short_log_that_may_agree_by_chance_is_not_dropped_in_silence():
    posterior = bd.fit(SHOP, days([1]), PRIORS)
    with pytest.raises(bd.InputError, match=r"by chance.*ids of their own"):
        posterior.update(days([1]))
    assert total(posterior.update(days([0]))) == 2
    named = days([1]).assign(episode="order 7")
    assert total(posterior.update(named).update(named)) == 2


@pytest.mark.parametrize(
    ("structure", "agent", "length"),
    [(CHAIN, bd.PSGRL(PRIORS), "episodes"), (MACHINE, bd.FactoredPSRL(PRIORS), "steps")],
    ids=["graph", "steps"],
)
def test_a_runs_own_log_adds_only_what_came_later(structure, agent, length, tmp_path):
    result = bd.run(store.truth(structure), {"a": agent}, seeds=2, keep_episodes=True, **{length: 30})
    whole, early = bd.posterior_of(result, "a"), bd.posterior_of(result, "a", episode=10)
    for posterior in whole, restored(early, tmp_path):
        assert_same(posterior.update(bd.runs.log_of(result, "a")), whole)
    assert total(whole.update(bd.runs.log_of(result, "a", seed=1))) == 2 * total(whole)


def test_the_log_of_many_units_comes_back():
    posterior = bd.fit(MACHINE, steps(np.random.default_rng(0)), PRIORS)
    assert_same(bd.fit(MACHINE, to_log(MACHINE, posterior.episodes), PRIORS), posterior)


def test_episodes_are_the_whole_history_or_none(tmp_path):
    log = orders(np.random.default_rng(0))
    first = bd.fit(CHAIN, log[:45], PRIORS)
    bare, longer = first.prior().with_statistics(first.statistics), first.on(chain(4, 2, 2))
    for posterior in bare, restored(first.keeping(None), tmp_path), longer:
        later = posterior.update(log[45:])
        assert later.episodes is restored(later, tmp_path).episodes is later.rows is None
    assert bare.observe(first.episodes).episodes is None
    assert len(first.observe(first.episodes).update(log[30:]).episodes.states) == 45
    assert total(first.keeping(None).update(log)) == 90


def test_a_wider_range_keeps_the_episodes_and_another_graph_their_hashes(tmp_path):
    posterior = bd.fit(SHOP, days(SALES), PRIORS).on(shop((0, 100)))
    assert len(posterior.update(days([*SALES, 50])).episodes.states) == 41
    log = orders(np.random.default_rng(0))
    moved = restored(bd.fit(CHAIN, log, PRIORS).on(chain(4, 2, 2)), tmp_path)
    with pytest.raises(bd.InputError, match=r"row 60: this is the first of 10 episodes.*only their hashes"):
        moved.update(log[60:])
    assert total(moved.update(orders(np.random.default_rng(1)))) == 180


def test_an_export_that_completes_what_was_counted_on_another_graph_is_refused(tmp_path):
    log = orders(np.random.default_rng(0))
    waiting = log.assign(reward=log["reward"][:30], action=log["action"].mask(log["node"] == 2))
    moved = restored(bd.fit(CHAIN, waiting, PRIORS).on(chain(4, 2, 2)), tmp_path)
    with pytest.raises(bd.InputError, match=r"row 30: this is the first of 20 episodes"):
        moved.update(log[30:])
    other_node = log[log["node"] == 2].assign(node=3)
    assert total(moved.update(other_node)) == total(moved) + 30


@pytest.mark.parametrize(("kind", "log"), list(zip(["graph", "factored"], store.logs(), strict=True)))
def test_a_posterior_of_version_1_knows_its_log(kind, log, tmp_path):
    path = STORED / f"posterior_{kind}_default.nc"
    posterior = bd.load_posterior(path)
    assert_same(restored(posterior, tmp_path).update(log), posterior)
    dataset = netcdf.load(path, "posterior").to_dataset()
    without = dataset.drop_vars(["states", "actions", "rewards", "following"], errors="ignore")
    netcdf.save(xr.DataTree(without), tmp_path / "hashes.nc")
    with pytest.raises(bd.InputError, match="only their hashes"):
        restored(bd.load_posterior(tmp_path / "hashes.nc"), tmp_path).update(log)


def test_episodes_that_end_early_are_completed():
    graph = nx.path_graph(3, nx.DiGraph)
    graph.add_nodes_from(graph, states=["ill", "well"], actions=2, terminal={"well": 1})
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    rows = [(7, 0, "ill", 1, 0.25), (7, 1, "well", 1, None), (8, 0, "ill", 0, 0.5), (8, 1, "ill", 0, 0.5)]
    log = pd.DataFrame(rows, columns=["episode", "node", "state", "action", "reward"])
    whole = bd.fit(structure, log, PRIORS)
    assert_same(bd.fit(structure, log[:3], PRIORS).update(log), whole)
    written = to_log(structure, whole.episodes)
    assert len(written) == 5
    assert_same(whole.update(written.eval("episode = episode + 7")), whole)
    with pytest.raises(bd.InputError, match=r"row 2: node 2 is in state 'ill', but nothing follows"):
        whole.update(log[2:3].assign(episode=7, node=2))
