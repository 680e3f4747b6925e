"""Episodes and steps as arrays, and the single observations that they hold."""

from typing import NamedTuple, cast

from bayes_damdp.model.arrays import Array

BLOCK = 2**15
"""Rows to work on at a time, so that what is computed on the way stays in the cache."""


class Episode[A: Array](NamedTuple):
    """What each node saw, did and earned, along the last axis in the order of ``structure.nodes``.

    Parameters
    ----------
    states, actions
        Positions among the node's labels, or -1 where unknown.
    rewards
        NaN where unknown.
    readings
        The numbers that states were binned from, NaN where there is none. On a structure with an `Interval`
        or a context, the actions' numbers and the context follow, as ``structure.columns`` says.

    Examples
    --------
    >>> bd.Episode(np.array([0, 2]), np.array([1, -1]), np.array([0.5, np.nan])).states
    array([0, 2])
    """

    states: A
    actions: A
    rewards: A
    readings: A | None = None


class Steps[A: Array](NamedTuple):
    """Steps of a trajectory. The last axis of each array runs over the variables or the reward terms.

    States and actions are positions among the labels, or -1 where unknown; an unknown reward is NaN.
    ``following`` holds the states that the step led to, and ``readings`` the numbers that those were binned
    from, NaN where there is none. On a structure with an `Interval` or a context, the numbers of the step's
    own states, of its actions and of its context follow, as ``structure.columns`` says.
    """

    states: A
    actions: A
    rewards: A
    following: A
    readings: A | None = None


class Observations[A: Array](NamedTuple):
    """Single observations: an entry of a model vector, and the reward or reading seen there.

    A transition is a visit to the entry of its next state. ``cell`` is -1 for one that was dropped.
    """

    cell: A
    value: A


def sliced[Kind: Episode | Steps](record: Kind, rows: slice) -> Kind:
    """Return some of a record's episodes or steps."""
    return cast(Kind, type(record)(*(part if part is None else part[rows] for part in list(record))))


def paid(entries: Array, rewards: Array) -> Array:
    """Return the entries that rewards were paid at, or -1 where either is unknown."""
    return or_unknown((entries >= 0) & (rewards == rewards), entries)


def moved(rows: Array, states: Array) -> Array:
    """Return the entries of the states that transition rows led to, or -1 where either is unknown."""
    return or_unknown((rows >= 0) & (states >= 0), rows + states)


def or_unknown[A: Array](known: Array, values: A) -> A:
    return values.__array_namespace__().where(known, values, -1)
