"""Rewards that would steer a policy in silence, and honest ones that resemble them."""

from typing import NamedTuple

import jax
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import bayes_damdp as bd


def shop(reward_range=(0, 1), **attributes):
    graph = nx.DiGraph()
    graph.add_node("shop", **{"states": 1, "actions": 1} | attributes)
    return bd.Structure(graph, share="none", reward_range=reward_range)


SHOP = shop()
TILL = bd.FactoredStructure(
    {"open": 2}, {"do": 1}, {"open": ["open"]}, {"sales": ["open"]}, share="none", reward_range=(0, 1)
)
SALES = np.random.default_rng(0).random(40)
LEARNERS = pytest.mark.parametrize(
    ("structure", "states", "name"),
    [(SHOP, {}, "shop"), (TILL, {"open": 1}, "sales")],
    ids=["graph", "steps"],
)


class Counts(NamedTuple):
    """A user's own likelihood: Poisson rewards with a Gamma prior."""

    events: float = 1.0
    visits: float = 1.0

    def bind(self, block):
        return Counts(np.ones(block.size), np.ones(block.size))

    def model(self, observations):
        rate = numpyro.sample("rate", dist.Gamma(self.events, self.visits).to_event(1))
        numpyro.sample("observed", dist.Poisson(rate[observations.cell]), obs=observations.value)
        return rate

    def update(self, statistics):
        return Counts(self.events + statistics.count * statistics.mean, self.visits + statistics.count)

    def sample(self, key):
        return dist.Poisson(jax.random.gamma(key, self.events) / self.visits)

    def mean(self):
        return self.events / self.visits


def days(rewards):
    return pd.DataFrame({"reward": rewards, "state": 0, "action": 0})


def total(posterior):
    return posterior.statistics.count[: posterior.layout.rewards].sum()


@pytest.mark.parametrize("wrong", [[-99] * 12, [11.01], [-10.01, 1e6]])
def test_a_far_reward_is_refused_with_its_line_and_the_remedies(wrong):
    log = days([*SALES, *wrong])
    with pytest.raises(
        bd.InputError, match=rf"row 40: node 'shop': the reward {wrong[0]} is.*missing=.*widen"
    ):
        bd.fit(SHOP, log)
    assert total(bd.fit(SHOP, log, missing=wrong)) == 40
    assert total(bd.fit(shop((-100, 1e5)), log)) == len(log)
    with pytest.raises(bd.InputError, match=f"row 40: the reward {wrong[0]} is over"):
        bd.fit(TILL, pd.DataFrame({"open": 1, "do": 0, "sales": log["reward"], "step": log.index})[::-1])


def test_a_reward_within_ten_widths_counts():
    assert total(bd.fit(SHOP, days([*SALES, 11, -10]))) == 42
    assert total(bd.fit(shop((0, 400)), days([*SALES, 999]))) == 41


def test_codes_are_missing_however_they_are_written_unless_they_are_labels(tmp_path):
    structure = shop(states=[-1, 1], actions=2)
    (tmp_path / "log.csv").write_text(
        "state;action;reward\n-1;0;0,5\n-99;0;1\n1;-1;1\n1;1;-99,00\n1;1;K.A.\n1;1;-1\n1;1;-99,9\n"
    )
    seen = bd.fit(structure, tmp_path / "log.csv", missing=[-99, -1, "k.a.", -99.9]).episodes
    assert seen.states[:3, 0].tolist() == [0, -1, 1]
    assert seen.actions[2, 0] == -1
    np.testing.assert_equal(seen.rewards[:, 0], [0.5, 1, 1, *[np.nan] * 4])
    assert total(bd.fit(SHOP, days(np.float32([0.5, -99.9])), missing=[-99.9])) == 1
    with pytest.raises(bd.InputError, match=r"such as \[-99\]"):
        bd.fit(SHOP, days(SALES), missing=-99)


@LEARNERS
def test_a_learner_refuses_a_far_reward_and_goes_on(structure, states, name):
    learner = bd.Learner(structure, bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(1)))
    learner.ask(states)
    with pytest.raises(bd.InputError, match=f"'{name}': the reward 1000 is over.*give None.*widen"):
        learner.tell({name: 1000})
    learner.tell({name: pd.NA})
    assert total(learner.posterior) == 0


@LEARNERS
def test_a_users_own_likelihood_says_which_rewards_a_learner_takes(structure, states, name):
    learner = bd.Learner(structure, bd.Priors(bd.priors.Dirichlet(), Counts()))
    learner.ask(states)
    with pytest.raises(bd.InputError, match=f"'{name}': the reward is -1, but.*whole numbers from 0"):
        learner.tell({name: -1})
    learner.tell({name: 1000})
    assert total(learner.posterior) == 1


def test_a_users_own_likelihood_says_which_rewards_a_log_may_have():
    log = days([0] * 999 + [1000])
    for prior in Counts(), bd.priors.Categorical([0, 1000]):
        assert total(bd.fit(SHOP, log, bd.Priors(reward=prior))) == 1000
    with pytest.raises(bd.InputError, match=r"row 2: node 'shop': the reward is 0\.5, but"):
        bd.fit(SHOP, days([0, 1, 0.5]), bd.Priors(reward=Counts()))


def test_true_tables_may_pay_anything():
    noisy = bd.DAMDP(SHOP, {"shop": [1.0]}, {"shop": [[0.5]]}, reward_noise=30)
    agent = bd.PSGRL(bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(30)))
    result = bd.run(noisy, {"a": agent}, episodes=50, seeds=1, keep_episodes=True)
    log = bd.runs.log_of(result, "a")
    assert log["reward"].max() > 11
    assert total(bd.fit(SHOP, log)) == 50
    log.loc[3, "reward"] = -9999
    with pytest.raises(bd.InputError, match=r"row 3: .*-9999 is over"):
        bd.fit(SHOP, log)


def test_changing_a_frame_changes_no_posterior():
    posterior = bd.fit(SHOP, log := days(SALES))
    log.loc[0, "reward"] = 7
    assert posterior.episodes.rewards[0, 0] == SALES[0]


def test_a_terminal_payoff_is_no_observation():
    structure = shop(states=2, terminal={1: 500})
    assert total(bd.fit(structure, days([0.5, 500]).assign(state=[0, 1]))) == 1


def test_an_id_with_a_thousands_separator_is_its_own():
    assert total(bd.fit(SHOP, days(SALES[:3]).assign(episode=["1", "1,000", "2.0"]))) == 3
