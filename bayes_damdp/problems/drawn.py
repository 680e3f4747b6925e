"""Problems whose truth is drawn at random."""

from collections.abc import Callable

import jax

from bayes_damdp.model import DAMDP, Structure
from bayes_damdp.posterior import Posterior, starting_from
from bayes_damdp.priors import Priors


def from_prior(
    structure: Structure, priors: Priors | Posterior | None = None, key: jax.Array | int | None = None
) -> DAMDP | Callable[[jax.Array], DAMDP]:
    """Return a DAMDP drawn from the priors with a JAX key or a whole-number seed.

    Without ``key``, return the function from a key to such a DAMDP. `run` then draws a fresh truth for
    each seed, which gives the Bayesian regret of the paper's Theorem 5.1.
    """
    draw = starting_from(structure, priors).sample
    return draw if key is None else draw(key)
