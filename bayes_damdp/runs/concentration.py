"""How far a posterior has narrowed, and how far it is from the truth, per class."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.compilation import shared_jit
from bayes_damdp.model import Array
from bayes_damdp.posterior import Belief


class Concentration(NamedTuple):
    """One number per class, over the entries that can occur in the true model.

    Attributes
    ----------
    posterior_sd
        The root mean square of the entries' posterior standard deviations.
    model_error
        The root mean square distance of the posterior mean from the truth. In a calibrated posterior
        its square has the same expectation as that of ``posterior_sd``.
    visits
        The number of observations.
    """

    posterior_sd: np.ndarray
    model_error: np.ndarray
    visits: np.ndarray


@shared_jit
def _by_entry(belief: Belief, truth: np.ndarray) -> tuple[Array, Array]:
    def of_one(belief: Belief, truth: Array) -> tuple[Array, Array]:
        return belief.variance(), jnp.square(belief.mean() - truth)

    return (jax.vmap(of_one) if truth.ndim > 1 else of_one)(belief, truth)


def concentration(belief: Belief, truth: np.ndarray, reachable: np.ndarray) -> Concentration:
    """Compare a belief with the true model vector on the same structure. All may have a leading axis."""
    starts = belief.structure.layout.edges[:-1]
    cells = np.add.reduceat(reachable, starts, -1, int)
    sd, error = (
        np.sqrt(np.add.reduceat(np.where(reachable, part, 0), starts, -1, float) / cells)
        for part in _by_entry(belief, truth)
    )
    counts = np.asarray(belief.statistics.count)[..., belief.prior_layout.placement]
    return Concentration(sd, error, np.add.reduceat(counts, starts, -1, int))
