import networkx as nx
import numpy as np
import pytest
from matplotlib.text import Text

import bayes_damdp as bd
from bayes_damdp.runs import structure_of
from tests.reference import random_tables, uniform_graph

AWKWARD = ["<script>", r"$\x$", "_c"]


@pytest.fixture(scope="module")
def result():
    structure = bd.Structure(
        uniform_graph(nx.path_graph(AWKWARD, nx.DiGraph)), share="none", reward_range=(0, 1)
    )
    return bd.run(
        random_tables(structure, 0), {"_<b>$x$": bd.PSGRL(), "random": bd.Random()}, episodes=40, seeds=3
    )


def test_the_regret_plot_draws_the_mean_cumulative_regret(result):
    axes = bd.plot.regret(result).axes[0]
    for line, expected in zip(axes.lines, result["regret"].cumsum("episode").mean("seed"), strict=True):
        np.testing.assert_allclose(line.get_ydata(), expected, rtol=1e-5)
    assert [label.get_text() for label in axes.get_legend().texts] == [r"_<b>\$x\$", "random"]


def test_the_concentration_plot_draws_the_recorded_spread(result):
    figure = bd.plot.concentration(result)
    name = figure.axes[1].get_legend().texts[0].get_text().replace(r"\$", "$")
    expected = result["concentration"]["posterior_sd"].sel({"class": name})[0].mean("seed")[1:]
    assert len(figure.axes) == 3
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata(), expected)


def test_the_graph_plot_names_nodes_as_typed(result):
    figure = bd.plot.graph(structure_of(result))
    figure.canvas.draw()
    assert {"<script>", r"\$\x\$", "_c"} <= {label.get_text() for label in figure.findobj(Text)}


def test_the_report_is_one_page_in_which_users_text_stays_text(result, tmp_path):
    page = bd.report(result, tmp_path).read_text()
    assert {path.name for path in tmp_path.iterdir()} >= {
        "report.html",
        "regret.png",
        "concentration.png",
        "graph.png",
    }
    assert "&lt;script&gt;" in page
    assert not any(fragment in page for fragment in ("<script", "<b>", "http://", "https://"))
    assert page.count("<th>_&lt;b&gt;$x$</th><td>R@_c</td>") == 1
