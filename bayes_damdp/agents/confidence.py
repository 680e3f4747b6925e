"""The confidence sets of the graph paper's Appendix D.1, for NumPy or JAX arrays.

The widths are equations 22 and 23 as printed. The proof of Lemma D.2 also puts the number of classes
inside the logarithms (equations 31 and 32), which would widen them a little.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_damdp.structure import Structure


class Sizes(NamedTuple):
    """What a class's width depends on, besides its visits. Each is a number, or an array over contexts.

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

    outcomes: Any
    pairs: Any
    parents: Any
    members: Any


def class_sizes(structure: Structure) -> dict[str, Sizes]:
    """Return the sizes of every class, by key."""
    pairs = max(node.legal.size for node in structure.nodes.values())
    return {
        key: Sizes(table.outcomes, pairs, len(structure.parents[table.members[0]]), len(table.members))
        for key, table in structure.classes.items()
    }


def transition_width(visits: Any, episode: Any, sizes: Sizes, delta: Any = 0.05) -> Any:
    """Return the L1 radius around the empirical row of a context with this many ``visits`` (equation 22).

    ``episode`` is the one about to be played, counted from 1. No row is further than 2 from another, so
    a larger radius says nothing.

    Examples
    --------
    >>> round(float(transition_width(100, 50, Sizes(outcomes=3, pairs=6, parents=1, members=2))), 3)
    0.773
    """
    xp = _namespace(visits)
    spread = sizes.outcomes * xp.log(2 / delta) + 2 * sizes.parents * _confidence(xp, episode, sizes, delta)
    return xp.sqrt(2 * spread / xp.maximum(visits, 1))


def reward_width(visits: Any, episode: Any, sizes: Sizes, delta: Any = 0.05) -> Any:
    """Return the radius around the average reward of a cell with this many ``visits`` (equation 23).

    The paper's rewards lie in [0, 1], so multiply it by the width of the class's ``reward_range``.

    Examples
    --------
    >>> round(float(reward_width(100, 50, Sizes(outcomes=1, pairs=6, parents=1, members=2))), 3)
    0.306
    """
    xp = _namespace(visits)
    return xp.sqrt(_confidence(xp, episode, sizes, delta) / xp.maximum(visits, 1))


def _confidence(xp: Any, episode: Any, sizes: Sizes, delta: Any) -> Any:
    return xp.log(sizes.pairs / delta * sizes.members * episode)


def _namespace(visits: Any) -> Any:
    return visits.__array_namespace__() if hasattr(visits, "__array_namespace__") else np
