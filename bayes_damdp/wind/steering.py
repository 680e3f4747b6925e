"""A farm in one wind, as a DAMDP."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from bayes_damdp.model import DAMDP, Structure
from bayes_damdp.planning import Policy, plan
from bayes_damdp.wind.farm import Farm, Turbine
from bayes_damdp.wind.features import WAKE_FEATURES, Prediction, predict_wakes, yaw_features
from bayes_damdp.wind.wakes import find_wakes, wake_graph
from bayes_damdp.wind.winds import Wind, as_winds, direction_spread, spread

MEGAWATT = 1e6
STORM = 0.8
"""From this share of the cut-out speed, nothing yaws: FLORIS would gain by yawing to dodge the cut-out."""

ANCESTORS = 9
"""Steering builds up along a row: with only four, the plan for Horns Rev loses 6% of the gain."""


class PowerTable(NamedTuple):
    """What one reward class's table is computed from.

    Attributes
    ----------
    type
        The type of turbine.
    wakes
        The prediction at its rotor, without the turbines' axis: a row per state, for each drift in turn.
    drift_weights
        The weight of each of those drifts.
    yaw_factors, yaw_features
        What its own yaw does, with a row per action.
    """

    type: str
    wakes: Prediction
    drift_weights: np.ndarray
    yaw_factors: np.ndarray
    yaw_features: np.ndarray


class Steering:
    """The DAMDP of choosing each turbine's yaw in one wind.

    The nodes are the online turbines, by number, on the `wake_graph`. A turbine's action is its yaw, its
    state is the yaws of its grandparent and its parent (0 where it has none), and its reward is its
    power in megawatts. Turbines share a reward table when the chains of turbines above them match in
    types, limits and edge kinds, as far as nine steps up.

    A table comes from running FLORIS on that chain alone, with the turbines beyond the grandparent
    yawed as it is. So the DAMDP is an approximation: it leaves out every wake from outside the chain.

    Parameters
    ----------
    farm, wind
        The model and its limits, and one `Wind`.
    direction_sd, drift_sd
        As for `SitePosterior` and `recommend`. Rewards are averages over both.

    Attributes
    ----------
    structure
        The graph and its classes.
    tables
        What each reward class's table is computed from.
    """

    def __init__(self, farm: Farm, wind: Wind, direction_sd: float = 0.0, drift_sd: float = 0.0) -> None:
        wind = Wind(*as_winds([wind])[0].tolist())
        spreads = direction_spread(direction_sd, "direction_sd"), direction_spread(drift_sd, "drift_sd")
        self.farm, self.wind = farm, wind
        graph, wakes = wake_graph(farm, wind.direction), find_wakes(farm, np.array([wind.direction]))
        self.parents: list[int] = wakes.parent[0].tolist()
        self.tables: dict[str, PowerTable] = {}
        self._transitions: dict[str, np.ndarray] = {}
        for number, node in graph.nodes(data=True):
            chain = self._chain(number, wakes.kind)
            key = f"power({_describe(chain)} at {wind.speed:g} m per s, TI {wind.turbulence:g})"
            self.tables[key] = _power_table(farm, chain, wind.speed, wind.turbulence, *spreads)
            states = _states(chain)
            node.update(states=states, actions=chain[-1].yaws, reward_class=key)
            node["transition_class"] = f"upstream yaws({', '.join(map(_limits, chain[-3:-1]))})"
            self._transitions[node["transition_class"]] = np.eye(len(states)) if chain[1:] else np.ones(1)
        for parent, child, edge in graph.edges(data=True):
            above = graph.nodes[parent]
            places = {state: at for at, state in enumerate(graph.nodes[child]["states"])}
            edge["signal"] = [
                [places[state[1], yaw] for yaw in above["actions"]] for state in above["states"]
            ]
            edge["signals"] = len(places)
        ranges = {key: (0, farm.curves[table.type].rated / MEGAWATT) for key, table in self.tables.items()}
        self.structure = Structure(graph, share="none", reward_range=ranges)

    def _chain(self, number: int, kind: Callable[[int], tuple[float, float]]) -> tuple[Turbine, ...]:
        """Return a turbine after its ancestors, placed by the edges' kinds as if the wind were westerly."""
        chain: list[Turbine] = []
        x, y = 0.0, 0.0
        while number >= 0 and len(chain) <= ANCESTORS:
            chain.append(self.farm.turbines[number]._replace(name="", x=round(x, 3), y=round(y, 3)))
            (distance, offset), number = kind(number), self.parents[number]
            x, y = x - distance * self.farm.diameters[number], y - offset * self.farm.diameters[number]
        return tuple(reversed(chain))

    def rewards(self, coefficients: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Return the reward tables of the model, or of a site that differs by these coefficients."""
        tables = {}
        for key, (type_, wakes, drift_weights, factors, own) in self.tables.items():
            if coefficients is not None:
                factors = factors * np.exp(own @ coefficients[WAKE_FEATURES:][: own.shape[1]])
            shift = 0 if coefficients is None else (wakes.features @ coefficients[:WAKE_FEATURES])[:, None]
            speeds = np.exp(wakes.log_speeds + shift)[:, None] * factors[:, None]
            powers = self.farm.curves[type_].power(speeds) @ wakes.weights / MEGAWATT
            tables[key] = (drift_weights @ powers.reshape(len(drift_weights), -1)).reshape(-1, len(factors))
        return tables

    def damdp(self, coefficients: np.ndarray | None = None) -> DAMDP:
        """Return the DAMDP of the model, or of a site such as ``posterior.mean()`` describes."""
        return DAMDP(self.structure, self._transitions, self.rewards(coefficients))

    def state(self, turbine: Any, yaws: Any) -> tuple[float, float]:
        """Return a turbine's state, given the yaws upstream of it by turbine number."""
        parent = self.parents[turbine]
        grandparent = self.parents[parent] if parent >= 0 else -1
        first, second = (float(yaws[above]) if above >= 0 else 0.0 for above in (grandparent, parent))
        return first, second

    def yaws(self, policy: Policy) -> np.ndarray:
        """Return the yaws that a policy ends up with. Nothing in the states is random."""
        yaws = np.zeros(len(self.farm))
        for layer, turbines in enumerate(self.structure.layers):
            chosen: Any = policy.act(layer, {number: self.state(number, yaws) for number in turbines})
            yaws[list(chosen)] = list(chosen.values())
        return yaws

    def plan(self, coefficients: np.ndarray | None = None) -> np.ndarray:
        """Return the yaws that are optimal in `damdp`, or zero yaw in a `STORM`."""
        if self.wind.speed >= storm_speed(self.farm):
            return np.zeros(len(self.farm))
        return self.yaws(plan(self.damdp(coefficients)).policy)


steering_for = lru_cache(maxsize=32)(Steering)


def storm_speed(farm: Farm) -> float:
    """Return the wind speed from which nothing yaws."""
    return STORM * min(curve.cut_out for curve in farm.curves.values())


def _states(chain: tuple[Turbine, ...]) -> list[tuple[float, ...]]:
    return list(product(*[(0.0,), (0.0,), *(turbine.yaws for turbine in chain[:-1])][-2:]))


def _limits(turbine: Turbine) -> str:
    return f"{min(turbine.yaws):g} to {max(turbine.yaws):g} in {len(turbine.yaws)}"


def _describe(chain: tuple[Turbine, ...]) -> str:
    return "; ".join(f"{quote(one.type, safe=' ')} {one.x:g},{one.y:g} {_limits(one)}" for one in chain)


@lru_cache(maxsize=256)
def _power_table(
    farm: Farm,
    chain: tuple[Turbine, ...],
    speed: float,
    turbulence: float,
    direction_sd: float,
    drift_sd: float,
) -> PowerTable:
    alone, states, last = farm.with_turbines(chain), np.array(_states(chain)), chain[-1]
    yaws = np.column_stack([*[states[:, 0]] * len(chain), states[:, 1], np.zeros(len(states))])
    winds, yaws, weights = spread(
        [270, speed, turbulence], alone.nearest_allowed(yaws[:, -len(chain) :]), drift_sd
    )
    whole = predict_wakes(alone, winds, yaws, direction_sd)
    wakes = Prediction(whole.log_speeds[..., -1], whole.weights, whole.features[:, -1].copy())
    own = np.array(last.yaws)
    return PowerTable(
        last.type, wakes, weights, farm.curves[last.type].yaw_factor(own), yaw_features(farm, last.type, own)
    )
