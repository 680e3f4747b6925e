"""The counting routine, against NumPy's own moments of all the numbers at once."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_damdp.model import Observations
from bayes_damdp.priors.statistics import Statistics, accumulate, accumulate_running, no_rounding, pool

CELLS, GROUPS = 6, np.array([0, 0, 0, 1, 1, 2])
ROUTINES = {
    "numpy": (lambda seen, batch: accumulate(seen, batch, np.zeros(0)), pool, np.float64),
    "jax": (
        jax.jit(lambda seen, batch: accumulate(seen, batch, np.zeros(0))),
        jax.jit(pool, static_argnums=2),
        np.float32,
    ),
}


def counted(add, cells, values):
    seen = Statistics(np.zeros(CELLS, int), np.zeros(CELLS), np.zeros(CELLS), np.zeros((CELLS, 0), int))
    for batch in zip(cells, values, strict=True):
        seen = add(seen, Observations(*batch))
    return seen


@pytest.mark.parametrize("routine", ROUTINES)
@settings(max_examples=40)
@given(value=st.sampled_from([0.0, 0.1, 0.2, 1.0, -0.5, 1 / 3, 1000.7, -1e9]), seed=st.integers(0, 99))
def test_equal_numbers_have_exactly_that_mean_and_no_spread(routine, value, seed):
    add, merge, dtype = ROUTINES[routine]
    cells = np.random.default_rng(seed).choice([-1, 0, 2, 3, 4], (12, 7))
    seen = counted(add, cells, np.where(cells < 0, np.nan, value))
    for count, mean, squares, _ in seen, merge(seen, GROUPS, 3):
        np.testing.assert_array_equal(mean, np.where(count > 0, dtype(value), 0))
        np.testing.assert_array_equal(squares, 0)


@pytest.mark.parametrize("routine", ROUTINES)
@settings(max_examples=40)
@given(offset=st.floats(-3, 3), scale=st.sampled_from([1e-6, 1.0, 1e9]), seed=st.integers(0, 99))
def test_batches_and_groups_have_the_moments_of_all_their_numbers(routine, offset, scale, seed):
    (add, merge, _), rng = ROUTINES[routine], np.random.default_rng(seed)
    cells, values = rng.permutation(np.arange(84) % CELLS).reshape(12, 7), rng.normal(offset, 1, (12, 7))
    seen = counted(add, cells, scale * values)
    for (count, mean, squares, _), owners in (seen, cells), (merge(seen, GROUPS, 3), GROUPS[cells]):
        own = [values[owners == owner] for owner in range(len(count))]
        np.testing.assert_array_equal(count, [len(numbers) for numbers in own])
        np.testing.assert_allclose(mean / scale, [numbers.mean() for numbers in own], atol=1e-5)
        np.testing.assert_allclose(squares / scale**2, [len(v) * v.var() for v in own], rtol=1e-4)


@jax.jit
def one_at_a_time(paid):
    def step(carry, value):
        return accumulate_running(*carry, Observations(jax.numpy.zeros(1, int), value), np.zeros(0)), None

    empty = Statistics(np.zeros(1, int), np.zeros(1), np.zeros(1), np.zeros((1, 0), int))
    return jax.lax.scan(step, (empty, no_rounding(empty)), paid)[0][0]


@settings(max_examples=5)
@given(offset=st.sampled_from([0.0, -90.0, 1000.7]), seed=st.integers(0, 99))
def test_a_long_run_in_float32_is_right_to_its_last_bit(offset, seed):
    paid = np.random.default_rng(seed).normal(offset + 0.7, 0.1, (300_000, 1)).astype(np.float32)
    _, mean, squares, _ = one_at_a_time(paid)
    assert mean.item() == pytest.approx(paid.mean(dtype=float), rel=2e-7)
    assert squares.item() == pytest.approx(len(paid) * paid.var(dtype=float), rel=1e-5)
