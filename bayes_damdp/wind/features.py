"""What the model predicts, and the ways in which a site may differ from it.

A site's log effective wind speed at a turbine is the model's plus ``features @ coefficients``. The
features are scaled so that each coefficient is standard Normal beforehand, or narrower by `prior_scales`.
None belongs to one wind condition, which is why what is learned in one carries to the others.
"""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.wakes import WEAKEST, Wakes, find_wakes
from bayes_damdp.wind.winds import direction_rule

if TYPE_CHECKING:
    import xarray as xr

# Prior standard deviations. The first four weigh how FLORIS's own answer changes with its inputs.
TURN_SD = 0.3  # of the change when the wind turns, as a biased vane would hide
RECOVERY_SD = 0.6  # of the change in `MORE_TURBULENT` times the turbulence
STEERING_SD = 0.35  # of the effect of upstream yaw
DEFICIT_SD = 0.15  # of the speed deficit
YAW_LOSS_SD = 0.5  # of the cosine exponent of power
MISALIGNMENT_SD = 0.02  # of a type's log speed, per radian of its yaw
TURBINE_SD = 0.02  # of one turbine's log speed: terrain, wear, calibration
BY_DEPTH = 0.4  # times each of the first four, again for turbines 1, 2, and 3 or more wakes deep
MORE_TURBULENT = 1.5

EFFECTS = "turn left", "turn right", "turn far left", "turn far right", "recovery", "steering", "deficit"


class Waves(NamedTuple):
    """A random function, as the standard deviation, number and length scales of its Fourier features."""

    sd: float
    terms: int
    scales: tuple[float, ...]


# Anything else along a turbine's chain, times its speed deficit. The scales are along: the yaws of the
# parent, its parent and the next (degrees); the offsets of the turbine and its parent (diameters); log
# distance; depth.
SMOOTH = (
    Waves(0.08, 32, (22, np.inf, np.inf, 0.6, np.inf, 1.0, np.inf)),
    Waves(0.06, 48, (22, np.inf, np.inf, 0.6, np.inf, 1.0, 1.5)),
    Waves(0.06, 80, (28, 24, 60, 0.8, 1.0, 1.5, 2.5)),
)

# Each neighbour's wake may also have edges where the model's has none. The scales are along its yaw, offset
# and log distance. Without this, a yaw that was never tried looks as sure as those on either side of it.
SHARP = (Waves(0.04, 256, (2.5, 0.15, 0.5)),)

SHARPNESSES = 1.0, 0.3, 0.1
"""A site has one of these shares of `SHARP`, all equally likely beforehand."""

DEEPEST = 4
PHYSICAL = 4 * len(EFFECTS)
"""Each effect has a coefficient for all turbines, and one for each of three depths."""

WAKE_FEATURES = PHYSICAL + sum(waves.terms for waves in SMOOTH + SHARP)
PAIRS_PER_BATCH = 10_000


class Prediction(NamedTuple):
    """The model's answer for some rows of winds and yaws.

    Attributes
    ----------
    log_speeds
        With axes (row, direction, turbine), for the directions that the spread gives some weight.
    weights
        Those directions' weights.
    features
        With axes (row, turbine, coefficient).
    """

    log_speeds: np.ndarray
    weights: np.ndarray
    features: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Prediction":
        return Prediction(self.log_speeds[chosen], self.weights, self.features[chosen])

    def farm_power(
        self, farm: Farm, coefficients: np.ndarray, counted: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the expected watts by (draw, row): of the online turbines, or of each row's ``counted``."""
        factors = np.exp(np.tensordot(self.features, coefficients, (-1, -1)))
        speeds, total = np.exp(self.log_speeds), np.zeros((len(factors), len(coefficients)))
        for at in np.flatnonzero(farm.online):  # draws lie close together, which makes interpolation quick
            curve = farm.curves[farm.turbines[at].type]
            watts = self.weights @ curve.power(speeds[:, :, at, None] * factors[:, None, at])
            total += watts if counted is None else watts * counted[:, at, None]
        return total.T


def coefficient_count(farm: Farm) -> int:
    """Return how many coefficients there are: the wakes', then two per type, then one per turbine."""
    return WAKE_FEATURES + 2 * len(farm.types) + len(farm)


def prior_scales(farm: Farm, flexibility: float = 1.0) -> np.ndarray:
    """Return each coefficient's prior standard deviation, with a row for each of `SHARPNESSES`.

    The ``flexibility`` widens those of the model's steering and of `SMOOTH`.
    """
    scales = np.ones((len(SHARPNESSES), coefficient_count(farm)))
    scales[:, EFFECTS.index("steering") : PHYSICAL : len(EFFECTS)] = flexibility
    scales[:, PHYSICAL:WAKE_FEATURES] = flexibility
    scales[:, WAKE_FEATURES - SHARP[0].terms : WAKE_FEATURES] = np.array(SHARPNESSES)[:, None]
    return scales


def predict(farm: Farm, winds: np.ndarray, yaws: np.ndarray, direction_sd: float) -> Prediction:
    """Return each turbine's effective speed, which allows for its own yaw, and all the features."""
    log_speeds, weights, wake = predict_wakes(farm, winds, yaws, direction_sd)
    own = np.stack([yaw_features(farm, one.type, yaws[:, at]) for at, one in enumerate(farm.turbines)], 1)
    itself = np.broadcast_to(TURBINE_SD * np.eye(len(farm)), (*yaws.shape, len(farm)))
    turned = np.log(farm.by_type(PowerCurve.yaw_factor, yaws))
    return Prediction(log_speeds + turned[:, None], weights, np.concatenate([wake, own, itself], -1))


def yaw_features(farm: Farm, type_: str, yaws: np.ndarray) -> np.ndarray:
    """Return the features of the power that a type of turbine loses to its own yaw."""
    angles = np.radians(yaws)
    pair = np.stack([YAW_LOSS_SD / 3 * np.log(np.cos(angles)), MISALIGNMENT_SD * angles], -1)
    return np.kron([name == type_ for name in farm.types], pair)


def predict_wakes(farm: Farm, winds: np.ndarray, yaws: np.ndarray, direction_sd: float) -> Prediction:
    """Return the speed at each rotor and the features of the wakes, from one batch of FLORIS runs."""
    turns, weights = direction_rule(direction_sd)
    variants = [(winds + np.array([turn, 0, 0]), yaws) for turn in turns]
    variants += [(winds * [1, 1, MORE_TURBULENT], yaws), (winds, np.zeros_like(yaws))]
    speeds = farm.flow(*map(np.concatenate, zip(*variants, strict=True))).speeds
    free = np.outer(winds[:, 1], farm.free)
    # FLORIS's speeds can be negative or NaN just behind a rotor.
    ratios = np.log(np.fmax(speeds.reshape(len(variants), *yaws.shape) / free, 0.05))
    nominal, *turned, turbulent, unsteered = ratios
    physical = [TURN_SD * (ratio - nominal) for ratio in turned]
    physical += [RECOVERY_SD * (turbulent - nominal), STEERING_SD * (nominal - unsteered)]
    physical += [DEFICIT_SD * np.tensordot(weights, ratios[: len(turns)], 1)]
    wakes, pooled = find_wakes(farm, winds[:, 0]), np.stack(physical, -1)
    depth = wakes.depth(DEEPEST)[..., None]
    by_depth = [BY_DEPTH * pooled * (np.minimum(depth, 3) == level) for level in (1, 2, 3)]
    deficit = -(ratios[: len(turns)].mean(0) + unsteered)[..., None] / 2
    features = np.concatenate([pooled, *by_depth, deficit * _smooth(wakes, yaws), _sharp(wakes, yaws)], -1)
    log_speeds = (ratios[: len(turns)] + np.log(free))[weights > 0]
    return Prediction(log_speeds.swapaxes(0, 1), weights[weights > 0], features)


def batches(rows: np.ndarray, turbines: int) -> list[np.ndarray]:
    """Cut rows into batches whose features take little memory."""
    size = max(PAIRS_PER_BATCH // turbines, 1)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def labelled(farm: Farm, coefficients: np.ndarray) -> "xr.Dataset":
    """Return those of some draws' coefficients that mean something alone, in their own units."""
    import xarray as xr

    sds = np.array([*[TURN_SD] * 4, RECOVERY_SD, STEERING_SD, DEFICIT_SD])
    pooled, *by_depth = np.split(coefficients[:, :PHYSICAL], 4, 1)
    wakes = sds * (pooled[:, None] + BY_DEPTH * np.stack(by_depth, 1))
    by_type = coefficients[:, WAKE_FEATURES : -len(farm)]
    variables = {
        "wake": (("draw", "depth", "effect"), wakes),
        "yaw_loss": (("draw", "type"), YAW_LOSS_SD * by_type[:, ::2]),
        "misalignment": (("draw", "type"), MISALIGNMENT_SD * by_type[:, 1::2]),
        "speed_bias": (("draw", "turbine"), TURBINE_SD * coefficients[:, -len(farm) :]),
    }
    names = [turbine.name for turbine in farm.turbines]
    return xr.Dataset(
        variables, {"depth": [1, 2, 3], "effect": list(EFFECTS), "type": list(farm.types), "turbine": names}
    )


def _smooth(wakes: Wakes, yaws: np.ndarray) -> np.ndarray:
    upstream = [wakes.inherited(yaws)]
    for _ in range(2):
        upstream.append(wakes.inherited(upstream[-1]))
    offset, distance = wakes.offsets[..., 0], np.maximum(wakes.distances[..., 0], 1)
    return _fourier(
        SMOOTH, *upstream, offset, wakes.inherited(offset), np.log(distance), wakes.depth(DEEPEST)
    )


def _sharp(wakes: Wakes, yaws: np.ndarray) -> np.ndarray:
    theirs = np.take_along_axis(yaws[:, None], wakes.neighbours, -1)
    each = _fourier(SHARP, theirs, wakes.offsets, np.log(np.maximum(wakes.distances, 1)))
    weights = np.sqrt(np.maximum(wakes.strengths - WEAKEST, 0), dtype=np.float32)
    return (weights[..., None, :] @ each)[..., 0, :]


def _fourier(functions: tuple[Waves, ...], *inputs: np.ndarray) -> np.ndarray:
    """Return random Fourier features (Rahimi and Recht) along a new last axis."""
    frequencies, sizes = _frequencies(functions)
    phases = np.stack(inputs, -1, dtype=np.float32) @ frequencies  # float32 is ten times as fast
    return np.concatenate([sizes * np.cos(phases), sizes * np.sin(phases)], -1)


@cache
def _frequencies(functions: tuple[Waves, ...]) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.RandomState(0)  # the one generator whose stream NumPy never changes
    frequencies = [
        random.standard_normal((terms // 2, len(scales))) / scales for _, terms, scales in functions
    ]
    sizes = [np.full(terms // 2, sd / np.sqrt(terms // 2)) for sd, terms, _ in functions]
    return np.concatenate(frequencies, dtype=np.float32).T, np.concatenate(sizes, dtype=np.float32)
