import re
from itertools import pairwise

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.stats import ttest_rel

import bayes_damdp as bd
from bayes_damdp.diagnostics.sections.run import approximations, opening
from bayes_damdp.runs import structure_of
from tests.diagnostics.browser import CHROMIUM, visit
from tests.diagnostics.logs import chain_episodes
from tests.reference import chain, random_tables, uniform_graph

AWKWARD = ["<script>", r"$\x$", "_c"]
AGENT = "_<b>$x$"
needs_browser = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH")


@pytest.fixture(scope="module")
def result():
    structure = bd.Structure(
        uniform_graph(nx.path_graph(AWKWARD, nx.DiGraph)), share="none", reward_range=(0, 1)
    )
    return bd.run(
        random_tables(structure, 0),
        {AGENT: bd.PSGRL(), "random": bd.Random()},
        episodes=40,
        seeds=3,
    )


def test_the_regret_plot_draws_the_mean_cumulative_regret(result):
    axes = bd.plot.regret(result, ax=plt.gca()).axes[0]
    for line, expected in zip(axes.lines, result["regret"].cumsum("episode").mean("seed"), strict=True):
        np.testing.assert_allclose(line.get_ydata(), expected, rtol=1e-5)
    assert [label.get_text() for label in axes.get_legend().texts] == [r"_<b>\$x\$", "random"]


def test_the_concentration_plot_draws_regret_against_the_recorded_spread(result):
    main, *_, by_class = bd.plot.concentration(result).axes
    recorded = result["concentration"].to_dataset().sel(agent=AGENT)
    sd, visits, times = (recorded[name].values for name in ("posterior_sd", "visits", "recorded_episode"))
    shares, weights = sd[:, 1:] / sd[:, :1], visits[:, -1:]
    width = np.sqrt((shares**2 * weights).sum(-1) / weights.sum(-1)).mean(0)
    rates = [result["regret"][0, :, start:end].mean() for start, end in pairwise(times)]
    np.testing.assert_allclose(main.lines[0].get_data(), [width, rates], rtol=1e-5)
    named = list(recorded["class"]).index(by_class.get_legend().texts[0].get_text())
    np.testing.assert_allclose(by_class.lines[0].get_ydata(), shares.mean(0)[:, named], rtol=1e-5)


def test_a_runs_opening_gives_the_totals_and_says_what_could_be_luck(result):
    totals, close = result["regret"].sum("episode").mean("seed").values, result.copy(deep=True)
    assert opening(result)[0].endswith(f"policy's total, against {totals[1]:.3g} for random.")
    assert opening(result)[0].startswith(f"{AGENT} did best. In 40 episodes it fell {totals[0]:.3g} short")
    close["regret"].values[1] = close["regret"].values[0] + [[-0.01], [0.01], [0.02]]
    assert opening(close)[1] == "With 3 seeds, its lead over random could be luck."


def test_the_graph_plot_names_nodes_as_typed(result):
    figure = bd.plot.graph(structure_of(result))
    figure.canvas.draw()
    assert {"<script>", r"\$\x\$", "_c"} <= {label.get_text() for label in figure.findobj(Text)}


def test_differences_are_paired_by_seed(result):
    mine, theirs = result["regret"].astype(float).sum("episode").values
    expected = ttest_rel(theirs, mine).confidence_interval()
    table = bd.summary(result)
    np.testing.assert_allclose(table.loc["random", ["gap_low", "gap_high"]], expected)
    pair = bd.diagnostics.differences(result).loc[AGENT, "random"]
    np.testing.assert_allclose(-pair[["high", "low"]], expected)
    assert table.loc[AGENT, "ms_per_episode"] == pytest.approx(1000 * result["seconds"][0].mean() / 40)


def test_growth_has_the_papers_terms_and_the_measured_exponent(result):
    steady = result.copy(deep=True)
    steady["regret"].values[:] = np.diff(np.arange(41) ** 0.7)
    growth = bd.diagnostics.regret_growth(steady).sel(episode=4)
    np.testing.assert_allclose(growth["exponent"], 0.7, rtol=1e-5)
    assert growth["theorem"] == pytest.approx(3 * (3 * np.sqrt(6 * 4) + 2 * np.sqrt(18 * 4) + np.sqrt(3 * 4)))
    assert growth["flat_bound"] == pytest.approx(3 * np.sqrt(6 * 4 * 3))


def test_coverage_totals_the_seeds(result):
    measured = bd.diagnostics.coverage(result, AGENT, episodes=[1, 40])
    sets = measured.sel(region="confidence set")
    assert (sets["checked"].sel(recorded_episode=1) == 3).all()
    assert (sets["coverage"] == 1).all()
    assert (measured["radius"].diff("recorded_episode").mean("class") < 0).all()


def test_a_grid_has_a_row_and_a_panel_per_cell_and_lists_its_failures(tmp_path):
    (tmp_path / "grid.yaml").write_text(
        "{problem: chain, agents: [random], grid: {problem.failure: [0.1, 0.2, 7]}, episodes: 9, seeds: 2}"
    )
    grid = bd.runs.run_experiment(tmp_path / "grid.yaml")
    expected = grid["regret"][:2].sum("episode").mean("seed").to_series()
    np.testing.assert_allclose(bd.summary(grid)["regret"][expected.index], expected, rtol=1e-6)
    assert [axes.get_title() for axes in bd.plot.regret(grid).axes] == ["failure = 0.1", "failure = 0.2"]
    np.testing.assert_allclose(
        bd.plot.sweep(grid).axes[0].lines[0].get_ydata(orig=False), expected[:2], rtol=1e-6
    )
    assert list(sections(bd.report(grid, tmp_path))) == ["regret", "failures", "sweep", "concentration"]
    with pytest.raises(bd.InputError, match="lost its axis 'failure'"):
        bd.summary(grid.sel(failure=0.1))


def test_without_regret_the_best_agent_is_the_one_with_most_reward(result):
    unscored = result.copy()
    del unscored["regret"], unscored["optimal_value"]
    table, totals = bd.summary(unscored), result["reward"].sum("episode").mean("seed")
    np.testing.assert_allclose(table["gap"], totals.max() - totals, atol=1e-4)
    assert bd.plot.regret(unscored).axes[0].get_ylabel() == "cumulative reward"


def sections(page):
    return dict(re.findall(r'<section id="(\w+)">.*?class="finding">(.*?)</p>', page.read_text(), re.DOTALL))


@pytest.fixture(scope="module")
def reports(result, tmp_path_factory):
    """The reports on a run and on a posterior, and every text in their figures."""
    structure, rng, texts = structure_of(result), np.random.default_rng(0), set()
    shared = bd.Structure(structure.to_graph(), share="spaces", reward_range=(0, 1))
    rewards = [np.zeros((3, 2)), np.ones((3, 2)), np.zeros((3, 2))]
    seen = chain_episodes([rng.dirichlet(np.ones(3), (3, 2))] * 2, rewards, 100, rng)
    save = Figure.savefig

    def spy(figure, *arguments, **options):
        save(figure, *arguments, **options)
        texts.update(label.get_text() for label in figure.findobj(Text))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", spy)
        subjects = {"run": result, "posterior": bd.Posterior(shared).observe(seen)}
        return {name: bd.report(one, tmp_path_factory.mktemp(name)) for name, one in subjects.items()}, texts


def test_every_section_has_a_finding_and_a_figure(reports):
    common = {"decision", "owed", "learned", "transitions", "intervals", "predictive", "graph"}
    own = {
        "run": {"regret", "concentration", "growth", "calibration"},
        "posterior": {"recommendation", "sharing", "edges", "ranking"},
    }
    for name, page in reports[0].items():
        assert {path.stem for path in page.parent.glob("*.png")} == common | own[name]
        assert not any(re.search(r"\bnan\b", finding) for finding in sections(page).values())
    assert "keep_episodes" in reports[0]["run"].read_text().partition('id="omitted"')[2]
    found = sections(reports[0]["posterior"])
    assert r"sets $\x$ (in the rewards of" in found["sharing"]
    assert "“odd nodes apart” has the most" in found["ranking"]


def test_no_figure_reads_a_users_name_as_mathematics(reports):
    named = [label for label in reports[1] if "x" in label and "$" in label]
    assert len(named) > 5
    assert not any(map(is_math_text, named))


@needs_browser
@pytest.mark.parametrize("name", ["run", "posterior"])
def test_a_browser_shows_names_as_typed_and_asks_for_nothing(reports, name):
    page, requests, complaints = visit(reports[0][name])
    assert (requests, complaints, page["scripts"]) == ([reports[0][name].as_uri()], [], 0)
    assert all(label in page["text"] for label in AWKWARD + [AGENT] * (name == "run"))
    assert len(page["images"]) >= 8
    assert all(page["images"])


@needs_browser
def test_the_browser_check_notices_a_request_and_an_error(tmp_path):
    (tmp_path / "bad.html").write_text('<body><img src="missing.png"><script>undefined_name</script>')
    _, requests, complaints = visit(tmp_path / "bad.html")
    assert (tmp_path / "missing.png").as_uri() in requests
    assert "undefined_name" in str(complaints)


@needs_browser
def test_a_report_on_200_classes_stays_one_readable_page(tmp_path):
    rng = np.random.default_rng(0)
    seen = chain_episodes(rng.dirichlet(np.ones(2), (99, 2, 2)), rng.random((100, 2, 2)), 50, rng)
    page = visit(bd.report(bd.Posterior(chain(100, 2, 2, share="none")).observe(seen), tmp_path)).page
    assert "200 classes" in page["text"]
    assert "Left out" not in page["text"]
    assert page["overflow"] == 0
    assert page["height"] < 12_000


def test_sections_that_are_out_of_reach_say_so(tmp_path):
    lattice = uniform_graph(nx.grid_2d_graph(12, 12).to_directed())
    lattice.remove_edges_from([(u, v) for u, v in lattice.edges if u > v])
    page = bd.report(bd.Posterior(bd.Structure(lattice, share="spaces", reward_range=(0, 1))), tmp_path)
    omitted = page.read_text().partition('id="omitted"')[2]
    assert re.search(r"Is the decision safe\?</th><td>[^<]*too large", omitted)
    assert "keep_episodes" in omitted
    assert "Nothing was observed" in sections(page)["predictive"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "greedy"}, "must be a Policy"),
        ({"truth": random_tables(chain(4), 0)}, "other nodes"),
        ({"candidates": [chain()]}, "map names to structures"),
    ],
)
def test_a_wrong_argument_is_an_error_and_not_a_section(tmp_path, options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.report(bd.Posterior(chain()), tmp_path, **options)
    assert not any(tmp_path.iterdir())


def test_a_posteriors_report_opens_with_the_verdict_and_lists_a_stochastic_policy(tmp_path):
    zeros, rng = np.zeros((60, 1), int), np.random.default_rng(0)
    placebo = bd.Episode(zeros, rng.integers(2, size=zeros.shape), rng.random(zeros.shape))
    posterior = bd.Posterior(chain(1, 1, 2)).observe(placebo)
    advice, page = bd.recommend(posterior), bd.report(posterior, tmp_path)
    assert advice.keeps
    assert re.findall("<p>(.*?)</p>", page.read_text()) == advice.sentences()
    assert "<th>probability</th>" in page.read_text()
    assert "expected to lose" in sections(page)["decision"]


def test_a_runs_report_says_what_is_approximate(result):
    marked = result.copy()
    marked.attrs = result.attrs | {"approximations": '{"random": "it guesses"}'}
    assert approximations(marked).finding == "The results of random rest on an approximation: it guesses."
