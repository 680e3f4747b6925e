"""Solving a listed MDP for ever, in float64.

A discount is the same as restarting with the probability that it leaves over, so the discounted value is a
gain too, once divided by that probability.
"""

from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.planning.stationary.exact import chain
from bayes_damdp.planning.stationary.exact.bellman import Bellman
from bayes_damdp.planning.stationary.exact.iteration import DAMPING, ROUNDING, Iterate, iterate
from bayes_damdp.planning.stationary.exact.listed import AllStates, Following, ListedMDP, connected

RELATIVE_TOLERANCE = 1e-10
MAX_WORK, MAX_ITERATIONS = 2e10, 10_000_000
FIRST_ROUND = 500
LAST_PLACES = ROUNDING * np.finfo(float).eps


class Optimum(NamedTuple):
    """The best action, the gain and the bias of each state, and a bound above the start's gain.

    Gains are NaN where they were not found, which is only out of the start's reach.
    """

    choices: np.ndarray
    gains: np.ndarray
    bias: np.ndarray
    action_values: np.ndarray
    high: float


def solve_gain(mdp: ListedMDP, discount: float = 1.0) -> Optimum:
    """Run relative value iteration. Where that is not enough, policy iteration finishes a small model."""
    count = mdp.shape[0]
    within, bias, limit, done = np.ones(count, bool), np.zeros(count), FIRST_ROUND, 0
    cancelled = np.zeros(count)
    budget = np.clip(MAX_WORK / mdp.work, FIRST_ROUND, MAX_ITERATIONS)
    with jax.enable_x64(True):
        while True:
            last, settled = jax.device_get(_round(mdp, discount, bias, within, cancelled, limit))
            (bias, values, low, high), done = last, done + limit - 1
            if count <= chain.MAX_STATES and (_blurred(last) or not settled):
                return _policy_iteration(mdp, discount, values.argmax(1))
            if settled:
                gains = np.where(within, min(low, high), np.nan)
                return Optimum(values.argmax(1), gains, bias, values, max(low, high))
            if limit == FIRST_ROUND:
                within = np.asarray(connected(mdp, np.arange(count) == mdp.start))
            if discount == 1 and _at_own_gains(mdp, last, within):
                gains = values.max(1) - bias
                bias = bias - DAMPING * done * gains
                level = np.asarray(_backed_up(mdp, 1.0, bias, bias)[0])
                return Optimum(
                    values.argmax(1), np.where(within, gains, np.nan), bias, level, gains[mdp.start]
                )
            if (limit := 2 * limit) > 2 * budget:
                raise InputError(
                    "the long-run reward per step settles too slowly to find; it is still uncertain by "
                    f"{high - low:.3g}. Use a finite horizon, or a smaller discount"
                )
            # The sizes of the terms that each state's backup sums: its reward, and the bias that follows.
            terms = np.abs(_backed_up(mdp, 1.0, np.zeros(count), abs(bias)))
            cancelled = terms.sum(0)[np.arange(count), values.argmax(1)]


def policy_gains(backup: Bellman, vectors: np.ndarray, policy: np.ndarray, discount: float) -> np.ndarray:
    """Return the gain from the start in each model vector, given the joint actions' chances by state."""
    (count, _), structure, gains = backup.shape, backup.structure, np.full(len(vectors), np.nan)
    if count > chain.MAX_STATES:
        solved = (solve_gain(Following(AllStates(backup, vector), policy), discount) for vector in vectors)
        return np.array([one.gains[structure.joint_start] for one in solved])
    with jax.enable_x64(True):
        chances, zeros, everywhere = jax.device_put((policy, np.zeros(count), np.ones(count, bool)))
        for at, vector in enumerate(vectors if count > chain.FEW_STATES else ()):
            mdp = Following(AllStates(backup, vector), chances)
            last, settled = jax.device_get(_round(mdp, discount, zeros, everywhere, zeros, FIRST_ROUND))
            if settled and not _blurred(last):
                gains[at] = min(last.low, last.high)
    if (left := np.isnan(gains)).any():
        gains[left] = chain.start_gains(structure, vectors[left], policy, discount)
    return gains


def _blurred(last: Iterate) -> bool:
    """Return whether a large bias, as of a slowly mixing model, costs digits that elimination keeps."""
    return bool(LAST_PLACES * np.ptp(last.bias) > RELATIVE_TOLERANCE * abs(last.low))


@jax.jit
def _round(
    mdp: ListedMDP, discount: float, bias: jax.Array, within: jax.Array, cancelled: jax.Array, limit: int
) -> tuple[Iterate, jax.Array]:
    rewards, expect = mdp.operator()

    def action_values(value: jax.Array) -> jax.Array:
        return rewards + expect(discount * value)

    def tolerance(gain: jax.Array) -> jax.Array:
        """Scale by the gain's distance from the best reward or from 0, neither of which a penalty moves."""
        return RELATIVE_TOLERANCE * jnp.minimum(abs(gain), abs(top - gain))

    top, start = rewards.max(), itemgetter(mdp.start)
    last = iterate(action_values, bias, tolerance, limit, within=within, origin=start, cancelled=cancelled)[1]
    return last, last.high - last.low <= tolerance(last.high)


@jax.jit
def _backed_up(
    mdp: ListedMDP, discount: float, bias: jax.Array, gains: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the action values, and the expected next gains. Both are minus infinity if illegal."""
    rewards, expect = mdp.operator()
    return rewards + expect(discount * bias), jnp.where(rewards > -jnp.inf, expect(gains), -jnp.inf)


def _policy_iteration(mdp: ListedMDP, discount: float, choices: np.ndarray) -> Optimum:
    """Howard's rule for any chain: move towards a higher gain if possible, and else towards a higher bias."""
    states, tried = np.arange(len(choices)), set()
    while True:
        tried.add(choices.tobytes())
        policy = 1.0 * (choices[:, None] == np.arange(mdp.shape[1]))
        gains, bias = chain.gains_and_bias(*mdp.chain(policy), discount)
        values, ahead = jax.device_get(_backed_up(mdp, discount, bias, gains * (discount == 1)))
        level = ahead[states, choices, None]
        rises = ahead - level > 4 * LAST_PLACES * abs(level)
        if rises.any():
            better = np.where(rises.any(1), ahead.argmax(1), choices)
        else:
            kept, held = (
                np.where(level - ahead <= 4 * LAST_PLACES * abs(level), values, -np.inf),
                values[states, choices],
            )
            better = np.where(kept.max(1) - held > LAST_PLACES * abs(held), kept.argmax(1), choices)
        # Only rounding can lead back to an earlier policy, which is then as good.
        if better.tobytes() in tried:
            return Optimum(choices, gains, bias, values, gains[mdp.start])
        choices = better


def _at_own_gains(mdp: ListedMDP, last: Iterate, within: np.ndarray) -> bool:
    """Return whether what a backup adds to each state is its gain, and the gains provably differ.

    No action then leads to a higher gain, and the greedy one keeps it. That the lowest cannot be left, and
    the highest need not be, tells this from a model that mixes too slowly to show it.
    """
    values, gains = np.asarray(last.action_values), np.asarray(last.action_values.max(1) - last.bias)
    greedy, slack = (np.arange(len(gains)), values.argmax(1)), RELATIVE_TOLERANCE * np.ptp(gains[within])
    lowest, highest = gains <= gains[within].min() + slack, gains >= gains[within].max() - slack
    ahead, rises, falls = (
        np.asarray(_backed_up(own, 1.0, gains, 1.0 * value)[1])
        for own, value in ((mdp, gains), (mdp.support(), ~lowest), (mdp.support(), ~highest))
    )
    moving = (ahead.max(1) > gains + slack) | (ahead[greedy] < gains - slack)
    return not (within & (moving | (lowest & (rises.max(1) > 0)) | (highest & (falls[greedy] > 0)))).any()
