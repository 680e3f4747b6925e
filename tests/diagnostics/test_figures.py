"""What every plot promises: readable labels, the user's style and the user's axes."""

from functools import cache

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb

import bayes_damdp as bd
from bayes_damdp import diagnostics
from bayes_damdp.diagnostics.plot.labels import shortened
from tests.diagnostics.logs import chain_episodes

NODES = [f"Northern reservoir pumping station {side} intake line" for side in ("east", "west", "south")]
STATES = [f"pressure {where} the statutory operating band" for where in ("below", "within", "above")]
ACTIONS = ["keep the duty pump at its present speed", "switch to the standby pump and inspect"]
COLUMN = {
    "figure.figsize": (3.4, 2.5),
    "font.size": 8,
    "axes.prop_cycle": plt.cycler(color=["purple", "teal", "gold"]),
}


@cache
def posterior():
    graph, rng = nx.path_graph(NODES, nx.DiGraph), np.random.default_rng(0)
    graph.add_nodes_from(graph, states=STATES, actions=ACTIONS)
    priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1))
    rewards = [np.tile(pays, (3, 1)) for pays in ([0, 1], [1, 0], [0.5, 0.5])]
    seen = chain_episodes([np.full((3, 2, 3), 1 / 3)] * 2, rewards, 100, rng)
    return bd.Posterior(bd.Structure(graph, share="none", reward_range=(0, 1)), priors).observe(seen)


@cache
def safety():
    return diagnostics.decision(posterior(), draws=40)


ARGUMENTS = {
    "actions": lambda: [safety()],
    "decision": lambda: [safety()],
    "graph": lambda: [posterior().structure],
    "mean_rewards": lambda: [posterior()],
    "predictive_checks": lambda: [diagnostics.predictive_checks(posterior(), draws=40)],
    "regret_by_class": lambda: [diagnostics.regret_by_class(posterior(), draws=16)],
    "transitions": lambda: [posterior(), NODES[1]],
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_long_labels_fit_a_column_and_no_legend_covers_a_panel(name, tmp_path):
    with plt.rc_context(COLUMN):
        figure = getattr(bd.plot, name)(*ARGUMENTS[name]())
        figure.savefig(tmp_path / "figure.svg")
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
    assert (figure.get_figwidth(), box.x0 >= -0.01, box.x1 <= 3.41) == (3.4, True, True)
    drawn = (tmp_path / "figure.svg").read_text()
    assert "#800080" in drawn or "#008080" in drawn
    assert "#1f77b4" not in drawn
    for legend in filter(None, [*figure.legends, *(axes.get_legend() for axes in figure.axes)]):
        assert not any(legend.get_window_extent().overlaps(axes.bbox) for axes in figure.axes)
    for axes in figure.axes:
        labels = [label.get_text() for label in axes.get_yticklabels()]
        assert len(set(labels)) == len(labels)
        inside = [one for one in axes.get_yticklabels() if one.get_horizontalalignment() == "left"]
        assert all(one.get_window_extent().x1 <= axes.bbox.x1 for one in inside)
        assert axes.bbox.width > 0.6 * figure.bbox.width or name == "predictive_checks"


def test_a_plot_draws_on_axes_on_a_list_of_them_or_in_a_subfigure():
    figure = plt.figure()
    left, right = figure.subfigures(1, 2)
    first, *rest = left.subplots(3)
    for target in first, rest, right:
        assert bd.plot.decision(safety(), ax=target) is figure
    assert [axes.get_xlabel()[:4] for axes in left.axes + right.axes] == [
        *("loss", "loss", "valu"),
        *("loss", "valu", "prob"),
    ]
    assert (plt.get_fignums(), figure.get_figheight()) == ([figure.number], plt.rcParams["figure.figsize"][1])
    with pytest.raises(bd.InputError, match="axes or a figure"):
        bd.plot.decision(safety(), ax="left")


def test_nodes_have_the_colour_of_their_action_and_are_paler_the_less_sure():
    dots = bd.plot.actions(safety()).axes[0].collections[-1]
    rings, fills = dots.get_edgecolor()[:, :3], dots.get_facecolor()[:, :3]
    np.testing.assert_allclose(rings[:2], [to_rgb("C1"), to_rgb("C0")])
    np.testing.assert_allclose(fills[:2], rings[:2])
    assert fills[2].sum() > rings[2].sum() + 0.3  # the last node's actions are tied


def test_shortening_keeps_the_words_that_tell_labels_apart():
    assert shortened(NODES, 20) == ["Northern…east…", "Northern…west…", "Northern…south…"]


@given(st.lists(st.text("ab_ 1", max_size=30).map(lambda name: " ".join(name.split()))), st.integers(5, 20))
def test_shortened_labels_are_short_and_as_distinct_as_they_were(labels, longest):
    short = shortened(labels, longest)
    assert len(set(short)) == len(set(labels)) == len(set(zip(short, labels, strict=True)))
    assert all(len(one.partition(" #")[0]) <= longest for one in short)
    assert all(one == label for one, label in zip(short, labels, strict=True) if len(label) <= longest)
