import json
from pathlib import Path

import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.runs.job import Job

GRID = """
problem: {name: chain, supply: 2}
priors:
  swept: {transition: Dirichlet}
agents:
  ours: {type: psgrl, priors: swept}
  random:
grid:
  problem.failure: [0.1, 1.5, 0.4]
  priors.swept.transition.concentration: [0.5, 2]
episodes: 30
seeds: 2
"""


@pytest.fixture
def write(tmp_path):
    def written(text):
        (path := tmp_path / "experiment.yaml").write_text(text)
        return path

    return written


def test_each_cell_is_the_plain_run_and_a_failing_one_loses_no_other(write, tmp_path, played, compilations):
    agents = {"ours": bd.PSGRL(bd.Priors(bd.priors.Dirichlet(2))), "random": bd.Random()}
    plain = bd.run(bd.problems.named("chain", failure=0.4), agents, episodes=30, seeds=2)
    compilations.clear()
    bd.runs.run_experiment(write(GRID), out=tmp_path)
    assert not compilations
    result = bd.load_result(tmp_path / "result.nc")
    assert result["regret"].dims == ("failure", "transition_concentration", "agent", "seed", "episode")
    assert result["regret"].sel(failure=1.5).isnull().all()
    assert [failure["cell"]["failure"] for failure in json.loads(result.attrs["failures"])] == [1.5] * 4
    assert json.loads(result.attrs["settings"])["problem"] == {"name": "chain", "supply": 2}
    assert "jax" in json.loads(result.attrs["versions"])
    cells = bd.runs.cells_of(result)
    labels, cell = cells[-1]
    assert (len(cells), list(labels.values())) == (4, [0.4, 2])
    for name in "regret", "optimal_value", "concentration/posterior_sd":
        np.testing.assert_array_equal(cell[name], plain[name])
    assert bd.posterior_of(cell, "ours").priors.transition.concentration == 2
    with pytest.raises(bd.InputError, match="cell_of"):
        bd.posterior_of(result, "ours")


def test_an_agent_that_fails_while_playing_can_be_corrected_alone(write, tmp_path, played):
    text = "problem: chain\npriors:\n"
    text += "  p: {transition: {type: Dirichlet}, reward: {type: Categorical, values: [0, 1, %s]}}\n"
    text += "agents: {psgrl: {priors: p}, random: }\nepisodes: 30\nseeds: 2"
    result = bd.runs.run_experiment(write(text % 3), out=tmp_path)
    assert "not one of the prior's values" in json.loads(result.attrs["failures"])[0]["error"]
    assert list(bd.runs.cell_of(result).indexes["agent"]) == ["random"]
    played.clear()
    result = bd.runs.run_experiment(write(text % 2), out=tmp_path)
    assert result["regret"].notnull().all()
    assert sum(stop - start for start, stop in played) == 60


def test_every_agent_meets_the_same_fresh_truth_per_seed(write):
    text = "problem: chain\ntruth: p\npriors: {p: {}}\nagents: {a: random, b: random}\nepisodes: 5\nseeds: 3"
    result = bd.runs.run_experiment(write(text))
    assert len(set(result["optimal_value"].values)) == 3
    assert bd.plan(bd.runs.truth_of(result, 2)).value == pytest.approx(result["optimal_value"][2])
    np.testing.assert_array_equal(*result["reward"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes:", "epsiodes:", "line 11: unknown key 'epsiodes'; the nearest is 'episodes'"),
        ("supply", "suply", "line 2: unknown setting 'suply'; the nearest is 'supply'"),
        ("chain", "chian", "nearest is 'chain'"),
        ("problem.failure", "problem.faliure", "nearest is 'failure'"),
        ("problem.failure", "problme.failure", "line 9: unknown section"),
        ("priors.swept.", "priors.swpt.", "line 10: .*nearest is 'swept'"),
        (".transition.", ".transitoin.", "nearest is 'transition'"),
        (".concentration", ".concentraton", "nearest is 'concentration'"),
        ("priors: swept", "priors: sweep", "line 6: .*nearest is 'swept'"),
        ("priors: swept", "prior: swept", "line 6: .*nearest is 'priors'"),
        (", priors: swept", "", "line 4: nothing uses the priors 'swept'"),
        ("priors: swept", "priors: {transitoin: Dirichlet}", "line 6: .*nearest is 'transition'"),
        ("priors: swept", "share: all, priors: swept", "line 6: share: unknown value"),
        ("random:", "randm:", "line 7: .*nearest is 'random'"),
        ("[0.5, 2]", "[2, 2.0]", "repeated"),
        ("[0.5, 2]", "[]", "list of values"),
        ("[0.5, 2]", str(list(range(1, 4000))), "limit"),
        ("[0.1, 1.5, 0.4]", "[1.5]", "must be a probability"),
        ("episodes", "steps", "number of episodes"),
        ("episodes: 30", "episodes: 2000000000", "limit"),
        ("seeds: 2", "seeds: many", "line 12"),
        ("seeds: 2", "seeds: 100000", "limit of 1,000,000 trials"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(write, tmp_path, old, new, message):
    with pytest.raises(bd.InputError, match=message):
        bd.runs.run_experiment(write(GRID.replace(old, new)), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_flat_baseline_is_left_out_where_it_does_not_fit_unless_asked_for(monkeypatch):
    monkeypatch.setattr(Job, "run", lambda job, **options: job)
    monkeypatch.setattr("bayes_damdp.model.graph.flat.MAX_FLAT_CELLS", 10)
    with pytest.warns(UserWarning, match="psrl is left out"):
        assert list(bd.runs.run_experiment("chain").points[0].trials) == ["psgrl"]
    with pytest.raises(bd.InputError, match="too large for a flat agent"):
        bd.runs.run_experiment("chain", agents=["psgrl", "psrl"])


@pytest.mark.parametrize("name", ["figure2", "figure6"])
def test_every_cell_of_the_papers_files_can_be_built(name, monkeypatch):
    monkeypatch.setattr(Job, "run", lambda job, **options: job)
    job = bd.runs.run_experiment(Path(__file__).parents[2] / "experiments" / f"{name}.yaml", seeds=1)
    assert [row for cell in job.points for row in cell.trials.values() if isinstance(row, Exception)] == []


def test_settings_as_people_type_them(write):
    stated = "{problem: {Name: chain}, agents: {r: {Type: Random}}, grid: {problem.failure: [.1, .5]}}"
    assert bd.runs.run_experiment(write(stated), episodes=2, seeds=1)["failure"].values.tolist() == [0.1, 0.5]


def test_a_grid_plays_only_what_its_axes_change_and_can_be_extended(write, tmp_path, played):
    text = "{problem: chain, episodes: 10, seeds: 1, grid: {agents.a.priors.transition.concentration: %s},"
    text += "agents: {a: {type: psgrl, priors: {transition: Dirichlet}}, random: }}"
    first = bd.runs.run_experiment(write(text % [1, 2]), out=tmp_path)
    assert sum(stop - start for start, stop in played) == 30
    wider = bd.runs.run_experiment(write(text % [0.5, 1, 2]), out=tmp_path)
    assert sum(stop - start for start, stop in played) == 40
    np.testing.assert_array_equal(wider["regret"][1:], first["regret"])
    cell = bd.runs.cell_of(wider, transition_concentration=0.5)
    assert bd.posterior_of(cell, "a").priors.transition.concentration == 0.5
    with pytest.raises(bd.InputError, match="this run lacks"):
        bd.runs.run_experiment(write(text % [1, 3]), out=tmp_path)


def test_a_network_takes_settings_and_an_agent_may_share_nothing(write, tmp_path, monkeypatch):
    monkeypatch.setattr(Job, "run", lambda job, **options: job)
    (tmp_path / "pipe.csv").write_text("from,to,capacity,failure\na,b,3,0.5\nb,c,3,0\n")
    text = "problem: {name: pipe.csv, supply: 3}\nagents: {psgrl: {share: none}}\nseeds: 1"
    setup = bd.runs.run_experiment(write(text)).points[0].trials["psgrl"][0].setup
    assert setup.environment.optimum == pytest.approx(1.5 + 1.5)
    setup = (
        bd.runs.run_experiment(write(text.replace("pipe.csv", "chain"))).points[0].trials["psgrl"][0].setup
    )
    assert len(setup.environment.structure.classes) < len(setup.prior.structure.classes) == 6
