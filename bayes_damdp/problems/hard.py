"""The factored MDPs that Xu and Tewari's section 6 builds from independent copies of a small one."""

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredMDP, FactoredStructure, arrays

MAX_COPIES = 1000


def jao(
    diameter: float = 20,
    steps: int = 30_000,
    *,
    pairs: int = 1,
    actions: int = 4,
    copies: int = 1,
    advantage: float | None = None,
    seed: int = 0,
) -> FactoredMDP:
    """Return independent copies of the MDP behind the lower bound of Jaksch, Ortner and Auer (2010).

    Its states come in pairs, of which the second pays 1. Each of ``actions`` actions switches within the
    pair with probability ``d = 4 / diameter``, except that one hidden action of one pair reaches the paying
    state with ``d + advantage``. With several pairs, ``actions + 1`` further actions move for certain
    between the unpaid states, up or down a tree. A copy's gain is ``(d + advantage) / (2 d + advantage)``
    and, with one pair, its bias span is ``1 / (2 d + advantage)``.

    Parameters
    ----------
    diameter
        At least 12. The span is about an eighth of it.
    steps
        The length of the run that the problem is to be hardest for.
    pairs, actions
        The size of one copy.
    copies
        How many, each with its own variables, tables and hidden action. Gains and spans add.
    advantage
        By default the lower bound's, ``0.2 * sqrt(pairs * actions * d / steps)``.
    seed
        Which actions are the hidden ones.

    Returns
    -------
    FactoredMDP
        With a state variable, an action variable and a reward term for each copy.

    Examples
    --------
    >>> round(bd.plan(bd.problems.jao(diameter=20, advantage=0.1)).value, 3)
    0.6
    """
    pairs, actions = arrays.whole(pairs, "pairs", 1, 200), arrays.whole(actions, "actions", 2, 100)
    if not arrays.numbers(diameter, "diameter", ()) >= 12:
        raise InputError(f"the diameter must be at least 12, not {diameter}")
    switch = 4 / float(diameter)
    hardest = 0.2 * np.sqrt(pairs * actions * switch / arrays.whole(steps, "steps", 1))
    advantage = float(arrays.numbers(hardest if advantage is None else advantage, "advantage", ()))
    if not 0 <= advantage <= switch:
        raise InputError(f"the advantage must be from 0 to 4 / diameter, not {advantage:g}: use more steps")
    states = np.arange(2 * pairs)
    base = np.zeros((2 * pairs, actions if pairs == 1 else 2 * actions + 1, 2 * pairs))
    base[states, :, states], base[states, :, states ^ 1] = 1 - switch, switch
    for pair in range(pairs if pairs > 1 else 0):
        neighbours = [max(pair - 1, 0) // actions, *(pair * actions + 1 + np.arange(actions))]
        base[2 * pair, actions:] = [states == 2 * (to if to < pairs else pair) for to in neighbours]
    generator, tables = np.random.default_rng(arrays.whole(seed, "seed")), []
    for _ in range(arrays.whole(copies, "copies", 1, MAX_COPIES)):
        unpaid, action = 2 * generator.integers(pairs), generator.integers(actions)
        tables.append(base.copy())
        tables[-1][unpaid, action, unpaid : unpaid + 2] += -advantage, advantage
    return _product(tables, states % 2, base.shape[1])


def cycles(copies: int = 2, length: int = 4, stay: float = 0.0) -> FactoredMDP:
    """Return independent cycles, on each of which a walker must step by -1 or +1 and position 0 pays 1.

    With an even ``length``, the parity of two walkers' sum never changes. The diameter is then infinite,
    although the bias span is small: 2 for the defaults, whose gain is 1.

    Parameters
    ----------
    copies, length
        How many cycles, and how many positions each has.
    stay
        If positive, the action 0 stays put with this probability and otherwise steps by +1. The diameter
        is then finite, and as large as wished.

    Returns
    -------
    FactoredMDP
        With a state variable, an action variable and a reward term for each cycle.

    Examples
    --------
    >>> round(bd.plan(bd.problems.cycles()).value, 3)
    1.0
    """
    length, copies = arrays.whole(length, "length", 2, 1000), arrays.whole(copies, "copies", 1, MAX_COPIES)
    if not 0 <= arrays.numbers(stay, "stay", ()) <= 1:
        raise InputError(f"stay must be a probability, not {stay}")
    here = np.eye(length)
    moves = {-1: np.roll(here, -1, 1), 1: np.roll(here, 1, 1)}
    moves |= {0: stay * here + (1 - stay) * moves[1]} if stay else {}
    return _product([np.stack(list(moves.values()), 1)] * copies, here[0], list(moves))


def _product(transitions: list[np.ndarray], rewards: np.ndarray, actions: int | list[int]) -> FactoredMDP:
    numbers = range(len(transitions))
    structure = FactoredStructure(
        {f"state {at}": len(rewards) for at in numbers},
        {f"action {at}": actions for at in numbers},
        {f"state {at}": [f"state {at}", f"action {at}"] for at in numbers},
        {f"reward {at}": [f"state {at}"] for at in numbers},
        share="none",
        reward_range=(0, 1),
    )
    moves = dict(zip(structure.transition_class.values(), transitions, strict=True))
    return FactoredMDP(structure, moves, dict.fromkeys(structure.reward_class.values(), rewards))
