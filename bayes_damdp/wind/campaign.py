"""Learning from a site by posterior sampling."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.structure import arrays
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import Prediction
from bayes_damdp.wind.posterior import PAIRS_PER_BATCH, SitePosterior
from bayes_damdp.wind.steering import steering_for
from bayes_damdp.wind.table import YawTable, gain, recommend
from bayes_damdp.wind.winds import Wind, as_winds, between, distinct

SAFETY_DRAWS = 200
RISK = 0.5
"""A setting is skipped if it loses more than ``max_loss`` with more than this probability."""

BASELINE_SHARE = 0.1
"""This share of episodes is at zero yaw. Without them, the gain would rest on an extrapolation."""

EPISODE = pd.Timedelta(minutes=10)
MAX_EPISODES = 100_000


class Campaign:
    """Posterior sampling on a site that you operate: `ask` for yaws, then `tell` the powers.

    Parameters
    ----------
    posterior
        What is known so far: ``SitePosterior(farm)``, or the posterior of a `fit`.
    max_loss
        A setting that probably makes this share less power than zero yaw is replaced by zero yaw.
    seed
        With the same seed and observations, it asks for the same yaws.

    Attributes
    ----------
    episode, skipped
        How many settings have been told, and how many were replaced as too risky.
    """

    def __init__(self, posterior: SitePosterior, *, max_loss: float = 0.05, seed: int = 0) -> None:
        if not isinstance(posterior, SitePosterior):
            raise InputError(f"expected bd.wind.SitePosterior(farm), not {type(posterior).__name__}")
        self.posterior, self.max_loss = posterior, between(max_loss, "max_loss", 0, 1)
        self.seed, self.episode, self.skipped = arrays.whole(seed, "seed"), 0, 0
        self._asked: tuple[np.ndarray, Prediction, int] | None = None

    def ask(self, winds: Any) -> np.ndarray:
        """Return the yaws to try in one `Wind`, or a row of them for each of several.

        Each is optimal in the DAMDP of its own draw from the posterior, except that one in ten is zero yaw.
        """
        posterior, rows = self.posterior, as_winds(winds)
        farm, count = posterior.farm, len(rows)
        if count * len(farm) > PAIRS_PER_BATCH:
            raise InputError(
                f"on this farm, ask for {PAIRS_PER_BATCH // len(farm):,} winds at most at a time"
            )
        random = np.random.default_rng([self.seed, self.episode])
        draws, steered = (
            posterior.sample(random, count + SAFETY_DRAWS),
            random.random(count) >= BASELINE_SHARE,
        )
        yaws = np.zeros((2 * count, len(farm)))
        for at in filter(steered.__getitem__, np.lexsort(rows.T)):  # equal winds together share a DAMDP
            yaws[at] = steering_for(farm, Wind(*rows[at].tolist()), posterior.direction_sd, 0.0).plan(
                draws[at]
            )
        prediction = posterior.predict(np.tile(rows, (2, 1)), yaws)
        gains = gain(*np.hsplit(prediction.farm_power(farm, draws[count:]), 2))
        risky = (gains < -self.max_loss).mean(0) > RISK
        chosen = np.arange(count) + count * risky
        self._asked = yaws[chosen], prediction.rows(chosen), int(risky.sum())
        return yaws[chosen[0] if np.ndim(winds) == 1 else chosen].copy()

    def tell(self, powers: Any) -> None:
        """Learn from each turbine's watts under what `ask` last returned; NaN where there is no reading.

        If the wind or the yaws turned out otherwise, set ``posterior`` to its own `SitePosterior.update`.
        """
        if self._asked is None:
            raise InputError("call ask before tell")
        (yaws, prediction, skipped), powers = self._asked, self.posterior.per_turbine(powers, "powers")
        if len(powers) != len(yaws):
            raise InputError(f"ask gave {len(yaws)} rows of yaws, but there are {len(powers)} of powers")
        self.posterior = self.posterior.observe(prediction, yaws, powers)
        self.episode, self.skipped, self._asked = self.episode + len(yaws), self.skipped + skipped, None


@dataclass(frozen=True, eq=False)
class Learned:
    """What `learn` found.

    Attributes
    ----------
    table
        The recommended yaws, with the posterior.
    log
        What the learner saw, in the form that `fit` reads: an episode is a row of ten minutes.
    site
        The simulated site.
    power, baseline, final
        The site's true watts in each episode, and what zero yaw and the final table would have made.
    skipped
        How many settings were replaced by zero yaw as too risky.
    """

    table: YawTable
    log: pd.DataFrame = field(repr=False)
    site: Farm
    power: np.ndarray = field(repr=False)
    baseline: np.ndarray = field(repr=False)
    final: np.ndarray = field(repr=False)
    skipped: int


def learn(
    farm: Farm,
    winds: Any,
    *,
    site: Farm | None = None,
    episodes: int = 300,
    noise: float = 0.0,
    direction_sd: float = 0.0,
    max_loss: float = 0.05,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Learned:
    """Run a `Campaign` against a simulated site, and recommend yaws.

    The posterior is updated after every episode at first, and then whenever the data have grown by a
    tenth, so that FLORIS solves many episodes in one call.

    Parameters
    ----------
    farm
        The model, on which the prior is centred, and the limits.
    winds
        One `Wind` or many, such as a `grid`. The episodes visit them in turn, in a shuffled order.
    site
        The truth, of which the learner sees only the powers. The default is ``farm``.
    episodes
        How many settings to try, over all the winds.
    noise
        The relative standard deviation of each measured power and speed.
    direction_sd
        That of each episode's true direction about the stated one, in degrees. The table allows for it.
    max_loss, seed
        As for `Campaign`.
    progress
        Called with the share of the work that is done.
    """
    campaign = Campaign(SitePosterior(farm, direction_sd), max_loss=max_loss, seed=seed)
    site, winds, noise = site or farm, distinct(winds), between(noise, "noise", 0, 0.5)
    episodes, tell = arrays.whole(episodes, "episodes", 1, MAX_EPISODES), progress or (lambda share: None)
    if not isinstance(site, Farm) or not np.array_equal(site.online, farm.online):
        raise InputError(
            f"the site must have the farm's turbines, with the same ones online: {site!r} is not {farm!r}"
        )
    random = np.random.default_rng([campaign.seed, MAX_EPISODES])
    visits = np.resize(random.permutation(len(winds)), episodes)
    stated = winds[visits]
    true = stated + np.outer(random.normal(0, direction_sd, episodes), [1, 0, 0])
    errors = 1 + random.normal(0, noise, (2, episodes, len(farm)))
    yaws, speeds, powers = np.zeros((3, episodes, len(farm)))
    while (done := campaign.episode) < episodes:
        batch = slice(done, done + int(np.clip(done // 10, 1, PAIRS_PER_BATCH // (2 * len(farm)))))
        yaws[batch] = campaign.ask(stated[batch])
        speeds[batch], powers[batch] = site.flow(true[batch], yaws[batch])
        campaign.tell(powers[batch] * errors[0, batch])
        tell(campaign.episode / episodes / 2)
    table = recommend(campaign.posterior, winds, seed=seed, progress=lambda share: tell((1 + share) / 2))
    baseline, final = (site.flow(true, other).powers.sum(1) for other in (0 * yaws, table.yaws[visits]))
    log = _log(stated, yaws, speeds * errors[1], powers * errors[0])
    return Learned(table, log, site, powers.sum(1), baseline, final, campaign.skipped)


def _log(winds: np.ndarray, yaws: np.ndarray, speeds: np.ndarray, powers: np.ndarray) -> pd.DataFrame:
    columns = {"time": pd.date_range("2000-01-01", periods=len(winds), freq=EPISODE)}
    columns |= dict(zip(("wd", "ws", "ti"), winds.T, strict=True))
    for name, values in {"pow": powers / 1000, "ws": speeds, "yaw": yaws}.items():
        columns |= {f"{name}_{number:03d}": column for number, column in enumerate(values.T)}
    return pd.DataFrame(columns)
