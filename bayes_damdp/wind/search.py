"""A local search over the yaws of a whole farm."""

from collections.abc import Callable, Generator

import numpy as np

from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.wakes import find_wakes

# FLORIS's work is about its rows times the square of the turbines. Each search may spend this much.
SEARCH_WORK = 5_000_000
NEIGHBOUR_WORK = 4_000  # and each episode of exploring, this much
MAX_SWEEPS = 8
LEAST_GAIN = 1e-5


type Move = tuple[tuple[int, float], ...]
type Search = Generator[np.ndarray, np.ndarray, np.ndarray]
"""It yields rows of yaws, is sent their scores, and returns the yaws that it found."""


def climb(
    farm: Farm,
    winds: np.ndarray,
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    starts: np.ndarray,
    runs: int,
    leap: bool,
) -> np.ndarray:
    """Improve each wind's best start a turbine at a time, which recovers what the forest leaves out.

    The winds' searches advance together, since a FLORIS call costs as much as hundreds of its rows.

    Parameters
    ----------
    score
        From rows of winds and of yaws to their power, at a cost of ``runs`` FLORIS runs for each.
    starts
        Yaws with axes (wind, start, turbine).
    leap
        Whether first to try every yaw of each turbine, where that is cheap, and not just step.
    """
    budget, found = SEARCH_WORK // (runs * len(farm) ** 2), np.zeros_like(starts[:, 0])
    searches = [_search(farm, wind[0], own, budget, leap) for wind, own in zip(winds, starts, strict=True)]
    asked = {at: next(search) for at, search in enumerate(searches) if starts[at].any()}
    while asked:
        counts = [len(rows) for rows in asked.values()]
        scores = score(winds[list(asked)].repeat(counts, 0), np.concatenate(list(asked.values())))
        for at, own in zip(list(asked), np.split(scores, np.cumsum(counts)[:-1]), strict=True):
            try:
                asked[at] = searches[at].send(own)
            except StopIteration as done:
                found[at] = done.value
                del asked[at]
    return found


def neighbours(farm: Farm, direction: float, yaws: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return some yaws, and then settings that differ in one turbine: as many as can be afforded."""
    steerers = np.flatnonzero(find_wakes(farm, np.array([direction])).reaches[0].any(0)).tolist()
    moves = [((at, yaw),) for at in steerers for yaw in farm.turbines[at].yaws if yaw != yaws[at]]
    chosen = random.permutation(len(moves))[: NEIGHBOUR_WORK // len(farm) ** 2]
    return np.array([yaws, *(_moved(yaws, [moves[at]]) for at in chosen)])


def _search(farm: Farm, direction: float, starts: np.ndarray, budget: int, leap: bool) -> Search:
    yaws, wakes = starts[(yield starts).argmax()], find_wakes(farm, np.array([direction]))
    steerers = np.flatnonzero(wakes.reaches[0].any(0))
    if 2 * len(steerers) * MAX_SWEEPS > budget:
        # Too dear to step every turbine for long, so those at one depth that yaw the same way go together.
        kinds = (3 * wakes.depth(len(farm))[0] + np.sign(yaws))[steerers]
        yaws = yield from _step(farm, yaws, [steerers[kinds == kind] for kind in np.unique(kinds)], budget)
    elif leap:
        yaws = yield from _best(
            yaws, [((at, yaw),) for at in steerers.tolist() for yaw in farm.turbines[at].yaws]
        )
    return (yield from _step(farm, yaws, list(steerers[:, None]), budget))


def _step(farm: Farm, yaws: np.ndarray, groups: list[np.ndarray], budget: int) -> Search:
    """Step groups of turbines up or down while that helps, scoring about ``budget`` settings at most."""
    for _ in range(min(MAX_SWEEPS, budget // max(2 * len(groups), 1))):
        moves = [
            tuple((at, _next(farm, yaws, at, way)) for at in group) for group in groups for way in (-1, 1)
        ]
        before, yaws = yaws, (yield from _best(yaws, moves))
        if yaws is before:
            break
    return yaws


def _best(yaws: np.ndarray, moves: list[Move]) -> Search:
    """Return the yaws after the moves that help, or the same array if none does."""
    now, *scores = yield np.array([yaws, *(_moved(yaws, [move]) for move in moves)])
    good = [moves[at] for at in np.argsort(scores)[::-1] if scores[at] > now * (1 + LEAST_GAIN)]
    if not good:
        return yaws
    # Moves that help alone can clash, so try the best one, two, four and so on together.
    joint = np.array([_moved(yaws, good[: 2**power]) for power in range(len(good).bit_length() + 1)])
    return joint[(yield joint).argmax()]


def _next(farm: Farm, yaws: np.ndarray, turbine: int, way: int) -> float:
    allowed = sorted(farm.turbines[turbine].yaws)
    return allowed[np.clip(allowed.index(yaws[turbine]) + way, 0, len(allowed) - 1)]


def _moved(yaws: np.ndarray, moves: list[Move]) -> np.ndarray:
    moved = yaws.copy()
    for move in reversed(moves):  # a turbine's best move is applied last
        for turbine, yaw in move:
            moved[turbine] = yaw
    return moved
