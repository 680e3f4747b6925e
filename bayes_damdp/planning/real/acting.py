"""Acting between the points of a policy's grid.

A real action is interpolated linearly in the real states. Any other is that of the nearest point.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bayes_damdp.model import Array, Episode, Network, Structure, Variable
from bayes_damdp.model.labels import Label
from bayes_damdp.model.readings import Grids


def layer_actions(
    structure: Structure,
    choose: Callable[[Array], Array],
    seen: Episode,
    acting: Sequence[int] | slice = slice(None),
    *,
    stochastic: bool = False,
) -> tuple[Array, Array]:
    """Return the positions and the numbers of the ``acting`` nodes' actions, in NumPy or JAX.

    ``choose`` gives their positions for each of some rows of cells. In the episode so far, the actions that
    are yet to be taken are -1 or 0, and NaN. A ``stochastic`` policy is asked at the nearest point alone.
    """
    place = Grids.nearest if stochastic else Grids.around
    parts = zip(structure.grids, (seen.states, seen.actions), structure.columns, strict=False)
    states, actions = (place(grids, at.clip(0), seen.readings[part]) for grids, at, part in parts)  # type: ignore[index]
    cells = states * structure.wiring.action_counts + actions
    return Grids(*(part[acting] for part in structure.grids[1])).average(
        choose(cells.reshape(-1, len(seen.states)))
    )


def step_actions(
    structure: Network, choose: Callable[[np.ndarray], Array], states: np.ndarray, numbers: np.ndarray
) -> tuple[Array, Array]:
    """Do as `layer_actions` in a factored MDP, on the host. ``choose`` takes one row of states."""
    rows, which = np.unique(structure.grids[0].around(states, numbers), axis=0, return_inverse=True)
    return structure.grids[1].average(np.stack(list(map(choose, rows)))[which])


def labelled(variables: Sequence[Variable], positions: Array, numbers: Array) -> dict[Label, Label]:
    """Return each variable's number if it is real, and otherwise its label."""
    chosen = zip(variables, np.asarray(positions).tolist(), np.asarray(numbers).tolist(), strict=True)
    return {
        one.name: min(max(number, one.interval.low), one.interval.high) if one.interval else one.labels[at]
        for one, at, number in chosen
    }
