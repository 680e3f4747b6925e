"""Next states as intervals of a reading."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr

from bayes_damdp.model import TableClass
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY, Array, namespaces


class Bins(NamedTuple):
    """For each cell of a transition block: its context, and its bin's two edges."""

    context: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, block: Block) -> "Bins":
        edges = {table.signature: np.r_[-np.inf, table.bins, np.inf] for table in block.classes}
        low, high = (
            np.concatenate([edges[c.signature][shift + _bin_of_cell(c)] for c in block.classes])[block.kept]
            for shift in (0, 1)
        )
        first = np.concatenate([np.arange(c.size) % c.outcomes == 0 for c in block.classes])[block.kept]
        return cls(np.cumsum(first, dtype=np.int32) - 1, low, high)

    def probabilities(self, mean: Array, sd: Array) -> Array:
        """Return each bin's probability under a Normal per context, along the last axis."""
        xp, special = namespaces(self, mean)
        ends = [
            xp.where(xp.isinf(edge), xp.sign(edge) * 1e15, standard)
            for edge, standard in zip((self.low, self.high), self._standard(mean, sd), strict=True)
        ]
        # Each tail is measured from its own side, where it is a small number rather than 1 minus one.
        tails = [special.ndtr(-xp.abs(end)) for end in ends]
        straddles = (ends[0] < 0) & (ends[1] > 0)
        inside = xp.where(straddles, 1 - tails[0] - tails[1], xp.abs(tails[1] - tails[0]))
        return xp.maximum(inside, SMALLEST_PROBABILITY)

    def moments(self, mean: Array, sd: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of a Normal reading, given that it fell in each bin."""
        (xp, _), inside = namespaces(self, mean), self.probabilities(mean, sd)
        low, high = self._standard(mean, sd)
        at_low, at_high = (
            xp.where(xp.isinf(edge), 0, xp.exp(-(end**2) / 2) / (2 * np.pi) ** 0.5 / inside)
            for edge, end in ((self.low, low), (self.high, high))
        )
        shift, sd = at_low - at_high, sd[self.context]
        share = xp.clip(1 + low * at_low - high * at_high - shift**2, 0, 1)
        return xp.clip(mean[self.context] + sd * shift, self.low, self.high), share * sd**2

    def log_probabilities(self, mean: Array, sd: Array) -> Array:
        """Return the logarithms of the Normal's `probabilities`, with a gradient far into the tails."""
        (low, high), bottom, top = self._standard(mean, sd), jnp.isinf(self.low), jnp.isinf(self.high)
        mirrored = top | (~bottom & (low + high > 0))
        near, far = log_ndtr(jnp.where(mirrored, -low, high)), log_ndtr(jnp.where(mirrored, -high, low))
        gap = jnp.where(bottom | top, -jnp.inf, jnp.minimum(far - near, -1e-7))
        return jnp.where(bottom & top, 0, near + jnp.log(-jnp.expm1(gap)))

    def _standard(self, mean: Array, sd: Array) -> list[Array]:
        """Return the edges in standard deviations from the mean; any finite number for an open end."""
        xp, _ = namespaces(self, mean)
        mean, sd = mean[..., self.context], sd[..., self.context]
        return [(xp.where(xp.isinf(edge), 0, edge) - mean) / sd for edge in (self.low, self.high)]


def _bin_of_cell(table: TableClass) -> np.ndarray:
    """The state "ended" borrows the top bin: it is never observed, and `Layout.completed` takes it out."""
    return np.minimum(np.arange(table.size) % table.outcomes, table.declared_shape[-1] - 1)
