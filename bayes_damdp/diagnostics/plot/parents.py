"""Candidate edges: their probabilities on the graph, and in the course of a run."""

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_damdp.diagnostics.draws import checked
from bayes_damdp.diagnostics.parents import SETTLED, edge_history
from bayes_damdp.diagnostics.plot.diagram import Diagram
from bayes_damdp.diagnostics.plot.style import Canvas, Target, colour, describe, faded, logarithmic
from bayes_damdp.diagnostics.regret import recent
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior import Posterior
from bayes_damdp.runs import structure_of


def edge_probabilities(posterior: Posterior, *, ax: Target = None) -> Figure:
    """Draw the graph with each candidate edge as strong as it is probable.

    Parameters
    ----------
    posterior
        One whose structure has ``candidates``.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> graph = nx.DiGraph()
    >>> graph.add_nodes_from([("a", {"layer": 0}), ("b", {"layer": 1})], states=2, actions=2)
    >>> unsure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="previous")
    >>> figure = bd.plot.edge_probabilities(bd.Posterior(unsure))
    """
    chances, structure = checked(posterior).edge_probabilities(), posterior.declared
    diagram, chances = Diagram(structure), chances[chances > SETTLED].sort_values()
    likeliest = chances == chances.groupby("child", sort=False).transform("max")
    diagram.points = Diagram(structure.with_edges(chances.index[likeliest | (chances > 0.5)])).points
    canvas, curves = diagram.canvas(ax, 1), []
    for parent, child in chances.index:
        edge = structure.given(child, [parent])
        source = diagram.of_variable[edge.parents[0].variables[0]]
        curves.append(diagram.curve(source, diagram.of_child[edge.child]))
    scale = np.clip(15 / max(diagram.layers, diagram.tallest), 0.3, 1)
    (axes,), styles = canvas.axes, [_stroke(chance, scale) for chance in chances]
    axes.add_collection(LineCollection(curves, colors=[s[0] for s in styles], lw=[s[1] for s in styles]))
    diagram.draw(axes, dict.fromkeys(range(len(diagram.dots)), faded(0.75)))
    keys = {f"{chance:.0%}": _stroke(chance, scale) for chance in (1, 0.5, 0.1)}
    if any(dot.parents for dot in diagram.dots):
        keys["stated"] = to_rgba(faded(0.35)), scale
    describe(axes, "The probability of each edge", axes.get_xlabel())
    canvas.legend({name: Line2D([], [], color=ink, lw=width) for name, (ink, width) in keys.items()})
    return canvas.figure


def _stroke(chance: float, scale: float) -> tuple[tuple[float, float, float, float], float]:
    return to_rgba(colour(0), 0.15 + 0.85 * chance), scale * (0.6 + 2 * chance)


def sharpening(result: xr.DataTree, agent: str, seed: int = 0, *, ax: Target = None) -> Figure:
    """Plot how one trial's edge probabilities sharpen, beside how its regret falls.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    agent, seed
        Whose trial. The agent's structure must have had ``candidates``.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> river = bd.problems.river_swim(2, horizon=3)
    >>> graph = river.structure.to_graph()
    >>> unsure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="earlier")
    >>> agent = bd.PSGRL(bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1)), unsure)
    >>> result = bd.run(river, {"unsure": agent}, episodes=3, seeds=1)
    >>> figure = bd.plot.sharpening(result, "unsure")
    """
    history, truth = edge_history(result, agent, seed).drop(columns=0), structure_of(result)
    true = np.array([parent in truth.scope(child) for parent, child in history.index])
    canvas, unit, entries = Canvas(ax, 2), str(history.columns.name), dict[Label, Line2D]()
    for name, own, ink in ("edges of the problem", true, colour(0)), ("other candidates", ~true, colour(1)):
        paths = [np.column_stack([history.columns, row]) for row in history[own].to_numpy()]
        canvas.axes[0].add_collection(LineCollection(paths, colors=ink, linewidths=0.6, alpha=0.3))
        (entries[f"{name}, and their mean"],) = canvas.axes[0].plot(history[own].mean(), color=ink, lw=2.5)
    canvas.axes[0].set_ylim(-0.03, 1.03)
    describe(canvas.axes[0], "Each edge's probability", unit, "probability")
    rates = recent(result).sel(agent=agent, seed=seed)
    for axes in canvas.axes[1:]:
        axes.plot(rates.to_series(), color=faded(1), marker="o", markersize=3)
        describe(axes, f"{str(rates.name).capitalize()} over time", unit, f"{rates.name} per {unit}")
    for axes in canvas.axes:
        logarithmic(axes, "x")
    canvas.legend(entries)
    return canvas.figure
