"""Markov chains that stand for a posterior, and whether they can."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

from bayes_damdp.errors import InputError
from bayes_damdp.priors.numerics import Array

CHAINS = 4
LARGEST_R_HAT = 1.02
SMALLEST_ESS = 200
MOST_DIVERGING = 0.001
EFFORTS = (1, 4, 16)
"""How many times longer each attempt at a fit is than the first."""


class NotConverged(InputError):
    """Inference that failed its checks, so its draws do not stand for the posterior."""


class Chains(NamedTuple):
    """Draws of named parameters, and which draws diverged. Every array is led by (chain, draw)."""

    draws: Mapping[str, Array]
    diverging: Array

    def sites(self, position: Array | int) -> dict[str, Array]:
        """Return the draws at some positions, which count through the chains' first draws, then the next."""
        return {name: values[self._place(position)] for name, values in self.draws.items()}

    def at(self, position: Array | int) -> "Chains":
        """Return the chains that have only the draw at one position."""
        return jax.tree.map(lambda values: values[self._place(position)][None, None], self)

    def pick(self, key: jax.Array) -> dict[str, Array]:
        """Return one of the draws at random."""
        return self.sites(jax.random.randint(key, (), 0, self.diverging.size))

    def _place(self, position: Array | int) -> tuple[Array | int, Array | int]:
        chains, length = self.diverging.shape
        return position % chains, position // chains % length

    def fault(self) -> str | None:
        """Return why the chains cannot be trusted, or None."""
        if self.diverging.mean() > MOST_DIVERGING:
            return f"{self.diverging.sum():,} of {self.diverging.size:,} transitions diverged"
        for name, draws in self.draws.items():
            values = np.asarray(draws, float).reshape(*self.diverging.shape, -1)
            if not np.isfinite(values).all():
                return f"{name!r} has draws that are not finite"
            values = values[..., np.ptp(values, (0, 1)) > 0]
            with np.errstate(divide="ignore", invalid="ignore"):
                if not (r_hat := split_gelman_rubin(values).max(initial=1)) <= LARGEST_R_HAT:
                    return f"{name!r} has R-hat {r_hat:.3g}, above {LARGEST_R_HAT}"
                # The estimate is negative for a chain that alternates, which is better than independent.
                if not (ess := np.abs(effective_sample_size(values)).min(initial=np.inf)) >= SMALLEST_ESS:
                    return f"{name!r} has an effective sample size of {ess:.0f}, below {SMALLEST_ESS}"
        return None


def is_chains(node: object) -> bool:
    return isinstance(node, Chains)


def chains_in(prior: object) -> Chains | None:
    """Return the chains that a prior holds anywhere in its pytree, if any."""
    return next(filter(is_chains, jax.tree.leaves(prior, is_leaf=is_chains)), None)


def retry_until_converged(run: Callable[[int], Chains]) -> Chains:
    """Return the first chains without a fault that ``run(effort)`` gives, or else the longest."""
    for effort in EFFORTS:
        if (chains := run(effort)).fault() is None:
            break
    return chains
