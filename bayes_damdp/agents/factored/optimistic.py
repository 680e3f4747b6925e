"""Agents that plan in the best model that their observations allow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.agents.factored.confidence import Widths, noise_widths, optimistic_model
from bayes_damdp.agents.factored.policy import ComputedPolicy
from bayes_damdp.agents.protocol import check_kind
from bayes_damdp.agents.tally import Tally
from bayes_damdp.errors import InputError
from bayes_damdp.keys import fast
from bayes_damdp.model import Array, FactoredStructure, Steps, arrays
from bayes_damdp.model.labels import Label, by_name
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.planning.stationary.dynamics import join, split
from bayes_damdp.planning.stationary.exact.bellman import Bellman, bellman, fits
from bayes_damdp.planning.stationary.exact.replanning import Plan, range_that_counts

JOINT_CELLS = 1_000_000
"""The most cells in a backup of the extended MDP that maximises over all its targets together."""
LEAST_NOISE = 1e-4
"""A standard deviation below this share of a reward's size and of its range may be only rounding."""


def extended(structure: FactoredStructure) -> Bellman:
    """Return the backup of the extended MDP or, where that is large, of its more optimistic relaxation."""
    return bellman(structure, "joint" if fits(structure, JOINT_CELLS, "joint") else "nested")


class Optimism(NamedTuple):
    """``settings`` holds the agent's numbers, and ``extra`` whatever else it keeps of its last plan."""

    tally: Tally
    plan: Plan
    settings: Any
    extra: Any = None


class Counting:
    """The part that agents have in common when their state is an `Optimism`."""

    def first(self, structure: FactoredStructure, settings: Any) -> Optimism:
        check_kind(self, structure, FactoredStructure, "bd.Optimistic()")
        return Optimism(Tally.empty(structure), Plan.first(structure), settings)

    @staticmethod
    def policy(state: Optimism, key: jax.Array) -> FactoredPolicy:
        return state.plan.policy

    @staticmethod
    def update(state: Optimism, steps: Steps) -> Optimism:
        return state._replace(tally=state.tally.observe(steps))


@dataclass(frozen=True, kw_only=True)
class ConfidenceSettings:
    """The widths of DORL's confidence set."""

    transition_constant: float = 0.03
    reward_constant: float = 0.03
    failure_probability: float = 0.05

    @classmethod
    def theory(cls, *arguments: Any, **settings: Any) -> Self:
        """Return the agent with widths large enough for the regret bound. It learns very slowly.

        18 for transitions is from the authors' code. 12 for rewards is not confirmed to be the paper's.
        """
        return cls(*arguments, transition_constant=18, reward_constant=12, **settings)

    def widths(self) -> Widths:
        names = "transition_constant", "reward_constant", "failure_probability"
        widths = Widths(*(_positive(getattr(self, name), name) for name in names))
        if widths.failure_probability > 1:
            raise InputError(f"failure_probability must be at most 1, not {self.failure_probability}")
        return widths


class Confident(ConfidenceSettings, Counting):
    """The part that agents have in common when they plan in the extended MDP."""

    @staticmethod
    def approximation(state: Optimism) -> str | None:
        if fits(state.tally.structure, JOINT_CELLS, "joint"):
            return None
        return "the extended MDP is too large, so a more optimistic relaxation of it is planned"


class DORL(Confident):
    """Each episode, follow the best policy of the extended factored MDP (Xu and Tewari, Algorithm 1).

    After N visits by step t, a frequency p may be lowered by ``sqrt(c p u / N) + c u / N``, and a mean reward
    raised by ``sqrt(c u / N)`` times its range. Here ``u = log(6 m n t / failure_probability)``, for m
    factors or terms and a table of n cells. Added action variables say where each factor's freed
    probability goes. Where rewards are noisy, a mean is raised at least to the end of a Student-t interval
    that misses with probability ``exp(-u)``, however small c is.

    Parameters
    ----------
    transition_constant, reward_constant
        The c of each width. The defaults learn in practice but carry no guarantee; see `theory`.
    failure_probability
        With the theory's constants, a bound on the chance that the truth is ever outside the set.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agents = {"practical": bd.DORL(), "with a guarantee": bd.DORL.theory()}
    """

    def init(self, structure: FactoredStructure) -> Optimism:
        state = self.first(structure, self.widths())
        extended(structure)  # refuses a structure that is too large
        return state

    @staticmethod
    def replan(state: Optimism, key: jax.Array, step: jax.Array) -> Optimism:
        structure, model = state.tally.structure, optimistic_model(state.tally, state.settings, step)
        backup, spread = extended(structure), range_that_counts(structure, model)
        moves, rewards = backup.moves(model), backup.rewards(centred(structure, model).vector)
        plan, _ = state.plan.solve(backup, lambda value: rewards + backup.expect(moves, value), step, spread)
        return state._replace(plan=plan)


class Mixture(NamedTuple):
    """For each state, the most pessimistic action and the probability of taking it."""

    action: Array
    chance: Array


@dataclass(frozen=True)
class FactoredSCAL(Confident):
    """DORL with a bound on the bias span, by the truncation of SCAL (Fruit, Pirotta, Lazaric, Ortner, 2018).

    It is the computable relaxation of the paper's factored REGAL.C, which assumes an oracle. Each backup is
    cut down to the bound. In a state that was cut, the most optimistic and the most pessimistic action are
    mixed so as to be worth what is left. It stays optimistic if the true bias is within the bound.

    Parameters
    ----------
    span
        A bound on the bias span; or, by state variable, on the bias's range when only that one varies.
    transition_constant, reward_constant, failure_probability
        As for `DORL`.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agent = bd.FactoredSCAL(span=2.0)
    """

    span: float | Mapping[Label, float]

    def init(self, structure: FactoredStructure) -> Optimism:
        state = self.first(structure, None)
        if isinstance(self.span, Mapping):
            spans = by_name(self.span, structure.states, "state variable", "span")
            span = np.array([_positive(bound, f"the span of {name!r}") for name, bound in spans.items()])
        else:
            span = _positive(self.span, "span")
        states = extended(structure).shape[0]
        mixture = Mixture(np.zeros(states, np.int32), np.zeros(states))
        return state._replace(settings=(self.widths(), span), extra=mixture)

    @staticmethod
    def replan(state: Optimism, key: jax.Array, step: jax.Array) -> Optimism:
        structure, (widths, span) = state.tally.structure, state.settings
        backup, model = extended(structure), optimistic_model(state.tally, widths, step)
        vector, shift = centred(structure, model)
        moves, rewards = backup.moves(model), backup.rewards(vector)

        def cut(value: jax.Array) -> jax.Array:
            return truncate(value.reshape(structure.state_shape), span).ravel()

        plan, last = state.plan.solve(
            backup,
            lambda value: rewards + backup.expect(moves, value),
            step,
            range_that_counts(structure, model),
            cut,
        )
        worst = -backup.legal(shift - structure.step_range[0] + backup.expect(moves, -last.bias))
        best, gap = last.action_values.max(1), last.action_values.max(1) - worst.min(1)
        chance = jnp.where(gap > 0, (best - cut(best)) / gap, 0)
        return state._replace(plan=plan, extra=Mixture(worst.argmin(1).astype(jnp.int32), chance))

    @staticmethod
    def policy(state: Optimism, key: jax.Array) -> FactoredPolicy:
        return ComputedPolicy.of(state.tally.structure, _mixed, state.plan.policy, state.extra)


def _mixed(best: FactoredPolicy, mixture: Mixture, states: jax.Array, key: jax.Array) -> jax.Array:
    structure, at = best.structure, join(states, best.structure.state_shape)
    pessimistic = jax.random.uniform(fast(key)) < mixture.chance[at]
    return jnp.where(pessimistic, split(mixture.action[at], structure.action_shape), best.choose(0, states))


def truncate(value: jax.Array, span: jax.Array) -> jax.Array:
    """Return the largest table below ``value`` with a range within ``span``: in all, or per axis."""
    if not span.ndim:
        return jnp.minimum(value, value.min() + span)
    for axis, bound in enumerate(span):
        value = jnp.minimum(value, value.min(axis, keepdims=True) + bound)
    return value


@dataclass(frozen=True)
class FactoredRmax(Counting):
    """f-Rmax: whatever touches a row that is not yet known pays the most that is possible, for ever.

    It plans again at the first episode after a row has become known. No number of visits makes a noisy
    reward known exactly, so its mean is raised by a Student-t interval as in `DORL`, and the agent also plans
    again whenever its visits have doubled.

    Parameters
    ----------
    known_after
        The visits that make a row known. Too few can settle on a poor policy for good; with the 100
        of Xu and Tewari's code, SysAdmin is still being explored after tens of thousands of steps.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agent = bd.FactoredRmax(known_after=20)
    """

    known_after: int = 10

    def init(self, structure: FactoredStructure) -> Optimism:
        enough = np.int32(arrays.whole(self.known_after, "known_after", 1))
        return self.first(structure, enough)._replace(extra=np.int32(-1))

    @staticmethod
    def replan(state: Optimism, key: jax.Array, step: jax.Array) -> Optimism:
        backup, known = bellman(state.tally.structure), state.tally.visits() >= state.settings
        seen, (low, high) = state.tally.rewards()
        rounding = LEAST_NOISE * jnp.minimum(jnp.abs(seen.mean), high - low)
        noisy = known[: len(low)] & (seen.squares > seen.count * rounding**2)

        def planned() -> Plan:
            model = jnp.where(known, state.tally.estimate(), 0)
            raised = state.tally.raised_rewards(
                noise_widths(state.tally, Confident.failure_probability, step)
            )
            model = model.at[: len(low)].set(jnp.where(known[: len(low)] & ~noisy, seen.mean, raised))
            vector, shift = centred(backup.structure, model)
            moves, rewards = backup.moves(model), backup.rewards(vector)
            # A row that is not known is all zeros, so it shows in the expectation of a constant.
            unknown = (backup.expect(moves, jnp.ones(backup.shape[0])) < 0.5) | (
                backup.rewards(1.0 * ~known) > 0
            )
            unknown, most = backup.legal(1.0 * unknown) > 0, backup.structure.step_range[1] - shift

            def action_values(value: jax.Array) -> jax.Array:
                return jnp.where(unknown, most + value[:, None], rewards + backup.expect(moves, value))

            # This plan may be the last, so it is made as precise as one at a much later step.
            plan = state.plan.solve(
                backup, action_values, 1e6 * step, range_that_counts(backup.structure, model)
            )[0]
            choices = jnp.where(unknown.any(1), unknown.argmax(1).astype(jnp.int32), plan.policy.choices)
            return plan._replace(policy=replace(plan.policy, choices=choices))

        doublings = jnp.where(noisy, jnp.frexp(1.0 * seen.count)[1], 0)
        count = known.sum(dtype=jnp.int32) + doublings.sum(dtype=jnp.int32)
        return state._replace(
            plan=jax.lax.cond(count > state.extra, planned, lambda: state.plan), extra=count
        )


def _positive(value: object, name: str) -> np.ndarray:
    number = arrays.numbers(value, name, ())
    if number <= 0:
        raise InputError(f"{name} must be positive, not {value}")
    return number
