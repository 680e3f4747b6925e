"""The wind farms of the graph paper's section 6.2."""

from functools import partial
from itertools import product

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.model import DAMDP, Structure, arrays
from bayes_damdp.model.labels import Label
from bayes_damdp.wind.loading import load_farm
from bayes_damdp.wind.steering import MEGAWATT
from bayes_damdp.wind.winds import Wind, between

WIND = Wind(270, 10, 0.06)
YAWS = -30, 0, 30
SLOWEST, FASTEST = 6, 10
DOWNWIND, ACROSS = 600, 100
LEAST_NOISE = 1e-3


def paper_farm(rows: int = 2, speed_step: float = 1.0) -> DAMDP:
    """Return rows of three NREL 5 MW turbines as Robert, Faisal and Pike-Burke model them.

    Each row is a chain. A turbine's state is the speed at its rotor, rounded to between 6 and 10 m/s; its
    action is a yaw of -30, 0 or 30 degrees; its reward is its power in megawatts. The tables are the
    frequencies, means and spreads pooled over the turbines, in FLORIS runs of the whole farm
    with each of the 27 settings of a row applied to every row.

    This abstraction is for reproducing the paper. To steer a farm, use `learn` or `fit`.

    Parameters
    ----------
    rows
        2 for ``wind6``, 3 for ``wind9``.
    speed_step
        The m/s between states: 1 as in the authors' code, or 0.1 as in their text.

    Returns
    -------
    DAMDP
        For `bd.plan` and `bd.run`.

    Examples
    --------
    >>> len(bd.wind.paper_farm(rows=1).structure.nodes)
    3
    """
    rows = arrays.whole(rows, "rows", 1, 3)
    steps = (FASTEST - SLOWEST) / between(speed_step, "speed_step", 0.05, FASTEST - SLOWEST)
    if abs(steps - round(steps)) > 1e-6:
        raise InputError(f"speed_step must divide {FASTEST - SLOWEST} m/s evenly, not be {speed_step:g}")
    labels = np.linspace(SLOWEST, FASTEST, round(steps) + 1).round(6)
    bins = (labels[1:] + labels[:-1]) / 2
    column, row = np.divmod(np.arange(3 * rows), rows)
    farm = load_farm(pd.DataFrame({"x_m": DOWNWIND * column, "y_m": ACROSS * row}))

    actions = np.array(list(product(range(len(YAWS)), repeat=3)))[:, column]
    speeds, powers = farm.flow(WIND, np.take(YAWS, actions))
    states = np.digitize(speeds, bins)

    moves = np.zeros((len(labels), len(YAWS), len(labels)))
    np.add.at(moves, (states[:, :-rows], actions[:, :-rows], states[:, rows:]), 1)
    moves += (moves.sum(-1, keepdims=True) == 0) * np.eye(len(labels))[:, None]  # never seen: the speed stays
    visits, total, squares = np.zeros((3, len(labels), len(YAWS)))
    for power, sums in enumerate([visits, total, squares]):
        np.add.at(sums, (states, actions), (powers / MEGAWATT) ** power)
    (curve,) = farm.curves.values()
    unseen = curve.power(np.outer(labels, curve.yaw_factor(np.array(YAWS)))) / MEGAWATT
    mean = np.divide(total, visits, out=unseen, where=visits > 0)
    noise = np.sqrt(np.maximum(squares / np.maximum(visits, 1) - mean**2, LEAST_NOISE**2))

    graph = nx.DiGraph((number, number + rows) for number in range(2 * rows))
    graph.add_nodes_from(range(3 * rows), states=labels.tolist(), actions=YAWS, reward_class="power")
    graph.add_nodes_from(range(rows, 3 * rows), transition_class="wake")
    structure = Structure(graph, share="spaces", reward_range=(0, curve.rated / MEGAWATT))
    initial: dict[Label, np.ndarray] = {
        number: np.eye(len(labels))[states[0, number]] for number in range(rows)
    }
    wake = moves / moves.sum(-1, keepdims=True)
    return DAMDP(structure, {"wake": wake}, {"power": dist.Normal(mean, noise)}, initial)


wind6, wind9 = partial(paper_farm, 2), partial(paper_farm, 3)
