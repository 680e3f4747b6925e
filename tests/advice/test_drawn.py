import numpy as np
import pandas as pd
import pytest

import bayes_damdp as bd
from bayes_damdp.advice.drawn import drawn_values


@pytest.mark.parametrize("prior", [bd.priors.PooledRows(), bd.priors.Dirichlet()])
def test_drawing_only_the_rows_in_use_leaves_the_values_distribution_alone(prior, monkeypatch):
    rng = np.random.default_rng(0)
    tables = rng.dirichlet(np.ones(4), (4, 3)), rng.random((4, 3))
    structure = bd.problems.finite_mdp(*tables, 2, 0, reward_range=(0, 1), terminal={3: 5}).structure
    log = pd.DataFrame({"episode": np.arange(80) // 2, "node": np.arange(80) % 2, "reward": 0.5})
    log = log.assign(state=rng.integers(3, size=80), action=rng.integers(3, size=80))
    log.loc[(log.node == 1) & (log.action.shift() == 1), ["state", "reward"]] = 3, 5
    posterior = bd.fit(structure, log, bd.Priors(prior))
    policies = [bd.Policy.local(structure, lambda node, state, own=own: own) for own in (1, 2)]
    whole = np.array([bd.evaluate(posterior, policy, draws=4000) for policy in policies])
    np.testing.assert_allclose(drawn_values(posterior, policies, 4000, 0), whole, 1e-12)
    monkeypatch.setattr("bayes_damdp.planning.finite.chain.LARGE_TABLE", 0)
    some = np.array(drawn_values(posterior, policies, 4000, 1))
    assert (abs(some.mean(1) - whole.mean(1)) < 4 * whole.std(1) * np.sqrt(2 / 4000)).all()
    assert some.std(1) == pytest.approx(whole.std(1), rel=0.1)
