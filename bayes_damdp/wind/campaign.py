"""A campaign against a simulated site."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays
from bayes_damdp.wind.explorer import explore
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import PAIRS_PER_BATCH
from bayes_damdp.wind.posterior import SitePosterior
from bayes_damdp.wind.table import YawTable, recommend
from bayes_damdp.wind.winds import between, distinct

EPISODE = pd.Timedelta(minutes=10)
MAX_EPISODES = 100_000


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
    winds: ArrayLike,
    *,
    site: Farm | None = None,
    episodes: int = 300,
    noise: float = 0.0,
    direction_sd: float = 0.0,
    max_loss: float = 0.05,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Learned:
    """Explore a simulated site as an `Explorer` would, and recommend yaws.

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
    max_loss
        As for `Explorer`.
    seed
        The same seed gives the same table.
    progress
        Called with the share of the work that is done.

    Returns
    -------
    Learned
        The yaw table with its posterior, the log, and what exploring cost.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> bd.wind.learn(farm, bd.wind.Wind(270, 8), episodes=2).log.shape
    (2, 10)
    """
    posterior, max_loss = SitePosterior(farm, direction_sd), between(max_loss, "max_loss", 0, 1)
    site, winds, noise = site or farm, distinct(winds), between(noise, "noise", 0, 0.5)
    episodes, tell = arrays.whole(episodes, "episodes", 1, MAX_EPISODES), progress or (lambda share: None)
    if not isinstance(site, Farm) or not np.array_equal(site.online, farm.online):
        raise InputError(
            f"the site must have the farm's turbines, with the same ones online: {site!r} is not {farm!r}"
        )
    random, own = np.random.default_rng(arrays.whole(seed, "seed")).spawn(2)
    visits = np.resize(random.permutation(len(winds)), episodes)
    stated = winds[visits]
    true = stated + np.outer(random.normal(0, direction_sd, episodes), [1, 0, 0])
    errors = 1 + random.normal(0, noise, (2, episodes, len(farm)))
    yaws, speeds, powers = np.zeros((3, episodes, len(farm)))
    done = skipped = 0
    while done < episodes:
        batch = slice(done, done + int(np.clip(done // 10, 1, PAIRS_PER_BATCH // (2 * len(farm)))))
        yaws[batch], prediction, risky = explore(posterior, stated[batch], max_loss, own)
        speeds[batch], powers[batch] = site.flow(true[batch], yaws[batch])
        posterior = posterior.observe(prediction, stated[batch], powers[batch] * errors[0, batch], speed_sd=0)
        done, skipped = done + len(risky), skipped + int(risky.sum())
        tell(done / episodes / 2)
    table = recommend(posterior, winds, seed=seed, progress=lambda share: tell((1 + share) / 2))
    baseline, final = (site.flow(true, other).powers.sum(1) for other in (0 * yaws, table.yaws[visits]))
    log = _log(stated, yaws, speeds * errors[1], powers * errors[0])
    return Learned(table, log, site, powers.sum(1), baseline, final, skipped)


def _log(winds: np.ndarray, yaws: np.ndarray, speeds: np.ndarray, powers: np.ndarray) -> pd.DataFrame:
    columns = {"time": pd.date_range("2000-01-01", periods=len(winds), freq=EPISODE)}
    columns |= dict(zip(("wd", "ws", "ti"), winds.T, strict=True))
    for name, values in {"pow": powers / 1000, "ws": speeds, "yaw": yaws}.items():
        columns |= {f"{name}_{number:03d}": column for number, column in enumerate(values.T)}
    return pd.DataFrame(columns)
