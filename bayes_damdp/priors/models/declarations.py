"""A user's NumPyro function as a prior."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import jax
from numpyro import handlers
from numpyro.distributions import Distribution

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import TableClass, arrays
from bayes_damdp.model.functions.inputs import At, MissingInput
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.models.functions import Child, Function, OfInputs, OfTables
from bayes_damdp.priors.models.inferred import METHODS, Inferred
from bayes_damdp.priors.models.program import ModelProgram, alone
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.tables.categorical import reward_values


class Model(NamedTuple):
    """Any NumPyro model of a child, a reward or a next state, given its inputs.

    It is fitted by NumPyro's NUTS, with Gibbs steps for discrete latent variables, in four chains. A fit that
    fails its checks is run again, longer; if it still fails, using it raises `NotConverged`.

    Parameters
    ----------
    function
        Takes ``at``, samples what it likes, and returns the child's distribution. ``at`` has an array for
        each axis of the table, named as for `Regression`; one for each context variable; ``"time"``, in
        episodes or steps; and the name of the ``"class"``. An `Interval`'s numbers come as they were seen.
        Labels that are not numbers come as their positions, and can be compared with a label. It is called
        for each class, and sites of one name are shared. The distribution of a real state is of its number.
        For another state, a discrete one is over the positions of its labels, and a continuous one is of the
        reading that it is binned from.
    method
        ``"nuts"``, or ``"svi"`` for a Normal approximation in the unconstrained space.
    draws, warmup
        Per chain.
    growth
        A learning loop refits whenever the number of episodes or steps has grown by this factor, and draws
        from the last fit in between.

    Examples
    --------
    >>> import numpyro
    >>> import numpyro.distributions as dist
    >>> import bayes_damdp as bd
    >>> def takings(at):
    ...     effect = numpyro.sample("effect", dist.Normal(0, 1))
    ...     return dist.StudentT(4, effect * at["action"], 0.1)
    >>> priors = bd.Priors(reward=bd.priors.Model(takings))
    """

    function: Callable[[At], Distribution]
    method: Literal["nuts", "svi"] = "nuts"
    draws: int = 1000
    warmup: int = 500
    growth: float = 1.5

    @property
    def traits(self) -> Traits:
        return Traits(learns="classes", folds="rows", suits=self._suits)

    def bind(self, block: Block) -> Inferred:
        return _bound(self, OfInputs(self.function), block, ())

    @alone
    def _suits(self, root: TableClass) -> bool:
        program = ModelProgram(OfInputs(_checked(self)), Block([root]), (), 0, 0)
        try:
            jax.eval_shape(lambda: handlers.seed(program.declare, 0)()[root].batch_shape)
        except MissingInput:
            return False
        return True


class NumPyro(NamedTuple):
    """A `Model` whose function returns whole tables.

    Parameters
    ----------
    function
        Takes the `TableClass` of each class that the prior covers, by name, and samples what it likes.
        Returns, by the same names, transition probabilities, or the rewards' distribution, or mean rewards
        that are then not part of the likelihood. Each is broadcast to its table's shape.
    method, draws, warmup, growth
        As for `Model`.
    values
        The values that a reward can take, if they are few. The fit then needs only their counts.

    Examples
    --------
    One unknown mean for every reward:

    >>> import numpyro
    >>> import numpyro.distributions as dist
    >>> import bayes_damdp as bd
    >>> def level(classes):
    ...     return dict.fromkeys(classes, dist.Normal(numpyro.sample("level", dist.Normal()), 0.1))
    >>> priors = bd.Priors(reward=bd.priors.NumPyro(level))
    """

    function: Callable[[dict[str, TableClass]], Mapping[str, Child]]
    method: Literal["nuts", "svi"] = "nuts"
    draws: int = 1000
    warmup: int = 500
    growth: float = 1.5
    values: Sequence[float] | None = None

    @property
    def traits(self) -> Traits:
        return Traits(learns="classes", folds="rows")

    def bind(self, block: Block) -> Inferred:
        values = () if self.values is None else tuple(reward_values(self.values, block).tolist())
        return _bound(self, OfTables(self.function, block), block, values)


def _checked(prior: Model | NumPyro) -> Callable[..., Distribution]:
    if not callable(prior.function):
        raise InputError(f"a {type(prior).__name__} prior needs a function, not {prior.function!r}")
    return prior.function


def _bound(prior: Model | NumPyro, function: Function, block: Block, values: tuple[float, ...]) -> Inferred:
    _checked(prior)
    if prior.method not in METHODS:
        raise unknown("method", prior.method, METHODS)
    if (growth := float(arrays.numbers(prior.growth, "growth", ()))) <= 1:
        raise InputError(f"growth must be more than 1, not {prior.growth!r}")
    lengths = arrays.whole(prior.warmup, "warmup", 1, 10**6), arrays.whole(prior.draws, "draws", 4, 10**6)
    program = ModelProgram(function, block, values, *lengths).vetted()
    if program.discrete and prior.method == "svi":
        raise InputError("SVI cannot fit discrete latent variables: use method='nuts'")
    return Inferred.unobserved(program, prior.method, growth)
