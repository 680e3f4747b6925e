"""The plot of a transition table."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import bayes_damdp as bd
from bayes_damdp.diagnostics.plot.tables import PITCH
from tests.reference import chain

PRIORS = bd.Priors(bd.priors.Dirichlet(1.0), bd.priors.Normal(1))


def fitted(states, moves):
    log = pd.DataFrame({"episode": np.arange(2 * len(moves)) // 2, "node": [0, 1] * len(moves)})
    return bd.fit(chain(2, states, 1), log.assign(state=np.ravel(moves), action=0, reward=0.5), PRIORS)


def test_it_draws_the_beta_intervals_of_prior_and_posterior_on_the_axes_given():
    figure, axes = plt.subplots()
    posterior = fitted(2, [(0, 1)] * 7 + [(0, 0)])
    assert bd.plot.transitions(posterior, 1, ax=axes, draws=4000) is figure
    exact, starts = (stats.beta([1] * 4, [1] * 4), stats.beta([2, 8, 1, 1], [8, 2, 1, 1])), [0, PITCH] * 2
    for dots, bars, beta in zip(axes.lines, axes.collections, exact, strict=True):
        ends = np.array(bars.get_segments())[..., 0].T - starts
        np.testing.assert_allclose(dots.get_xdata() - starts, beta.mean())
        np.testing.assert_allclose(ends, beta.interval(0.9), atol=0.025)
    assert [words.get_text() for words in axes.get_yticklabels()] == ["0, 0 (seen 8)", "1, 0 (seen 0)"]


def test_of_a_large_table_it_keeps_what_was_seen_and_says_so():
    axes = bd.plot.transitions(fitted(30, [(29, 17)] * 3), 1, draws=20).axes[0]
    assert "72 of 900 entries" in axes.get_title()
    assert axes.get_yticklabels()[-1].get_text() == "29, 0 (seen 3)"
    assert axes.texts[-1].get_text() == "17"
