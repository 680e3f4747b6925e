"""Posterior sampling on a site, as an agent for `bd.Learner`."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import jax
import networkx as nx
import numpy as np

from bayes_damdp.agents import Context
from bayes_damdp.compilation import call_on_host
from bayes_damdp.errors import InputError
from bayes_damdp.model import Array, Episode, Interval, Structure
from bayes_damdp.model.labels import digest
from bayes_damdp.planning import Policy
from bayes_damdp.planning.finite.policy import local_rules
from bayes_damdp.wind.features import Prediction
from bayes_damdp.wind.posterior import SPEED_SD, SitePosterior
from bayes_damdp.wind.search import neighbours
from bayes_damdp.wind.serial import Bands
from bayes_damdp.wind.steering import steering_for, storm_speed
from bayes_damdp.wind.table import gain
from bayes_damdp.wind.winds import Wind, as_winds, between

CONTEXT = {"direction": Interval(0, 360), "speed": Interval(0, 50), "turbulence": Interval(0, 0.5)}
"""The fields of a `Wind`, as the context of a structure."""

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
    """An `Explorer`'s state.

    Attributes
    ----------
    triangle, count, bands
        The statistics of the regression that it began with, and of its own episodes.
    wind, last
        The wind to advise for, and the episode that was last told.
    """

    triangle: Array
    count: Array  # type: ignore[assignment]  # the name that stored campaigns have
    bands: Bands
    wind: Context
    last: Episode


def explore(
    posterior: SitePosterior, winds: np.ndarray, max_loss: float, random: np.random.Generator
) -> Trials:
    """Return yaws for each row of `Wind`: the best that is found for its own draw from the posterior."""
    farm, count = posterior.farm, len(winds)
    # At the sharpest, since a site looks smooth until an edge has been tried.
    draws = np.asarray(posterior.coefficients.sample_many(random, count + SAFETY_DRAWS)[0])
    steered = (random.random(count) >= BASELINE_SHARE) & (winds[:, 1] < storm_speed(farm))
    yaws, by_plan = np.zeros((2 * count, len(farm))), defaultdict(list)
    for at in filter(steered.__getitem__, np.lexsort(winds.T)):  # equal winds together share a DAMDP
        wind = Wind(*winds[at].tolist())
        by_plan[wind, tuple(steering_for(farm, wind, posterior.direction_sd, 0.0).plan(draws[at]))].append(at)
    # `recommend` improves a plan on the whole farm. Unless exploring does, it advises what was never tried.
    for (wind, plan), episodes in by_plan.items():
        options = neighbours(farm, wind.direction, np.array(plan), random)
        best = posterior.farm_power(wind, options, draws[episodes]).argmax(1) if len(options) > 1 else 0
        yaws[episodes] = options[best]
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
    needs_float64: ClassVar = True

    def __post_init__(self) -> None:
        if not isinstance(self.start, SitePosterior):
            raise InputError(f"expected bd.wind.SitePosterior(farm), not {type(self.start).__name__}")
        between(self.max_loss, "max_loss", 0, 1)

    @cached_property
    def structure(self) -> Structure:
        """The online turbines by name, which all act at once. They choose yaws and earn watts."""
        graph, farm = nx.DiGraph(), self.start.farm
        graph.add_nodes_from(
            (one.name, {"states": 1, "actions": one.yaws}) for one in farm.turbines if one.online
        )
        return Structure(graph, share="none", reward_range=(0, farm.rated.max()), context=CONTEXT)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what the state's numbers refer to."""
        return digest(self.start.farm.to_json(), self.start.direction_sd)

    @cached_property
    def _numbers(self) -> list[int]:
        """Each node's place in the farm, in the order of the structure's nodes."""
        numbers = {turbine.name: number for number, turbine in enumerate(self.start.farm.turbines)}
        return [numbers[str(name)] for name in self.structure.nodes]

    def init(self, structure: Structure) -> Campaign:
        if structure != self.structure:
            raise InputError("give the Learner this agent's own structure, explorer.structure")
        start, size = self.start.coefficients, len(structure.nodes)
        bands = Bands.empty(len(self.start.farm), len(start.triangle))
        positions = np.zeros(size, np.int32)
        last = Episode(positions, positions, np.zeros(size), np.zeros(structure.columns.width))
        return Campaign(start.triangle, start.count, bands, Context.of(structure), last)

    def policy(self, state: Campaign, key: jax.Array) -> Policy:
        rules, shape = local_rules(self.structure), jax.ShapeDtypeStruct((len(self._numbers),), np.int32)
        (choices,) = call_on_host(self._choose, [shape], state, jax.random.key_data(key))
        return Policy(choices, rules)

    @staticmethod
    def update(state: Campaign, episode: Episode) -> Campaign:
        return state._replace(last=episode)

    @staticmethod
    def pauses(state: Campaign, length: int) -> range:
        return range(1, length + 1)

    def resume(self, state: Campaign, time: int, key: jax.Array) -> Campaign:
        """Learn from the last episode, which takes the wake model."""
        _, actions, rewards, readings = jax.device_get(state.last)
        yaws, powers = np.zeros((2, len(self.start.farm)))
        nodes, wind = self.structure.nodes.values(), readings[self.structure.columns.context]
        yaws[self._numbers] = [node.actions[action] for node, action in zip(nodes, actions, strict=True)]
        powers[self._numbers] = rewards
        learned = self.posterior(state).update(wind, yaws, powers, speed_sd=self.speed_sd)
        return state._replace(bands=learned.bands or state.bands)

    def posterior(self, state: Campaign) -> SitePosterior:
        start, (triangle, count, bands) = self.start.coefficients, jax.device_get(state[:3])
        if count != start.count or not np.array_equal(triangle, start.triangle):  # from a file
            start = start.given(start.shape, start.rate, triangle, count)
        return self.start.having(start, bands)

    def _choose(self, state: Campaign, seed: np.ndarray) -> np.ndarray:
        """Return each node's action. A wind that cannot be, such as a calm, gets zero yaw."""
        try:
            winds = as_winds(state.wind.vector)
        except InputError:  # compiled code cannot raise it, so `resume` does
            yaws = np.zeros(len(self.start.farm))
        else:
            (yaws,) = explore(self.posterior(state), winds, self.max_loss, np.random.default_rng(seed)).yaws
        pairs = zip(self.structure.nodes.values(), yaws[self._numbers], strict=True)
        return np.array([node.actions.index(yaw) for node, yaw in pairs], np.int32)
