"""From a posterior to a yaw table that is safe to use."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import write_table
from bayes_damdp.model import arrays
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import batches
from bayes_damdp.wind.posterior import SitePosterior
from bayes_damdp.wind.search import LEAST_GAIN, climb
from bayes_damdp.wind.steering import steering_for, storm_speed
from bayes_damdp.wind.winds import Wind, direction_spread, distinct, spread

TO_KEEP = 2 / 3
"""How likely the model's own optimum must be to beat zero yaw, or zero yaw takes its place."""

TO_LEAVE = 0.9
"""How likely a learned plan must be to beat that, and to beat zero yaw."""

CREDIBLE = 0.9
SELECTION = 1.2
"""After a trial, draws are spread this much wider, since the best of several plans is partly the luckiest.

It halves the chance in each tail of the interval, as Bonferroni would for the two sides of a wake.
"""

SOURCES = "zero", "model", "learned"
SLACK = 2.0
"""Degrees beyond the yaws that were tried that still count as tried."""

TYPICAL_SPEED = 8.0
DRAWS = 1000
WIND_COLUMNS = ["wind_direction", "wind_speed", "turbulence_intensity"]


@dataclass(frozen=True, eq=False)
class YawTable:
    """The recommended yaws for some winds, and what the posterior expects of them.

    Attributes
    ----------
    winds, yaws
        Rows of `Wind`, and degrees with axes (wind, turbine).
    sources
        Where each row's yaws are from: ``"learned"``, ``"model"`` (its own optimum) or ``"zero"``.
    power, baseline
        Draws of the farm's watts with these yaws and with none, with axes (draw, wind).
    model_yaws
        The model's own optimum among the allowed yaws, as far as a local search finds it.
    drift_sd, draws
        The drift that was allowed for, and the coefficients that were drawn.
    """

    posterior: SitePosterior
    winds: np.ndarray
    yaws: np.ndarray
    sources: tuple[str, ...]
    power: np.ndarray = field(repr=False)
    baseline: np.ndarray = field(repr=False)
    model_yaws: np.ndarray = field(repr=False)
    drift_sd: float
    draws: np.ndarray = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """Return the wind's three columns, then ``yaw_000``, ``yaw_001`` and so on."""
        names = [f"yaw_{number:03d}" for number in range(self.yaws.shape[1])]
        return pd.DataFrame(np.hstack([self.winds, self.yaws]), columns=WIND_COLUMNS + names)

    def to_floris(self) -> pd.DataFrame:
        """Return the table as FLORIS's yaw optimisers do, with the posterior's expected powers in watts."""
        return pd.DataFrame(self.winds, columns=WIND_COLUMNS).assign(
            yaw_angles_opt=list(self.yaws.copy()),
            farm_power_opt=self.power.mean(0),
            farm_power_baseline=self.baseline.mean(0),
        )

    def summary(self) -> pd.DataFrame:
        """Return, for each wind, the `source` of its yaws and their `gain_summary`."""
        winds = pd.DataFrame(self.winds, columns=WIND_COLUMNS).assign(source=self.sources)
        return pd.concat([winds, gain_summary(self.power, self.baseline)], axis=1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame` as CSV, or in the format that the name ends in."""
        write_table(self.to_frame(), path)


def gain(power: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return power over the baseline, less 1; 0 where the baseline makes none."""
    power, baseline = np.broadcast_arrays(power, baseline)
    return np.divide(power - baseline, baseline, out=np.zeros(power.shape), where=baseline > 0)


def gain_summary(power: np.ndarray, baseline: np.ndarray) -> pd.DataFrame:
    """Return, from draws, the gain in percent with its 90% credible interval, and the chance of a loss."""
    gains = 100 * gain(power, baseline)
    low, high = np.quantile(gains, [(1 - CREDIBLE) / 2, (1 + CREDIBLE) / 2], axis=0)
    losing = (gains < -100 * LEAST_GAIN).mean(0)
    return pd.DataFrame(
        {"gain_percent": gains.mean(0), "low": low, "high": high, "probability_of_loss": losing}
    )


def recommend(
    posterior: SitePosterior,
    winds: ArrayLike,
    *,
    drift_sd: float = 0.0,
    tried: ArrayLike | None = None,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> YawTable:
    """Return the yaws to use in one `Wind` or many.

    The DAMDP is planned for the model and for the posterior's mean, and both plans are improved a turbine
    at a time on the whole farm. The model's plan stands if it beats zero yaw with probability 2/3, and
    otherwise zero yaw does. The learned plan takes over if it beats that, and zero yaw, with probability 0.9.

    Parameters
    ----------
    posterior
        What is known of the site.
    winds
        A `Wind`, or rows of them such as a `grid`.
    drift_sd
        The standard deviation, in degrees, of how far the wind drifts from the direction that the yaws
        were set for. It comes on top of the posterior's own ``direction_sd``.
    tried
        The rows of yaws in a trial. If given, each turbine keeps to the range that it has had in them, and
        the best plan is taken of those whose 90% interval excludes a loss. The intervals are a fifth wider
        than the posterior's, since the trial both chooses the plan and measures it.
    seed
        For the draws behind the probabilities.
    progress
        Called with the share of the work that is done.

    Returns
    -------
    YawTable
        The yaws, with draws of the power that they give.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> bd.wind.recommend(bd.wind.SitePosterior(farm), bd.wind.grid([0, 272], 8)).sources
    ('zero', 'model')
    """
    winds, drift_sd = distinct(winds), direction_spread(drift_sd, "drift_sd")
    draws = posterior.sample(np.random.default_rng(arrays.whole(seed, "seed")), DRAWS)
    rows, farm = [], posterior.farm
    if tried is not None:
        farm, draws = _within(farm, tried), draws + (SELECTION - 1) * (draws - posterior.mean())
    for part in batches(winds, 3 * len(posterior.farm) ** 2):
        options = _options(posterior, farm, part, drift_sd)
        every = part.repeat(len(SOURCES), 0), options.reshape(-1, options.shape[-1])
        powers = posterior.farm_power(*every, draws, drift_sd).T.reshape(len(part), len(SOURCES), -1)
        for own_options, own_powers in zip(options, powers, strict=True):
            option, power = (dict(zip(SOURCES, own, strict=True)) for own in (own_options, own_powers))
            source = choose(power, proven=tried is not None)
            rows.append((option[source], source, power[source], power["zero"], option["model"]))
        if progress:
            progress(len(rows) / len(winds))
    yaws, sources, chosen, baseline, model = zip(*rows, strict=True)
    return YawTable(
        posterior,
        winds,
        np.array(yaws),
        sources,
        np.array(chosen).T,
        np.array(baseline).T,
        np.array(model),
        drift_sd,
        draws,
    )


def choose(power: dict[str, np.ndarray], proven: bool = False) -> str:
    """Return which of ``"zero"``, ``"model"`` and ``"learned"`` to use, given paired draws of their power."""

    def chance(one: str, other: str) -> float:
        return float((power[one] > power[other] * (1 + LEAST_GAIN)).mean())

    if proven:
        sure = [source for source in SOURCES if chance(source, "zero") >= (1 + CREDIBLE) / 2]
        return max(sure, default="zero", key=lambda source: power[source].mean())
    keep = "model" if chance("model", "zero") >= TO_KEEP else "zero"
    return "learned" if min(chance("learned", keep), chance("learned", "zero")) >= TO_LEAVE else keep


def _within(farm: Farm, tried: ArrayLike) -> Farm:
    """Return the farm with each turbine's limits drawn in to what it has tried, but for stray readings."""
    turbines, rows = [], np.atleast_2d(arrays.numbers(tried, "the yaws that were tried"))
    if rows.shape[1:] != (len(farm),):
        raise InputError(f"the yaws that were tried need a column for each of {len(farm)} turbines")
    for turbine, own in zip(farm.turbines, rows.T, strict=True):
        low, high = np.quantile(own[own != 0], [0.01, 0.99]) if own.any() else (0, 0)
        yaws = (yaw for yaw in turbine.yaws if min(low - SLACK, 0) <= yaw <= max(high + SLACK, 0))
        turbines.append(turbine._replace(yaws=tuple(yaws)))
    return farm.with_turbines(turbines)


def _options(posterior: SitePosterior, farm: Farm, winds: np.ndarray, drift_sd: float) -> np.ndarray:
    """Return the yaws from each of `SOURCES`, with axes (wind, source, turbine)."""
    mean, total_sd = posterior.mean(), float(np.hypot(posterior.direction_sd, drift_sd))
    starts, calm = np.zeros((len(winds), len(SOURCES), len(farm))), winds[:, 1] < storm_speed(farm)
    for direction in np.unique(winds[calm, 0]):  # the speed changes a plan little, and the search mends that
        alike = calm & (winds[:, 0] == direction)
        _, speed, turbulence = winds[alike][0].tolist()
        typical = Wind(direction, TYPICAL_SPEED if np.ptp(winds[alike, 1]) else speed, turbulence)
        steering = steering_for(farm, typical, posterior.direction_sd, drift_sd)
        starts[alike, 1:] = steering.plan(), steering.plan(mean)

    def in_model(winds: np.ndarray, yaws: np.ndarray) -> np.ndarray:
        winds, yaws, weights = spread(winds, yaws, total_sd)
        return weights @ farm.flow(winds, yaws).powers.sum(1).reshape(len(weights), -1)

    def on_site(winds: np.ndarray, yaws: np.ndarray) -> np.ndarray:
        return posterior.farm_power(winds, yaws, mean[None], drift_sd)[0]

    leap = not drift_sd  # drift smooths the power, and single steps then do
    starts[:, 1] = climb(farm, winds, in_model, starts[:, :2], 5 if total_sd else 1, leap)
    learned = climb(farm, winds, on_site, starts, 19 if drift_sd else 7, leap) if posterior.count else None
    starts[:, 2] = starts[:, 1] if learned is None else learned
    return starts
