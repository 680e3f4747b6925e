"""The functions that a known model is given in place of tables."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays
from bayes_damdp.model.functions.inputs import At, Inputs
from bayes_damdp.model.layout import TableClass
from bayes_damdp.model.variables import Variable


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class KnownChild:
    """A `ChildModel` from a user's distribution, or from a function of `At` that gives one or gives numbers.

    Numbers are a real state itself, or mean rewards with Normal ``noise``.
    """

    function: Callable[[At], object] | dist.Distribution | float
    noise: float

    def distribution(self, table: TableClass, at: Inputs) -> dist.Distribution:
        child = self.function
        if callable(child) and not isinstance(child, dist.Distribution):
            child = child(At(table, at, set()))
        rows = jnp.broadcast_shapes((1,), *map(jnp.shape, at.values()))
        if not isinstance(child, dist.Distribution):
            if table.kind == "transition" and not table.axes[-1].real:
                raise InputError(f"the function of class {table.name!r} must return a NumPyro distribution")
            noise = self.noise * (table.kind == "reward")
            child = dist.Normal(jnp.asarray(child, float), noise, validate_args=False)
        if child.event_shape or child.batch_shape not in ((), (1,), rows):
            raise InputError(
                f"the function of class {table.name!r} must give a distribution of one number for each of "
                f"the {rows[0]:,} rows that it is given, not one of shape {child.shape()}"
            )
        return child


@dataclass(frozen=True)
class Polynomial:
    """A Normal child whose mean is a polynomial of its inputs. It is plain data, so a file can hold it.

    Parameters
    ----------
    mean
        The coefficient of each product of inputs, such as ``"state*action"``. ``"1"`` is the constant, and
        the input ``"day=work"`` is 1 where ``day`` has that label and 0 elsewhere.
    sd
        The noise's standard deviation.
    """

    mean: Mapping[str, float]
    sd: float = 0.0

    def __call__(self, at: At) -> dist.Normal:
        def value(factor: str) -> jax.Array:
            name, _, label = map(str.strip, factor.partition("="))
            return jnp.asarray(1 if name == "1" else at[name] == label if label else at[name], float)

        terms = (weight * math.prod(map(value, str(term).split("*"))) for term, weight in self.mean.items())
        return dist.Normal(sum(terms, jnp.zeros(())), self.sd, validate_args=False)


def context_distribution(variable: Variable, given: object) -> dist.Distribution:
    """Return the distribution of a context variable's number or position. By default it is uniform."""
    where, count = f"the distribution of {variable}", len(variable.labels)
    if variable.interval is None:
        chances = np.full(count, 1 / count) if given is None else given
        return dist.CategoricalProbs(arrays.probabilities(chances, where, (count,)))
    if given is None:
        return dist.Uniform(variable.interval.low, variable.interval.high)
    if not isinstance(given, dist.Distribution) or given.shape():
        raise InputError(f"{where} must be a NumPyro distribution of one number, not {given!r}")
    return given
