"""The variational posterior of the bases that Dirichlet rows share, with the rows integrated out.

A base's posterior is approximated by a Dirichlet that counts, in place of the observations, how many of them
the rows are expected to have drawn from it: the *tables* of the Chinese restaurant process (MacKay and Peto,
1995; Teh and others, 2006). That is exact when the rows' strength is very small or very large, and gives a
lower bound on the evidence in between. It runs on NumPy or JAX arrays, for several strengths along a leading
axis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.priors.numerics import Array, add_at, namespaces
from bayes_damdp.priors.pooled.groups import Groups, from_tails, places, with_tails

MOST_REFINEMENTS, SETTLED = 12, 0.02
"""Fixed-point steps on the host. Compiled code takes none, and so counts each entry seen as one table."""
TINY = 1e-30


class Counts(NamedTuple):
    """Observed entries: each line's ``row``, and along the last axis its outcomes and their counts."""

    row: Array
    outcome: Array
    observed: Array

    @classmethod
    def of(cls, matrix: Array) -> "Counts":
        """Return a matrix's entries: all of them under JAX, and otherwise those that are not 0."""
        if isinstance(matrix, jax.Array):
            return cls(jnp.arange(len(matrix)), jnp.arange(matrix.shape[1])[None], 1.0 * matrix)
        row, outcome = np.nonzero(matrix)
        return cls(row, outcome[:, None], matrix[row, outcome, None].astype(float))


def like_the_others(groups: Groups, counts: Counts, doubt: float) -> Groups:
    """Expect each base over next states to be like its class's other rows, plus ``doubt`` even ones."""
    (count, columns), classes = groups.prior.shape, groups.group_owner.max() + 1
    linked = groups.group[counts.row] * columns + counts.outcome
    own = add_at(linked, np.broadcast_to(counts.observed, linked.shape), count * columns)
    whole = add_at(
        groups.owner[counts.row, None] * columns + counts.outcome, counts.observed, int(classes * columns)
    )
    others = whole.reshape(-1, columns)[groups.group_owner] - own.reshape(-1, columns) + doubt * groups.prior
    over_states, prior = (groups.axis > 0) & (np.arange(count) >= len(groups.steps)), groups.prior.copy()
    prior[over_states] = others[over_states] / others[over_states].sum(1, keepdims=True)
    return groups._replace(prior=prior)


def bound(
    groups: Groups, counts: Counts, strengths: Array, base_strengths: Array, floor: Array
) -> tuple[Array, Array, Array]:
    """Return the tables, the base strengths' probabilities, and each group's bound on its log evidence."""
    (xp, special), observed = namespaces(groups, counts), counts.observed
    shape, steps, learned = groups.prior.shape, len(groups.steps), groups.axis[:, None] > 0
    group, offset = groups.group[counts.row].T, groups.offset[counts.row].T
    strength, width = strengths[:, None, None, None], groups.width[counts.row, None]
    at = places(shape, steps, group[..., None], offset[..., None], width, counts.outcome)

    def seated(bases: Array, per_mass: Array) -> Array:
        masses = add_at(at, per_mass, (shape[0] + 2 * steps) * shape[1])
        return learned * bases * from_tails(masses, shape, steps)

    tables = seated(groups.prior, (observed > 0) / with_tails(groups.prior, steps)[at][None])
    for left in reversed(range(1 + MOST_REFINEMENTS * (xp is np))):
        evenness, bases, of_bases = _bases(groups, tables, base_strengths)
        pseudo = xp.maximum(strength * with_tails(bases, steps)[:, at] + floor / width, TINY)
        if not left:
            break
        better = seated(bases, strength * (special.digamma(pseudo + observed) - special.digamma(pseudo)))
        if len(better) == len(tables) and (np.abs(better - tables) <= SETTLED * (1 + better)).all():
            break
        tables = better
    visits = add_at(counts.row, observed.sum(-1), len(groups.owner))
    of_rows = xp.stack([log_rising(strengths[:, None] + floor, visits)] * len(group), 1)
    of_entries = add_at(group, log_rising(pseudo, observed).sum(-1), shape[0])
    return tables, evenness, of_entries - add_at(groups.group.T, of_rows, shape[0]) + of_bases


def _bases(groups: Groups, tables: Array, base_strengths: Array) -> tuple[Array, Array, Array]:
    """Return the base strengths' probabilities, the bases' geometric means, and their part of the bound."""
    (xp, special), prior, count = namespaces(groups, tables), groups.prior, len(groups.prior)
    if xp is np:  # most columns have no table, and are never read
        group, column = np.nonzero(tables.any(0))
        used, own = tables[:, group, column, None], prior[group, column, None]
    else:
        group, used, own = xp.arange(count), tables, prior
    totals, given = tables.sum(-1), base_strengths[:, None]
    each = log_rising(xp.maximum(given[..., None] * own, TINY), used[:, None]).sum(-1)
    joint = add_at(group, each, count) - log_rising(given, totals[:, None]) - np.log(len(given))
    peak = joint.max(1, keepdims=True)
    evidence = peak + xp.log(xp.exp(joint - peak).sum(1, keepdims=True))
    evenness = xp.exp(joint - evidence)
    usual = xp.exp((evenness * xp.log(given)).sum(1))
    log_base = special.digamma(xp.maximum(usual[:, group, None] * own + used, TINY))
    log_base -= special.digamma(usual + totals)[:, group, None]
    if xp is np:
        bases = np.tile(prior * (groups.axis[:, None] <= 0), (len(tables), 1, 1))
        bases[:, group, column] = np.exp(log_base[..., 0])
    else:
        bases = xp.where(groups.axis[:, None] > 0, xp.exp(log_base), prior)
    return evenness, bases, evidence[:, 0] - add_at(group, (used * log_base).sum(-1), count)


def log_rising(start: Array, steps: Array) -> Array:
    """Return the logarithm of start (start + 1) ... (start + steps - 1)."""
    xp, special = namespaces(start, steps)
    return xp.where(steps > 0, special.gammaln(start + steps) - special.gammaln(start), 0)
