"""The confidence sets of the graph paper's Appendix D.1, for NumPy or JAX arrays.

The widths are equations 22 and 23. The paper's rewards lie in [0, 1]; `noise_width` is for those that stray.
For all the sets to hold at once, divide ``delta`` among the classes, as equations 31 and 32 do.
"""

from types import ModuleType
from typing import NamedTuple

from bayes_damdp.model import Array, ByClass, Network, TableClass
from bayes_damdp.priors import Statistics
from bayes_damdp.priors.numerics import namespaces

type Numbers = Array | float

LARGEST_EXPONENT = 80.0
"""The most e-folds that float32 holds."""


class Sizes(NamedTuple):
    """What a class's width depends on, besides its visits. Each is a number, or an array over rows.

    Attributes
    ----------
    outcomes
        The number of next states, X.
    pairs
        The most (state, action) pairs of any node, XY.
    parents
        The number of a member's parents, d.
    members
        The number of nodes in the class, m.
    """

    outcomes: Numbers
    pairs: Numbers
    parents: Numbers
    members: Numbers


def class_sizes(structure: Network) -> ByClass[Sizes]:
    """Return the sizes of every class."""
    tables, variables = structure.layout.classes, (*structure.state_variables, *structure.action_variables)
    pairs = max(*(len(v.labels) for v in variables), *(t.size for t in tables.values() if t.kind == "reward"))

    def sizes(table: TableClass) -> Sizes:
        sources = {parent.source for parent in structure.conditional(table.members[0], table.kind).parents}
        return Sizes(table.outcomes, pairs, len(sources), len(table.members))

    return ByClass(structure.layout, {signature: sizes(table) for signature, table in tables.items()})


def transition_width(visits: Numbers, episode: Numbers, sizes: Sizes, delta: Numbers = 0.05) -> Array:
    """Return the L1 radius around the empirical row that has this many ``visits`` (equation 22).

    ``episode`` is the one about to be played, counted from 1. No row is further than 2 from another, so
    a larger radius says nothing.

    Examples
    --------
    >>> round(float(transition_width(100, 50, Sizes(outcomes=3, pairs=6, parents=1, members=2))), 3)
    0.773
    """
    xp = namespaces(visits)[0]
    spread = sizes.outcomes * xp.log(2 / delta)
    spread = spread + 2 * sizes.parents * _confidence(xp, episode, sizes, delta)
    return xp.sqrt(2 * spread / xp.maximum(visits, 1))


def reward_width(
    seen: Statistics, ends: tuple[Numbers, Numbers], episode: Numbers, sizes: Sizes, delta: Numbers = 0.05
) -> Array:
    """Return the radius around each cell's average reward, as a share of the range between ``ends``.

    It is the larger of equation 23, for rewards within the range, and a `noise_width` as sure.

    Examples
    --------
    >>> sizes = Sizes(outcomes=1, pairs=6, parents=1, members=2)
    >>> seen = Statistics(np.array([100, 100]), np.array([0.5, 0.5]), np.array([1.0, 100.0]), None)
    >>> reward_width(seen, (0, 1), 50, sizes).round(3).tolist()
    [0.306, 0.679]
    """
    xp = namespaces(seen.count)[0]
    confidence = _confidence(xp, episode, sizes, delta)
    return xp.maximum(
        xp.sqrt(confidence / xp.maximum(seen.count, 1)), noise_width(seen, ends, 2 * confidence)
    )


def noise_width(seen: Statistics, ends: tuple[Numbers, Numbers], confidence: Numbers) -> Array:
    """Return a radius that misses the mean of Normal rewards with probability at most ``exp(-confidence)``.

    It is a share of the range between ``ends``, and holds whatever the noise: the squares about the
    average, over those about the true mean, are ``Beta((count - 1) / 2, 1 / 2)``, which is below ``x`` with
    probability at most ``x ** ((count - 1) / 2)``. After one reward it is infinite.
    """
    xp, (low, high), count = namespaces(seen.count)[0], ends, seen.count
    # An average outside the range shows noise too, even if all the rewards were equal.
    stray = (seen.mean - xp.clip(seen.mean, low, high)) / (high - low)
    variance = seen.squares / (high - low) ** 2 / xp.maximum(count, 1) + stray**2
    inflation = xp.expm1(xp.minimum(2 * confidence / xp.maximum(count - 1, 1), LARGEST_EXPONENT))
    return xp.where(count > 1, xp.sqrt(variance) * xp.sqrt(inflation), xp.inf)


def _confidence(xp: ModuleType, episode: Numbers, sizes: Sizes, delta: Numbers) -> Array:
    return xp.log(sizes.pairs / delta * sizes.members * episode)
