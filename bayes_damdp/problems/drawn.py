"""Problems whose truth is drawn at random."""

from collections.abc import Callable

import jax

from bayes_damdp.model import Network, Tables
from bayes_damdp.posterior import Posterior, starting_from
from bayes_damdp.priors import Priors


def from_prior(
    structure: Network, priors: Priors | Posterior | None = None, key: jax.Array | int | None = None
) -> Tables | Callable[[jax.Array], Tables]:
    """Return a model drawn from the priors with a JAX key or a whole-number seed.

    Without ``key``, return the function from a key to such a model. `run` then draws a fresh truth for
    each seed, which gives the Bayesian regret of the paper's Theorem 5.1.

    Parameters
    ----------
    structure
        A graph or a factored structure.
    priors
        Priors or a posterior. None means the default priors.
    key
        A JAX key or a seed.

    Returns
    -------
    DAMDP, FactoredMDP or callable
        The model, or the function that draws one.

    Examples
    --------
    >>> structure = bd.problems.river_swim(states=2, horizon=2).structure
    >>> priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1))
    >>> bd.problems.from_prior(structure, priors, key=0).transitions["P"].shape
    (2, 2, 2)
    """
    draw = starting_from(structure, priors).sample
    return draw if key is None else draw(key)
