"""Gain and bias by relative value iteration, with a stopping rule that brackets the gain."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.stationary.bellman import Bellman
from bayes_damdp.planning.stationary.chain import MAX_STATES

DAMPING = 0.9
"""The share of each update that is applied. Holding some back makes periodic chains converge."""
RELATIVE_TOLERANCE = 1e-10
MAX_WORK, MAX_ITERATIONS = 2e10, 10_000_000
FIRST_ROUND = 500
MAX_POLICIES, LONGEST_WAIT = 20, 1e9
ROUNDING = 4
"""What a backup may lose, in units of the last place of the numbers that enter it."""


class Iterate(NamedTuple):
    """A bias, what the backup last made of it, and the least and the most that this added to it.

    Whatever the bias, ``low <= gain <= high`` on any set of states that cannot be left (Odoni, 1969). Each
    state is allowed its own rounding, so one with a huge penalty does not blur what the others show.
    """

    bias: Any
    action_values: Any
    low: Any
    high: Any


def iterate(
    action_values: Callable[[jax.Array], jax.Array],
    bias: jax.Array,
    tolerance: ArrayLike | Callable[[jax.Array], jax.Array],
    limit: ArrayLike,
    *,
    within: jax.Array | None = None,
    truncate: Callable[[jax.Array], jax.Array] = lambda value: value,
    origin: Callable[[jax.Array], jax.Array] = jnp.max,
    cancelled: ArrayLike = 0,
) -> tuple[jax.Array, Iterate]:
    """Improve a bias until its bracket over the states ``within`` is narrow, or for ``limit`` backups.

    ``tolerance`` is the width to reach, or a function that gives it for a gain. The bias is measured from
    its ``origin``. ``cancelled`` is the size, by state, of terms that may cancel inside a backup.

    Returns the bias to continue from, and the last one that was backed up.
    """

    def unsettled(carry: tuple[Any, Any, Iterate]) -> jax.Array:
        count, _, last = carry
        return (count < limit) & ~(
            last.high - last.low <= (tolerance(last.high) if callable(tolerance) else tolerance)
        )

    def improve(carry: tuple[Any, Any, Iterate]) -> tuple[Any, Any, Iterate]:
        count, bias, _ = carry
        values = action_values(bias)
        best = truncate(values.max(1))
        change, rounding = (
            best - bias,
            ROUNDING * jnp.finfo(bias.dtype).eps * (abs(best) + abs(bias) + cancelled),
        )
        low = (change + rounding).min(where=within, initial=jnp.inf)
        high = (change - rounding).max(where=within, initial=-jnp.inf)
        moved = bias + DAMPING * change
        return count + 1, moved - origin(moved), Iterate(bias, values, low, high)

    values, zero = jax.eval_shape(action_values, bias), jnp.zeros((), bias.dtype)
    first = Iterate(bias, jnp.zeros(values.shape, values.dtype), zero - jnp.inf, zero)
    return jax.lax.while_loop(unsettled, improve, (0, bias, first))[1:]


def solve_gain(backup: Bellman, model: np.ndarray, start: int, policy: np.ndarray | None = None) -> Iterate:
    """Return the gain's bracket and the bias in float64: the optimal ones, or else those of a ``policy``.

    A ``policy`` is the probability of each joint action in each joint state. If the gain varies between
    states but not between those that the start can reach, the others' bias is NaN. If it varies between
    those too, the model is refused.
    """
    allowed = np.ones(backup.shape, bool) if policy is None else policy > 0
    within, limit, (model, shift) = (
        np.ones(backup.shape[0], bool),
        FIRST_ROUND,
        centred(backup.structure, model),
    )
    bias, budget = np.zeros(backup.shape[0]), min(max(MAX_WORK / backup.work, FIRST_ROUND), MAX_ITERATIONS)
    with jax.enable_x64(True):
        while True:
            last, settled = jax.device_get(_round(backup, model, policy, bias, within, limit))
            split = not settled and _split(backup, model, allowed, last, within)
            if not (settled or split) and policy is None and len(bias) <= MAX_STATES:
                last, settled = _policy_iteration(backup, model, last, within) or (last, False)
            low, high = sorted([last.low + shift, last.high + shift])
            if settled:
                return Iterate(
                    np.where(within, last.bias - last.bias[within].min(), np.nan),
                    last.action_values,
                    low,
                    high,
                )
            bias, limit = last.bias, 2 * limit
            if split or limit > budget:
                reached = np.asarray(
                    _spread(backup, model, allowed, np.arange(len(bias)) == start, forward=True)
                )
                if (reached == within).all():
                    raise _no_single_gain(low, high, split)
                within, bias, limit = reached, np.zeros_like(bias), FIRST_ROUND


def quick_gain(backup: Bellman, model: np.ndarray, policy: np.ndarray) -> float:
    """Return a policy's gain in a `centred` model if one round of iteration finds it, and otherwise NaN."""
    bias, within = np.zeros(backup.shape[0]), np.ones(backup.shape[0], bool)
    with jax.enable_x64(True):
        last, settled = jax.device_get(_round(backup, model, policy, bias, within, FIRST_ROUND))
    return float(last.low) if settled else np.nan


def communicates(backup: Bellman, model: np.ndarray) -> bool:
    """Return whether every state can be reached from every other."""
    allowed, first = np.ones(backup.shape, bool), np.arange(backup.shape[0]) == 0
    with jax.enable_x64(True):
        return all(_spread(backup, model, allowed, first, forward=way).all() for way in (True, False))


@jax.jit(static_argnums=0)
def _round(
    backup: Bellman, model: jax.Array, policy: Any, bias: jax.Array, within: jax.Array, limit: int
) -> tuple[Iterate, jax.Array]:
    moves, rewards = backup.moves(model), backup.rewards(model)

    def action_values(value: jax.Array) -> jax.Array:
        return _averaged(policy, rewards + backup.expect(moves, value))

    def tolerance(gain: jax.Array) -> jax.Array:
        """Scale by the gain's distance from the best reward or from 0, neither of which a penalty moves."""
        return RELATIVE_TOLERANCE * jnp.minimum(abs(gain), abs(top - gain))

    sizes, top = _averaged(policy, abs(rewards) + backup.expect(moves, abs(bias))), rewards.max()
    cancelled = jnp.take_along_axis(sizes, action_values(bias).argmax(1, keepdims=True), 1)[:, 0]
    start = itemgetter(backup.structure.joint_start)
    last = iterate(action_values, bias, tolerance, limit, within=within, origin=start, cancelled=cancelled)[1]
    return last, last.high - last.low <= tolerance(last.high)


def _averaged(policy: Any, values: jax.Array) -> jax.Array:
    """Return action values as they are, or a ``policy``'s average of them as those of a single action."""
    return values if policy is None else (policy * values).sum(1, keepdims=True)


def _policy_iteration(
    backup: Bellman, model: np.ndarray, last: Iterate, within: np.ndarray
) -> tuple[Iterate, bool] | None:
    """Try to settle a model that mixes slowly by solving for each greedy policy's bias."""
    count, solved = within.sum(), 0
    for _ in range(MAX_POLICIES):
        choices, bias = last.action_values.argmax(1), last.bias.copy()
        system = (
            np.eye(count) - np.asarray(_chain(backup, model, choices))[np.ix_(within, within)] + 1 / count
        )
        # Solving for the correction, twice over, removes the rounding that large values spread to small ones.
        residuals = (last.action_values.max(1) - bias)[within]
        try:
            correction, waits = np.linalg.solve(
                system, np.column_stack([residuals, np.cos(np.arange(count))])
            ).T
        except np.linalg.LinAlgError:
            return None
        # A policy with several recurrent classes makes the system singular, or so nearly that this is huge.
        if not np.abs(waits).max() <= LONGEST_WAIT:
            return None
        bias[within] += correction
        bias -= bias[backup.structure.joint_start]
        last, settled = jax.device_get(_round(backup, model, None, bias, within, 1))
        solved = (solved + 1) * (last.action_values.argmax(1) == choices).all()
        if settled or solved == 2:
            return (last, True) if settled else None
    return None


@jax.jit(static_argnums=0)
def _chain(backup: Bellman, model: jax.Array, choices: jax.Array) -> jax.Array:
    """Return a policy's transition matrix."""
    moves, taken = backup.moves(model), (jnp.arange(len(choices)), choices)
    return jax.lax.map(lambda state: backup.expect(moves, state)[taken], jnp.eye(len(choices))).T


def _split(
    backup: Bellman, model: np.ndarray, allowed: np.ndarray, last: Iterate, within: np.ndarray
) -> bool:
    """Return whether two states provably have different gains.

    They do if no action leads out of some states where the backup adds little, and the greedy policy
    never leaves others where it adds much.
    """
    values = last.action_values
    change, greedy = (
        values.max(1) - last.bias,
        allowed & (values.argmax(1)[:, None] == np.arange(values.shape[1])),
    )
    low, width = change[within].min(), np.ptp(change[within])
    escapes = _spread(backup, model, allowed, change > low + width / 3, forward=False)
    falls = _spread(backup, model, greedy, change < low + 2 * width / 3, forward=False)
    return bool((within & ~escapes).any() and (within & ~falls).any())


@jax.jit(static_argnums=0, static_argnames="forward")
def _spread(
    backup: Bellman, model: jax.Array, allowed: jax.Array, states: jax.Array, forward: bool
) -> jax.Array:
    """Add every state that these can reach or, if not ``forward``, that can reach these."""
    # Ones in place of probabilities: a product of small ones would underflow.
    moves = backup.moves((model > 0).astype(model.dtype))
    successors = jax.vjp(lambda value: backup.expect(moves, value), states.astype(model.dtype))[1]

    def grow(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        states = carry[0]
        if forward:
            added = successors((states[:, None] & allowed).astype(model.dtype))[0] > 0
        else:
            added = ((backup.expect(moves, states.astype(model.dtype)) > 0) & allowed).any(1)
        return states | added, (added & ~states).any()

    return jax.lax.while_loop(lambda carry: carry[1], grow, (states, jnp.array(True)))[0]


def _no_single_gain(low: float, high: float, proven: bool) -> InputError:
    cause = "differs between the states that the start can reach" if proven else "settles too slowly to find"
    return InputError(
        f"the long-run reward per step {cause}; it lies between {low:.6g} and {high:.6g}. "
        "Use a finite horizon, or give the system a way back from every state"
    )
