"""Inference for a class's rows, and for their strength, once the nodes' own rows are integrated out.

Node ``n``'s counts in a row are Dirichlet-multinomial with concentration ``strength * row``.
"""

import numpy as np
from scipy.special import gammaln, log_softmax

from bayes_damdp.errors import InputError
from bayes_damdp.priors.chains import CHAINS, Chains
from bayes_damdp.priors.numerics import Array, host_log_gamma, log_beta, namespaces

WARMUP, DRAWS = 200, 1000
MAX_CELLS = 50_000
"""The largest class's table that is sampled. Its draws take 800 MB."""


def effective_counts(strengths: Array, counts: Array) -> Array:
    """Return, for each strength, as many direct observations of the class's rows as tell the same.

    A node's counts vary ``(strength + total) / (strength + 1)`` times as much as multinomial ones, so they
    are divided by that. It is exact for very small and for very large strengths.
    """
    strength = strengths[:, None, None, None]
    return (counts * (strength + 1) / (strength + counts.sum(-1, keepdims=True))).sum(1)


def approximate_pooling(concentration: Array, strengths: Array, counts: Array) -> tuple[Array, Array]:
    """Return the strengths' approximate log probabilities, and a Dirichlet for the rows given each.

    The evidence of a strength is prior times likelihood over that Dirichlet, at the Dirichlet's mean.
    """
    xp, special = namespaces(concentration, counts)
    effective = effective_counts(strengths, counts)
    pooled = concentration + effective
    rows = xp.where(concentration > 0, pooled / pooled.sum(-1, keepdims=True), 1)

    def rising(base: Array, steps: Array) -> Array:
        terms = xp.where(steps > 0, special.gammaln(base + steps) - special.gammaln(base), 0)
        return terms.reshape(len(strengths), -1).sum(1)

    strength = strengths[:, None, None]
    likelihood = rising((strength * rows)[:, None], counts) - rising(strength, counts.sum(-1))
    evidence = likelihood + (log_beta(pooled) - (effective * xp.log(rows)).sum(-1)).sum(1)
    return special.log_softmax(evidence), pooled


class Pooling:
    """Metropolis-Hastings on the exact posterior, with all chains and rows at once in float64.

    The density is a product over a row's entries. So each step pairs the entries at random and moves
    probability within every pair, and acceptance does not fall as rows grow longer.
    """

    def __init__(self, concentration: np.ndarray, strengths: np.ndarray, counts: np.ndarray) -> None:
        if concentration.size > MAX_CELLS:
            raise InputError(
                f"Hierarchical fits tables of up to {MAX_CELLS:,} cells, not {concentration.size:,}"
            )
        self._shape, self._prior, self._strengths = concentration.shape, concentration.ravel(), strengths
        self._effective = effective_counts(strengths, counts).reshape(len(strengths), -1)
        flat = counts.reshape(len(counts), -1)
        seen = np.column_stack([np.nonzero(flat)[1], flat[flat > 0]])
        distinct, self._repeats = np.unique(seen, axis=0, return_counts=True)
        self._cell, self._count = distinct.T
        self._seen, self._starts, self._runs = np.unique(self._cell, return_index=True, return_inverse=True)
        totals = counts.sum(-1).ravel()
        self._of_totals = (gammaln(strengths[:, None]) - gammaln(strengths[:, None] + totals)).sum(1)

    def run(self, rng: np.random.Generator, effort: int) -> Chains:
        """Return chains that start from strengths across the grid, thinned by ``effort``."""
        level = np.linspace(0, len(self._strengths) - 1, CHAINS).astype(int)
        start = host_log_gamma(rng, self._prior + self._effective[level]).reshape(CHAINS, *self._shape)
        logs = log_softmax(start, -1).reshape(CHAINS, -1)
        levels, rows = (
            np.empty((CHAINS, DRAWS), np.int32),
            np.empty((*logs.shape[:1], DRAWS, logs.shape[1]), "f4"),
        )
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            fit = self._likelihood(level, logs)
            for step in range(-WARMUP * effort, DRAWS * effort):
                for walk in False, True:
                    self._move_rows(rng, level, logs, fit, walk)
                    self._move_level(rng, level, logs, fit)
                if step >= 0:
                    levels[:, step // effort], rows[:, step // effort] = level, np.exp(logs)
        draws = {"strength level": levels, "class_table": rows.reshape(CHAINS, DRAWS, *self._shape)}
        return Chains(draws, np.zeros(levels.shape, bool))

    def _likelihood(self, level: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """Return each entry's factor of the log likelihood."""
        weight = self._strengths[level, None] * np.exp(logs[:, self._seen])
        terms = gammaln(weight[:, self._runs] + self._count) - gammaln(weight)[:, self._runs]
        fit = np.zeros(logs.shape)
        fit[:, self._seen] = np.add.reduceat(self._repeats * terms, self._starts, axis=1)
        return fit

    def _move_level(
        self, rng: np.random.Generator, level: np.ndarray, logs: np.ndarray, fit: np.ndarray
    ) -> None:
        proposed = (level + rng.integers(1, 4, CHAINS) * (2 * rng.integers(2, size=CHAINS) - 1)) % len(
            self._strengths
        )
        new = self._likelihood(proposed, logs)
        gain = (new - fit).sum(1) + self._of_totals[proposed] - self._of_totals[level]
        accepted = gain > -rng.standard_exponential(CHAINS)
        level[accepted], fit[accepted] = proposed[accepted], new[accepted]

    def _move_rows(
        self, rng: np.random.Generator, level: np.ndarray, logs: np.ndarray, fit: np.ndarray, walk: bool
    ) -> None:
        """Propose each pair's split from the approximation, or by a random walk of about its width."""
        pairs = self._pairs(rng)
        prior, effective, old = self._prior[pairs], self._effective[level][:, pairs], logs[:, pairs]
        if walk:
            moved = old + 2 * rng.standard_normal(old.shape) / np.sqrt(prior + effective)
        else:
            moved = host_log_gamma(rng, prior + effective)
        moved += (np.logaddexp(old[:, 0], old[:, 1]) - np.logaddexp(moved[:, 0], moved[:, 1]))[:, None]
        proposed = logs.copy()
        proposed[:, pairs] = moved
        new = self._likelihood(level, proposed)[:, pairs]
        gain = (new - fit[:, pairs] + (prior if walk else -effective) * (moved - old)).sum(1, keepdims=True)
        accepted = gain > -rng.standard_exponential(gain.shape)
        logs[:, pairs], fit[:, pairs] = np.where(accepted, moved, old), np.where(accepted, new, fit[:, pairs])

    def _pairs(self, rng: np.random.Generator) -> np.ndarray:
        """Return two rows of cells: disjoint pairs of possible next states of one context."""
        contexts, width = self._shape
        order = np.argsort(rng.random(self._shape) + (self._prior == 0).reshape(self._shape))
        pairs = (order + width * np.arange(contexts)[:, None])[:, : width - width % 2].reshape(-1, 2).T
        return pairs[:, self._prior[pairs[1]] > 0]
