import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import linprog

import bayes_damdp as bd
from bayes_damdp.agents import Optimistic
from bayes_damdp.agents.confidence import noise_width
from bayes_damdp.data import parse_log
from bayes_damdp.priors import Statistics
from tests.reference import chain, random_log, random_mdp, random_tables

MDP = random_tables(chain(), 1)


def after(agent, graph, mdp, episodes):
    """Return the agent's optimistic value after a random policy's episodes, and the counts by class."""
    seen = parse_log(mdp.structure, random_log(graph, mdp, episodes)).rows.dense()

    @jax.jit
    def learn(state):
        state, _ = jax.lax.scan(lambda state, one: (agent.update(state, one), None), state, seen)
        return state.optimum()[0], state.tally.statistics

    return jax.device_get(learn(agent.init(mdp.structure)))


def best_expectation(counts, radius, values):
    """Maximise over rows ``p`` with ``|p - empirical| <= d`` and ``sum(d) <= radius``."""
    if not counts.any():
        return values.max()
    row, eye, zeros, ones = counts / counts.sum(), np.eye(3), np.zeros(3), np.ones(3)
    limits = np.block([[eye, -eye], [-eye, -eye], [zeros, ones]])
    return -linprog([*-values, *zeros], limits, [*row, *-row, radius], [[*ones, *zeros]], [1]).fun


def test_on_a_chain_it_is_extended_value_iteration_with_the_papers_widths():
    scale, delta, k, layout = 0.1, 0.05, 61, MDP.structure.layout
    value, seen = after(Optimistic(delta, scale), MDP.structure.to_graph(), MDP, k - 1)
    share = delta / len(layout.classes)

    def beta(counts, parents, members):
        spread = 3 * np.log(2 / share) + 2 * parents * np.log(6 * members * k / share)
        return scale * np.sqrt(2 * spread / max(counts.sum(), 1))

    visits, means = layout.table(seen.count, "R(3x2)"), layout.table(seen.mean, "R(3x2)")
    rarity, squares = 6 * 3 * k / share, layout.table(seen.squares, "R(3x2)")
    assert visits.min() > 1
    student = squares * (rarity ** (4 / (visits - 1)) - 1)
    rewards = np.minimum(means + scale * np.sqrt(np.maximum(np.log(rarity), student) / visits), 1)
    values, first = rewards.max(1), layout.table(seen.count, "initial@0")
    for _ in range(2):
        rows = layout.table(seen.count, "P(3|3x2)")
        later = [[best_expectation(row, beta(row, 1, 2), values) for row in state] for state in rows]
        values = (rewards + later).max(1)
    assert value == pytest.approx(best_expectation(first, beta(first, 0, 1), values), rel=1e-5)
    assert value < 3


@pytest.mark.parametrize("seed", [2, 5])
def test_on_any_graph_it_is_optimistic(seed):
    graph, mdp = random_mdp(seed)
    assert bd.plan(mdp).value <= after(Optimistic(), graph, mdp, 300)[0] < len(graph)


def test_it_learns_and_faster_with_narrower_sets():
    agents = {"paper": Optimistic(), "narrow": Optimistic(scale=0.1), "random": bd.Random()}
    paper, narrow, random = bd.run(MDP, agents, episodes=2000, seeds=3)["regret"].sum(["seed", "episode"])
    assert 2 * narrow < paper < random / 2


@pytest.mark.parametrize("settings", [{"delta": 0}, {"scale": -1}, {"delta": "small"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(bd.InputError, match=next(iter(settings))):
        Optimistic(**settings).init(MDP.structure)


@given(st.integers(2, 10_000), st.floats(0.1, 30), st.floats(1e-3, 1e3))
def test_the_noise_width_holds_students_interval_and_is_not_much_wider(count, confidence, sd):
    seen = Statistics(np.array(count), np.array(0.0), np.array((count - 1) * sd**2), None)
    width = 2 * noise_width(seen, (-1, 1), confidence)
    missed = 2 * stats.t.sf(width * count**0.5 / sd, count - 1)
    assert np.exp(-confidence) / 20 < missed <= np.exp(-confidence)


def test_loud_noise_leaves_no_seed_stuck():
    arms = bd.DAMDP(chain(1, 1, 2), {0: [1.0]}, {0: [[0.3, 0.7]]}, reward_noise=3)
    regret = bd.run(arms, {"optimistic": Optimistic()}, episodes=10_000, seeds=20)["regret"]
    assert regret[..., -5000:].mean("episode").max() < 0.2
