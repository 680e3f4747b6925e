"""What the regret bounds depend on: the diameter, the bias span and the factored span."""

import math
from functools import partial, reduce

import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredMDP
from bayes_damdp.planning.stationary.exact.bellman import bellman
from bayes_damdp.planning.stationary.exact.listed import AllStates, connected
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.solve import plan

MAX_DIAMETER_STATES = 512


def diameter(model: FactoredMDP) -> float:
    """Return the longest expected time from one state to another, under the policy that is quickest.

    It is infinite if some state cannot be reached from some other. A finite one takes a few linear solves
    per state, so at most 512 states are accepted.

    Parameters
    ----------
    model
        A factored MDP whose states can be listed.

    Returns
    -------
    float
        A number of steps.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> bd.diameter(bd.problems.cycles())
    inf
    """
    backup = bellman(_checked(model).structure)
    mdp, first = AllStates(backup, 1.0 * (model.vector > 0)), np.arange(backup.shape[0]) == 0
    if not all(connected(mdp, first, forward=way).all() for way in (True, False)):
        return math.inf
    if backup.shape[0] > MAX_DIAMETER_STATES:
        raise InputError(
            f"the diameter is finite, but is computed only for up to {MAX_DIAMETER_STATES:,} states, "
            f"not {backup.shape[0]:,}"
        )
    transitions, allowed = model.flat().transitions["P"], np.isfinite(backup.legal(jnp.zeros(backup.shape)))
    # A legal action takes the place of each illegal one, which changes no quickest way.
    spare = transitions[np.arange(len(allowed)), allowed.argmax(1), None]
    transitions = np.where(allowed[..., None], transitions, spare)
    return reduce(partial(_longest_wait, transitions), range(len(transitions)), 0.0)


def bias_span(model: FactoredMDP) -> float:
    """Return how much more an optimal policy earns in all from the best state than from the worst.

    Parameters
    ----------
    model
        A factored MDP whose states can be listed. States whose gain is not the start's are left out.

    Returns
    -------
    float
        An amount of reward.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> round(bd.bias_span(bd.problems.cycles()), 6)
    2.0
    """
    return float(np.nanmax(_bias(model)))


def factored_span(model: FactoredMDP) -> float:
    """Return the sum, over the state variables, of the bias's largest range when only that one varies.

    Parameters
    ----------
    model
        A factored MDP whose states can be listed. States whose gain is not the start's are left out.

    Returns
    -------
    float
        An amount of reward.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> round(bd.factored_span(bd.problems.cycles()), 6)
    2.0
    """
    bias = _bias(model)
    ranges = (np.fmax.reduce(bias, axis) - np.fmin.reduce(bias, axis) for axis in range(bias.ndim))
    return float(sum(map(np.nanmax, ranges)))


def _bias(model: FactoredMDP) -> np.ndarray:
    return np.asarray(plan(_checked(model), Objective(), "exact", None, 0).bias)


def _checked(model: FactoredMDP) -> FactoredMDP:
    if not isinstance(model, FactoredMDP):
        raise InputError(f"expected a FactoredMDP, not {type(model).__name__}")
    return model


def _longest_wait(transitions: np.ndarray, longest: float, target: int) -> float:
    """Return ``longest`` or, if more, the expected time to ``target`` from the furthest state.

    Policy iteration from random actions only shortens the times, so it can stop once they are within that.
    """
    states, rows = np.arange(len(transitions)), transitions.mean(1)
    while True:
        system = np.eye(len(states)) - rows * (states != target)[:, None]
        times = np.linalg.solve(system, 1.0 * (states != target))
        if times.max() <= longest:
            return longest
        following = transitions @ times
        better = (following.min(1) < rows @ times - 1e-9 * times.max()) & (states != target)
        if not better.any():
            return float(times.max())
        rows[better] = transitions[states, following.argmin(1)][better]
