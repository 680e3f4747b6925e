"""Files of every released format open whole, with the numbers that their own release gave."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayes_damdp as bd
from bayes_damdp.agents.saved import StoredLearner
from bayes_damdp.priors import Dirichlet, NormalInverseGamma
from tests.files.stored import store

STORED = Path(__file__).parent / "stored"
NUMBERS = {
    listed.parent / name: numbers
    for listed in sorted(STORED.glob("v*/numbers.json"))
    for name, numbers in json.loads(listed.read_text()).items()
}


@pytest.mark.parametrize("path", NUMBERS, ids=lambda path: path.relative_to(STORED).as_posix())
def test_a_stored_file_gives_the_numbers_that_it_gave(path):
    found = store.numbers_in(path)
    assert found.keys() == NUMBERS[path].keys()
    for name, expected in NUMBERS[path].items():
        if name in ("where", "advice"):
            assert found[name] == expected
        else:
            np.testing.assert_allclose(found[name], expected, rtol=1e-6, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("kind", ["graph_default", "graph_flat", "factored_default", "factored_flat"])
def test_a_learner_of_version_1_without_priors_has_that_versions_defaults(kind, tmp_path):
    bd.Learner.load(STORED / "v1" / f"learner_{kind}.nc").save(tmp_path / "again.nc")
    priors = bd.Learner.load(tmp_path / "again.nc").agent.priors
    assert (priors.transition, priors.reward) == (Dirichlet(), NormalInverseGamma())


@pytest.mark.parametrize("kind", ["graph", "factored"])
def test_a_learner_without_a_posterior_keeps_every_array_of_its_state(kind, tmp_path):
    bd.Learner.load(path := STORED / "v1" / f"learner_{kind}_optimistic.nc").save(tmp_path / "again.nc")
    old, new = (xr.load_datatree(one) for one in (path, tmp_path / "again.nc"))
    kept = StoredLearner(new).progress
    for leaf in old["state"].data_vars.values():
        if (name := leaf.attrs["leaf"]).startswith(".told.course") or kind == "graph":
            now = (
                name.replace(".told.course", ".schedule") if kind == "factored" else f".schedule.agent{name}"
            )
            np.testing.assert_equal(kept[now], leaf.values)
