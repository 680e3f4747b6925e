"""Posterior sampling on a site, as an agent for `bd.Learner`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import jax
import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Structure
from bayes_damdp.model.labels import digest
from bayes_damdp.planning import Policy
from bayes_damdp.wind.features import Prediction
from bayes_damdp.wind.posterior import SPEED_SD, SitePosterior
from bayes_damdp.wind.serial import Bands
from bayes_damdp.wind.steering import steering_for
from bayes_damdp.wind.table import gain
from bayes_damdp.wind.winds import Wind, as_winds, between

SAFETY_DRAWS = 200
RISK = 0.25
"""A setting is skipped if it loses more than ``max_loss`` with more than this probability."""

BASELINE_SHARE = 0.1
"""This share of episodes is at zero yaw. Without them, the gain would rest on an extrapolation."""


class Trials(NamedTuple):
    """Rows of yaws to try, the model's prediction for them, and which were made zero as too risky."""

    yaws: np.ndarray
    prediction: Prediction
    skipped: np.ndarray


class Campaign(NamedTuple):
    """An `Explorer`'s state: the statistics of the regression that it began with, and of its own episodes."""

    triangle: np.ndarray
    count: np.ndarray  # type: ignore[assignment]  # the name that stored campaigns have
    bands: Bands


def explore(
    posterior: SitePosterior, winds: np.ndarray, max_loss: float, random: np.random.Generator
) -> Trials:
    """Return yaws for each row of `Wind`: the best in the DAMDP of its own draw from the posterior."""
    farm, count = posterior.farm, len(winds)
    # At the sharpest, since a site looks smooth until an edge has been tried.
    draws = np.asarray(posterior.coefficients.sample_many(random, count + SAFETY_DRAWS)[0])
    steered = random.random(count) >= BASELINE_SHARE
    yaws = np.zeros((2 * count, len(farm)))
    for at in filter(steered.__getitem__, np.lexsort(winds.T)):  # equal winds together share a DAMDP
        steering = steering_for(farm, Wind(*winds[at].tolist()), posterior.direction_sd, 0.0)
        yaws[at] = steering.plan(draws[at])
    prediction = posterior.predict(np.tile(winds, (2, 1)), yaws)
    gains = gain(*np.hsplit(prediction.farm_power(farm, draws[count:]), 2))
    risky = (gains < -max_loss).mean(0) > RISK
    chosen = np.arange(count) + count * risky
    return Trials(yaws[chosen], prediction.rows(chosen), risky)


@dataclass(frozen=True)
class Explorer:
    """The agent of a live campaign: ``bd.Learner(explorer.structure, agent=explorer)``.

    An episode's context is its `Wind`. It explores as `learn` does, and the learner's ``posterior`` is a
    `SitePosterior`.

    Parameters
    ----------
    start
        What is known so far: ``SitePosterior(farm)``, or the posterior of a `fit`.
    max_loss
        A setting with over one chance in four of losing this share on zero yaw is replaced by zero yaw.
    speed_sd
        The relative error of the wind speeds that it is told.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> explorer = bd.wind.Explorer(bd.wind.SitePosterior(farm))
    >>> learner = bd.Learner(explorer.structure, agent=explorer)
    >>> learner.ask(context=bd.wind.Wind(0, 8)).keys()
    dict_keys(['0', '1'])
    >>> learner.tell({"0": 1.75e6, "1": 1.72e6})
    """

    start: SitePosterior
    max_loss: float = 0.05
    speed_sd: float = SPEED_SD
    contextual: ClassVar = True

    def __post_init__(self) -> None:
        if not isinstance(self.start, SitePosterior):
            raise InputError(f"expected bd.wind.SitePosterior(farm), not {type(self.start).__name__}")
        between(self.max_loss, "max_loss", 0, 1)

    @cached_property
    def structure(self) -> Structure:
        """The online turbines by name, which all act at once. Actions are yaws, and rewards are watts."""
        graph, farm = nx.DiGraph(), self.start.farm
        graph.add_nodes_from(
            (one.name, {"states": 1, "actions": one.yaws}) for one in farm.turbines if one.online
        )
        return Structure(graph, share="none", reward_range=(0, farm.rated.max()))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what the state's numbers refer to."""
        return digest(self.start.farm.to_json(), self.start.direction_sd)

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        """Each node's place in the farm, in the order of the structure's nodes."""
        numbers = {turbine.name: number for number, turbine in enumerate(self.start.farm.turbines)}
        return {name: numbers[str(name)] for name in self.structure.nodes}

    def init(self, structure: Structure) -> Campaign:
        if structure != self.structure:
            raise InputError("give the Learner this agent's own structure, explorer.structure")
        start = self.start.coefficients
        bands = Bands.empty(len(self.start.farm), len(start.triangle))
        return Campaign(np.asarray(start.triangle), start.count, bands)

    def posterior(self, state: Campaign) -> SitePosterior:
        start = self.start.coefficients
        if state.count != start.count or not np.array_equal(state.triangle, start.triangle):  # from a file
            start = start.given(start.shape, start.rate, state.triangle, state.count)
        return self.start.having(start, state.bands)

    def policy(self, state: Campaign, key: jax.Array, context: np.ndarray) -> Policy:
        random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        (yaws,) = explore(self.posterior(state), _one_wind(context), self.max_loss, random).yaws
        return Policy.local(self.structure, lambda name, _: yaws[self._numbers[name]])

    def update(self, state: Campaign, episode: Episode, context: np.ndarray) -> Campaign:
        yaws, powers = np.zeros((2, len(self.start.farm)))
        numbers, nodes = list(self._numbers.values()), self.structure.nodes.values()
        yaws[numbers] = [node.actions[action] for node, action in zip(nodes, episode.actions, strict=True)]
        powers[numbers] = episode.rewards
        posterior = self.posterior(state).update(_one_wind(context), yaws, powers, speed_sd=self.speed_sd)
        return state._replace(bands=posterior.bands or state.bands)


def _one_wind(context: np.ndarray) -> np.ndarray:
    if context.shape != (3,):
        raise InputError("the context must be one bd.wind.Wind(direction, speed, turbulence)")
    return as_winds(context)
