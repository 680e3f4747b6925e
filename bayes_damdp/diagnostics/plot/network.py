"""The structure, coloured by class or by what a policy does."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_damdp.advice.play import player_of
from bayes_damdp.advice.words import percent
from bayes_damdp.diagnostics.plot.diagram import Diagram
from bayes_damdp.diagnostics.plot.labels import literal
from bayes_damdp.diagnostics.plot.style import Canvas, Target, colours, describe, dot, faded
from bayes_damdp.diagnostics.safety import Decision
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network, Tables
from bayes_damdp.model.labels import Label, natural_order, text
from bayes_damdp.planning import AnyPolicy, Problem

NAMED = 8
EPISODES, SEARCHED_EPISODES = 1000, 50


def graph(structure: Network | Problem, *, ax: Target = None) -> Figure:
    """Plot the graph by layer, coloured once by transition class and once by reward class.

    Parameters
    ----------
    structure
        A structure, or a problem. Of a factored MDP, one step is drawn.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> bd.plot.graph(bd.problems.named("diamond9").structure).savefig("graph.svg")
    """
    if not isinstance(structure, Network | Problem):
        raise InputError(f"expected a structure or a problem, not {type(structure).__name__}")
    known = structure if isinstance(structure, Network) else structure.model.structure
    diagram = Diagram(known)
    canvas = diagram.canvas(ax, 2)
    for axes, kind in zip(canvas.axes, ("transition", "reward"), strict=False):
        own = [one for one in known.conditionals if one.kind == kind]
        names = {diagram.of_child[one.child]: known.layout[one.signature].name for one in own}
        inks, entries = _palette(names.values(), "classes")
        describe(axes, f"Who shares a {kind} table")
        diagram.draw(axes, {at: inks[name] for at, name in names.items()})
        canvas.legend(entries, axes)
    return canvas.figure


def actions(safety: Decision, *, ax: Target = None) -> Figure:
    """Plot the graph, coloured by each node's usual action and filled by how sure that choice is.

    A node is solid if what the policy does there is the best in every drawn model, and hollow if in none.
    Nodes without a choice are small and grey.

    Parameters
    ----------
    safety
        What `diagnostics.decision` returned for the policy.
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
    >>> advice = bd.recommend(posterior, draws=20)
    >>> figure = bd.plot.actions(bd.diagnostics.decision(posterior, advice.policy, draws=10))
    """
    diagram, nodes = Diagram(safety.structure), safety.nodes
    canvas = diagram.canvas(ax, 1)
    places = {one.name: diagram.of_variable[one] for one in safety.structure.action_variables}
    usual = {places[name]: pair for name, *pair in nodes[["action", "optimal"]].itertuples()}
    describe(canvas.axes[0], "Each usual action, and how sure it is")
    _draw_actions(canvas, diagram, usual, "sure")
    return canvas.figure


def policy(problem: Problem | Tables, policy: AnyPolicy, seed: int = 0, *, ax: Target = None) -> Figure:
    """Plot each node's usual action and its mean reward, in simulated play of a policy in a known model.

    Parameters
    ----------
    problem
        The model. For a posterior, see `actions`.
    policy
        What to follow. A node is paler the more its action varies with what it sees.
    seed
        For the simulation.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> problem = bd.problems.named("chain")
    >>> figure = bd.plot.policy(problem, bd.plan(problem).policy)
    """
    if not isinstance(problem, Problem):
        raise InputError(f"expected a model, such as posterior.mean(), not {type(problem).__name__}")
    structure, vector = problem.model.structure, problem.model.vector
    player, diagram = player_of(structure, policy), Diagram(structure)
    episodes = SEARCHED_EPISODES if policy.approximation or player.steps > 1 else EPISODES
    played, canvas, usual = player.follow(vector, policy, episodes, seed), diagram.canvas(ax, 2), {}
    acting = player.situations(played.states)[0] >= 0
    for one in structure.action_variables:
        taken = played.actions[..., one.column][acting[..., one.column]]
        if len(one.labels) > 1 and len(counts := np.bincount(taken)):
            usual[diagram.of_variable[one]] = one.labels[counts.argmax()], counts.max() / len(taken)
    describe(canvas.axes[0], "The usual action, and how often it is taken")
    _draw_actions(canvas, diagram, usual, "of the time")
    for axes in canvas.axes[1:]:
        means = vector[played.paid].mean((0, 1))
        scale, earners = ScalarMappable(Normalize(means.min(), means.max())), structure.conditionals
        canvas.figure.colorbar(scale, ax=axes, shrink=0.8)
        inks = zip(earners, scale.to_rgba(means), strict=False)
        describe(axes, "Mean reward")
        diagram.draw(axes, {diagram.of_child[one.child]: to_hex(ink) for one, ink in inks})
    return canvas.figure


def _draw_actions(
    canvas: Canvas, diagram: Diagram, usual: Mapping[int, tuple[Label, float]], measure: str
) -> None:
    """Ring each dot with its action's colour, and fill it as strongly as its share says."""
    names = {at: text(action) for at, (action, _) in usual.items()}
    inks, entries = _palette(names.values(), "actions")
    axes, longest = canvas.axes[0], max(map(len, inks), default=0)
    fits = longest + 5 <= diagram.note_width(axes)
    notes = {at: f"{literal(names[at], longest)} " * fits + _share(share) for at, (_, share) in usual.items()}
    dots = diagram.draw(axes, {at: inks[name] for at, name in names.items()}, notes)
    fills = {at: faded(share**2, inks[names[at]]) for at, (_, share) in usual.items()}
    dots.set_facecolor([fills.get(at, faded()) for at in range(len(diagram.dots))])
    for share in 1, 0.75, 0.5:
        ring = Line2D(
            [], [], linestyle="", marker="o", color=faded(0.7), markerfacecolor=faded(0.7 * share**2)
        )
        entries[f"{share:.0%} {measure}"] = ring
    canvas.legend(entries, axes)


def _share(share: float) -> str:
    return percent(share).replace("over ", ">").replace("under ", "<")


def _palette(names: Iterable[str], rest: str) -> tuple[dict[str, str], dict[Label, Artist]]:
    """Return a colour for each name, which is grey for all but the commonest; and the legend's entries."""
    counts, own = Counter(names), colours()[:NAMED]
    least = 1 if len(counts) <= len(own) else 2  # among many, colouring a few of the rare ones would mislead
    common = sorted((name for name, uses in counts.most_common(len(own)) if uses >= least), key=natural_order)
    inks = dict(zip(common, own, strict=False))
    entries: dict[Label, Artist] = {name: dot(ink) for name, ink in inks.items()}
    if len(counts) > len(inks):
        entries[f"{len(counts) - len(inks):,} {'other ' * bool(inks)}{rest}"] = dot(faded())
    return dict.fromkeys(counts, faded()) | inks, entries
