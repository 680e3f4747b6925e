"""A policy read on another grid than it was made on."""

import math

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure, Structure
from bayes_damdp.planning.finite.policy import Policy, Rules
from bayes_damdp.planning.stationary.policy import FactoredPolicy, TablePolicy


def grid_of(policy: object) -> int:
    """Return how many points of each `Interval` a policy has; 0 if it has none."""
    if isinstance(policy, Policy):
        return policy.rules.structure.points
    return policy.structure.points if isinstance(policy, FactoredPolicy) else 0


def on_grid[P](policy: P, points: int) -> P | Policy | FactoredPolicy:
    """Return the policy that does at each point of another grid what this does at its nearest."""
    if not points or grid_of(policy) in (0, points):
        return policy
    if isinstance(policy, Policy) and type(policy.rules) is Rules:
        return _of_graph(policy, policy.rules.structure.regridded(points))
    if isinstance(policy, TablePolicy):
        return _of_factored(policy, policy.structure.regridded(points))
    raise InputError(
        f"a bounded or stochastic policy with {grid_of(policy)} points of each Interval can be valued "
        f"only on a structure with as many, not {points}"
    )


def _nearest(positions: np.ndarray, size: int, other: int) -> np.ndarray:
    """Return the nearest positions among ``other`` points. Labels are as many on both grids, so stay."""
    return np.rint(positions * (other - 1) / max(size - 1, 1)).astype(np.int32)


def _of_graph(policy: Policy, structure: Structure) -> Policy:
    rules, old, new, tables = policy.rules, policy.rules.structure.wiring, structure.wiring, []
    for at, (scope, start) in enumerate(zip(rules.scopes, rules.offsets, strict=True)):
        axes = [_nearest(np.arange(new.sizes[v]), new.sizes[v], old.sizes[v]) for v in scope]
        table = np.asarray(policy.choices)[start : start + rules.sizes[at]].reshape(
            [old.sizes[v] for v in scope]
        )
        tables.append(_nearest(table[np.ix_(*axes)], old.action_counts[at], new.action_counts[at]))
    return Policy(np.concatenate(tables, axis=None), Rules(structure, rules.scopes))


def _of_factored(policy: TablePolicy, structure: FactoredStructure) -> TablePolicy:
    def moved(joint: np.ndarray, shape: tuple[int, ...], other: tuple[int, ...]) -> np.ndarray:
        return np.ravel_multi_index(tuple(map(_nearest, np.unravel_index(joint, shape), shape, other)), other)

    states = moved(
        np.arange(math.prod(structure.state_shape)), structure.state_shape, policy.structure.state_shape
    )
    choices = moved(policy.joint_table()[:, states], policy.structure.action_shape, structure.action_shape)
    return TablePolicy(structure, policy.horizon, choices.astype(np.int32), discount=policy.discount)
