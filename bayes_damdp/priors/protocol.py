"""What a prior is, and what more it may offer."""

from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple, Protocol, Self, runtime_checkable

import jax
import numpy as np
from numpyro.distributions import Distribution

from bayes_damdp.errors import InputError
from bayes_damdp.model import ChildModel, Observations, TableClass
from bayes_damdp.model.functions.tabulating import Averaged
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.rows import Folded, ObservedRows
from bayes_damdp.priors.statistics import Statistics

RETIRED = {
    "values": "values=...",
    "growth": "growth=...",
    "pooled": "batch=lambda table: ()",
    "shares": 'learns="classes"',
    "per_node": 'learns="nodes"',
}
"""The attributes that priors once had, and the `Traits` that stand for them."""


@runtime_checkable
class Prior(Protocol):
    """A belief about the entries of a `Block`. It must be a JAX pytree, as a ``NamedTuple`` is.

    Every array that goes in or out is led by the block's entries. `update`, `sample` and `mean` are
    compiled; `update` and `mean` also get NumPy arrays on the host. A prior may also have `Traits`, and
    follow any of the other protocols of ``bayes_damdp.priors.protocol``.
    """

    def model(self, observations: Observations) -> Array:
        """Declare the NumPyro model, with its likelihood at the site ``"observed"``; return the entries."""

    def update(self, statistics: Statistics) -> Self:
        """Return the posterior given the statistics of everything observed."""

    def sample(self, key: jax.Array) -> Array | Distribution | Draw:
        """Draw the entries, or the rewards' NumPyro distribution, or a `Draw`."""

    def mean(self) -> Array:
        """Return each entry's expectation."""


@runtime_checkable
class Declaration(Protocol):
    """A prior as a user gives it, before it knows its classes. Most priors are their own declaration."""

    def bind(self, block: Block) -> Prior:
        """Return the prior with its parameters checked and laid out on the block. Runs on the host."""


def by_width(table: TableClass) -> Hashable:
    """Batch the classes of one kind with equally many next states."""
    return table.kind, table.outcomes


def together(table: TableClass) -> Hashable:
    """Batch all of a prior's classes."""
    return ()


class Traits(NamedTuple):
    """What the package must know about a prior, which gives it as its attribute ``traits``.

    The first five are read from the declaration, and the rest from the bound prior.

    Attributes
    ----------
    kind
        The one kind of table that it is for, if it is not for both.
    learns
        What an observation informs. ``"entry"``: its own row or mean reward alone. ``"class"``: its
        class. ``"classes"``: all the prior's classes, which come in one block, and so even a class that was
        never observed. ``"nodes"``: each node has its own table, and a block holds those of one class.
    batch
        Under the first two, classes for which this function gives the same come in one block.
    exploring
        Given True, returns the declaration that agents hold in its place; given False, the plain one.
    suits
        Given a root's class, returns whether it can be that one's prior too, as ``Priors.transition``.
    values
        The values that a reward can take. ``statistics.histogram`` then counts each.
    growth
        Learning loops call a `Refitted` prior whenever the episodes or steps have grown by this factor.
    in_loop
        For a prior whose methods need NumPy arrays: returns the one that compiled loops carry instead.
    folds
        What a `Folding` prior's statistics are, so that they can be carried to other classes: arrays led by
        the block's ``"entries"``, or a log of its ``"rows"``. A declaration that binds to one has it too.
    timed
        Whether its tables change with time, so that the order of the observations matters.
    approximation, loop_approximation
        Text that results and reports show: what is approximate always, or only while learning.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> bd.priors.Traits(kind="reward", values=[0, 1]).learns
    'class'
    """

    kind: Literal["transition", "reward"] | None = None
    learns: Literal["entry", "class", "classes", "nodes"] = "class"
    batch: Callable[[TableClass], Hashable] = by_width
    exploring: Callable[[bool], Declaration] | None = None
    suits: Callable[[TableClass], bool] | None = None
    values: Sequence[float] | Array = ()
    growth: float | None = None
    in_loop: Callable[[], Prior] | None = None
    folds: Literal["entries", "rows"] | None = None
    timed: bool = False
    approximation: str = ""
    loop_approximation: str = ""


@runtime_checkable
class HasTraits(Protocol):
    """A declaration or a prior whose `Traits` are not the defaults."""

    @property
    def traits(self) -> Traits: ...


@runtime_checkable
class Folding(Protocol):
    """A prior that needs more of the observations than `Statistics` holds, and keeps that itself.

    Its ``model`` may be given `ObservedRows`, which say more than `Observations` do.
    """

    def empty(self) -> Folded:
        """Return its statistics before any observation; none, if it turns out to need none."""

    def fold(self, own: Folded, rows: ObservedRows) -> Folded:
        """Return its statistics after more observations, as NumPy or JAX arrays.

        A row whose ``cell`` is -1 must be passed over. In JAX, the result must have the shapes of ``own``.
        """

    def given(self, own: Folded, time: Array) -> Prior:
        """Return the prior that holds these statistics, and whose tables are those at ``time``."""


@runtime_checkable
class Functional(Protocol):
    """A prior over functions of real inputs and the context. Each `Draw` of it has its ``conditional``."""

    def at(self, context: Array) -> Self:
        """Return the prior whose tables are those in a context."""

    def expected(self) -> ChildModel | Averaged | None:
        """Return the child's distribution on average over the posterior; None if it has only tables."""


@runtime_checkable
class Refitted(Protocol):
    """A prior whose inference is too slow to compile in. It runs on the host before a posterior is used."""

    def refit(self, statistics: Statistics, key: jax.Array) -> Self:
        """Return the prior with the outcome in it. Any `Chains` there are checked, and reach ArviZ."""


@runtime_checkable
class Adaptive(Protocol):
    """A prior with hyperparameters that loops infer afresh each time the observations double."""

    def adapt(self, statistics: Statistics) -> Self:
        """Return the prior with new hyperparameters, as a pytree of the same shapes. It is compiled."""


@runtime_checkable
class HasEvidence(Protocol):
    """A prior whose marginal likelihood has a closed form."""

    def log_evidence(self, statistics: Statistics) -> float:
        """Return the log marginal likelihood, in float64 on the host."""


@runtime_checkable
class HasEvidenceByClass(Protocol):
    """A prior whose classes are independent, and quicker to weigh together than one at a time."""

    def log_evidence_by_class(self, statistics: Statistics) -> np.ndarray:
        """Return the terms of `HasEvidence.log_evidence`."""


@runtime_checkable
class HasDensity(Protocol):
    """A prior that can give ArviZ's group ``log_prior``."""

    def log_prior(self, draw: Draw) -> np.ndarray:
        """Return the log density of each of the draws along a leading axis."""


@runtime_checkable
class HasVariance(Protocol):
    """A prior whose variance need not be estimated from draws."""

    def variance(self) -> Array:
        """Return each entry's variance."""


@runtime_checkable
class HostSampler(Protocol):
    """A prior that draws in NumPy, so that `Prior.sample` need not be compiled for the purpose."""

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        """Return draws along a leading axis."""


@runtime_checkable
class Restrictable(Protocol):
    """A posterior that can save work by drawing only some of its rows."""

    def restricted(self, wanted: np.ndarray) -> Prior:
        """Return one whose draws hold only the block's entries that are marked, which are whole rows."""


def traits_of(prior: Declaration | Prior) -> Traits:
    """Return a declaration's or a prior's traits."""
    if isinstance(prior, HasTraits):
        return prior.traits
    if not type(prior).__module__.startswith("bayes_damdp.") and (old := RETIRED.keys() & dir(prior)):
        raise InputError(
            f"{type(prior).__name__} has the attribute {min(old)!r}, which is no longer read. Give it "
            f"traits = bd.priors.Traits({', '.join(RETIRED[name] for name in sorted(old))}), or an empty "
            "Traits() if that means something else"
        )
    return Traits()


def on_host(prior: Prior) -> bool:
    """Return whether a prior runs only in NumPy."""
    return traits_of(prior).in_loop is not None


def learns(prior: Prior) -> bool:
    """Return whether a loop changes the prior itself, and not only the statistics beside it."""
    return traits_of(prior).growth is not None or isinstance(prior, Adaptive)
