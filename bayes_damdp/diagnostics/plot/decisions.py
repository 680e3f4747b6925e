"""What a policy may lose, and which class that is owed to."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_damdp.advice.play import player_of
from bayes_damdp.advice.words import between
from bayes_damdp.diagnostics.plot.labels import joined
from bayes_damdp.diagnostics.plot.style import (
    BARS,
    Canvas,
    Target,
    bars,
    colour,
    describe,
    dot,
    faded,
    room,
    rows_height,
)
from bayes_damdp.diagnostics.safety import Decision, doubtful_choices
from bayes_damdp.model.labels import text

DOUBTFUL = 7


def decision(safety: Decision, *, ax: Target = None) -> Figure:
    """Plot a policy's loss against the best policy, its value, and the choices most likely to be wrong.

    Parameters
    ----------
    safety
        What `diagnostics.decision` returned.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> posterior = bd.fit(structure, pd.DataFrame({"state": 0, "action": [0, 1] * 9, "reward": [0, 1] * 9}))
    >>> figure = bd.plot.decision(bd.diagnostics.decision(posterior, draws=10))
    """
    doubtful, player = doubtful_choices(safety).head(DOUBTFUL), player_of(safety.structure)
    canvas = Canvas(ax, 2 + bool(len(doubtful)), rows_height(DOUBTFUL), abreast=2)
    labels = {"loss": "loss against the best policy", "value": "value of the policy"}
    for axes, (name, label) in zip(canvas.axes, labels.items(), strict=False):
        _histogram(axes, safety.draws[name], label)
    for axes in canvas.axes[2:]:
        names = [f"{player.where(node, state)}: {text(action)}" for node, state, action in doubtful.index]
        if max(map(len, names)) > room(axes):
            names = joined(doubtful.index, room(axes))
        bars(axes, names, doubtful["optimal"])
        axes.set_xlim(0, 1)
        describe(axes, "The most doubtful choices", "probability of being the best")
    return canvas.figure


def _histogram(axes: Axes, draws: pd.Series, label: str) -> None:
    low, high = draws.quantile([0.05, 0.95])
    margin = 1e-3 * (draws.abs().max() or 1) * (draws.max() - draws.min() <= 1e-9 * draws.abs().max())
    axes.axvspan(low, high, color=faded(0.1), linewidth=0)
    axes.hist(draws, 30, range=(draws.min() - margin, draws.max() + margin), histtype="stepfilled")
    axes.locator_params(nbins=4)
    title = f"90% interval: {between(low, high)}" if low < high else f"{low:.3g} in 90% of models or more"
    describe(axes, title, label, "drawn models")


def regret_by_class(table: pd.DataFrame, *, ax: Target = None) -> Figure:
    """Plot the classes that are owed most regret, and each class's regret against its uncertainty.

    Parameters
    ----------
    table
        What `diagnostics.regret_by_class` returned.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> posterior = bd.fit(structure, pd.DataFrame({"state": 0, "action": [0, 1] * 9, "reward": [0, 1] * 9}))
    >>> figure = bd.plot.regret_by_class(bd.diagnostics.regret_by_class(posterior, draws=10))
    """
    top, inks = table.head(BARS), {"transition": colour(0), "reward": colour(1)}
    canvas = Canvas(ax, 2, max(rows_height(len(top)), 18))
    ranked, regret = canvas.axes[0], f"expected regret per {table.attrs.get('unit', 'episode')}"
    bars(ranked, top.index, top["regret"], top["kind"].map(inks).tolist())
    ranked.errorbar(
        top["regret"], range(len(top)), xerr=2 * top["standard_error"], fmt="none", color=faded(1)
    )
    describe(ranked, "Owed most (± 2 s.e.)", regret)
    for axes in canvas.axes[1:]:
        axes.scatter(table["posterior_sd"], table["regret"], 18, table["kind"].map(inks))
        describe(axes, "All classes", "posterior sd where it is used", regret)
    for axes in canvas.axes:
        axes.locator_params("x", nbins=4)
    canvas.legend({f"{kind}s": dot(ink) for kind, ink in inks.items()})
    return canvas.figure
