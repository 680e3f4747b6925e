"""Episodes, and the table cells that they visit."""

from typing import Any, NamedTuple

from bayes_damdp.structure.structure import Structure


class Episode(NamedTuple):
    """What each node saw, did and earned, along the last axis in the order of ``structure.nodes``.

    States and actions are positions among the node's labels, or -1 where unknown; an unknown reward
    is NaN. ``readings`` holds the numbers that states were binned from, NaN where there is none.
    """

    states: Any
    actions: Any
    rewards: Any
    readings: Any = None


class Observations(NamedTuple):
    """Single observations: a cell of a model vector, and the reward or reading seen there.

    A transition is a visit to the cell of its next state. ``cell`` is -1 for one that was dropped.
    """

    cell: Any
    value: Any


def observe(structure: Structure, episode: Episode) -> Observations:
    """Return every node's reward observation, then every node's transition, along the last axis.

    Works on NumPy and on JAX arrays. An observation is dropped if anything that it needs is unknown.
    """
    xp = episode.states.__array_namespace__()
    wiring, rows = structure.wiring, structure.row_addresses
    seen = episode.states >= 0
    acted = seen & (episode.actions >= 0)
    cells = xp.where(acted, episode.states * wiring.action_counts + episode.actions, 0)
    paid = xp.where(acted & ~xp.isnan(episode.rewards), structure.reward_offsets + cells, -1)
    explained = seen & (acted[..., rows.owner] | (rows.stride == 0)).all(-1)
    moved = xp.where(explained, rows.find(xp.asarray(wiring.codes), cells) + episode.states, -1)
    readings = xp.full_like(episode.rewards, xp.nan) if episode.readings is None else episode.readings
    return Observations(xp.concat([paid, moved], axis=-1), xp.concat([episode.rewards, readings], axis=-1))
