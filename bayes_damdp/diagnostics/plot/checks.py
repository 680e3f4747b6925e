"""Checks of a posterior, drawn by ArviZ, which is imported only when one is."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayes_damdp.diagnostics.classes import own_statistics
from bayes_damdp.diagnostics.draws import checked, draw_models
from bayes_damdp.diagnostics.plot.style import COLOURS, GREY, bars, figure_of, literal, panels
from bayes_damdp.diagnostics.predictive import surprises
from bayes_damdp.diagnostics.safety import Decision, doubtful_choices
from bayes_damdp.errors import InputError
from bayes_damdp.model.labels import text
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import generator

PANELS = 3
FOREST_ROWS = 16


def mean_rewards(posterior: Posterior, *, draws: int = 400, seed: int = 0) -> Figure:
    """Plot the 50% and 90% intervals of the least certain mean rewards among those that were observed."""
    import arviz as az

    layout = checked(posterior).structure.layout
    vectors = draw_models(posterior, draws, generator(seed)).vectors
    unseen = own_statistics(posterior).count[: layout.rewards] == 0
    widths = np.ptp(np.quantile(vectors[:, : layout.rewards], [0.05, 0.95], axis=0), axis=0)
    cells = np.sort(np.lexsort([-widths, unseen])[: min(FOREST_ROWS, (~unseen).sum()) or FOREST_ROWS])
    located = map(layout.locate, cells)
    names = [f"{literal(table.key, 32)}: {literal(table.describe(at))}" for table, at in located]
    rewards = xr.Dataset(
        {"reward": (("chain", "draw", "cell"), vectors[None, :, cells])}, {"cell": range(len(cells))}
    )
    labeller = az.labels.MapLabeller(coord_map={"cell": dict(enumerate(names))})
    shape = {"figsize": (10, 1.2 + 0.22 * len(cells)), "layout": "constrained", "width_ratios": [1, 1]}
    options = {"ci_probs": (0.5, 0.9), "ci_kind": "eti", "backend": "matplotlib", "figure_kwargs": shape}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's own use of xarray
        figure = figure_of(
            az.plot_forest(rewards, combined=True, labels=["cell"], labeller=labeller, **options)
        )
    figure.axes[0].spines["bottom"].set_visible(False)
    figure.axes[0].set_xticks([])
    figure.axes[-1].set_xlabel("mean reward")
    return figure


def predictive_checks(checks: xr.Dataset) -> Figure:
    """Plot `diagnostics.predictive_checks`: the most surprising under the prior, then under the posterior.

    Each panel is a statistic's distribution over the replicated data, with a dot at its observed value.
    """
    import arviz as az

    listed = surprises(checks)
    rows = [np.flatnonzero(listed["source"] == source)[:PANELS] for source in checks["source"].values]
    if not (shown := listed.isel(check=np.concatenate(rows))).sizes["check"]:
        raise InputError("nothing was observed, so there is nothing to check")
    groups = {
        "posterior_predictive": _panels(
            ("chain", "draw", "one"), shown["replicated"].values[:, None, :, None]
        ),
        "observed_data": _panels(("one",), shown["observed"].values[:, None]),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*look binary")  # a statistic of exactly 0
        drawn = az.plot_ppc_tstat(
            xr.DataTree.from_dict(groups),
            t_stat="mean",
            kind="hist",
            stats={"dist": {"bins": 24}},
            **_grid(shown),
        )
    return _titled(drawn, shown, "source", "statistic")


def calibration(ranks: xr.Dataset) -> Figure:
    """Plot `diagnostics.calibration`: the least uniform ranks, as their ECDF minus the uniform one.

    A curve that leaves the band has failed.
    """
    import arviz as az

    shown = ranks.stack(check=("class", "quantity")).sortby("p_value").isel(check=slice(2 * PANELS))
    tree = xr.DataTree.from_dict({"prior_sbc": _panels(("chain", "draw"), shown["rank"].values.T[:, None])})
    # ArviZ's own test knows nothing of how many classes these were picked from.
    visuals = {"p_value_text": False, "suspicious_points": False, "xlabel": {"text": "rank of the truth"}}
    figure = _titled(az.plot_ecdf_pit(tree, visuals=visuals, **_grid(shown)), shown, "quantity")
    for axes in figure.axes[: shown.sizes["check"]]:
        axes.axhspan(
            -ranks.attrs["limit"], ranks.attrs["limit"], color=GREY, alpha=0.3, linewidth=0, zorder=0
        )
    reach = 1.15 * max(ranks.attrs["limit"], *np.abs(figure.axes[0].get_ylim()))
    figure.axes[0].set_ylim(-reach, reach)
    return figure


def decision(safety: Decision) -> Figure:
    """Plot `diagnostics.decision`: the policy's value and loss, and the choices most likely to be wrong."""
    figure, grid = panels(1, 3, 3.9, 3.4)
    _value_and_loss(figure, grid, safety.draws)
    doubtful = doubtful_choices(safety).head(10)
    bars(
        grid[0, 2],
        (f"{text(n)}, state {text(s)}: {text(a)}" for n, s, a in doubtful.index),
        doubtful["optimal"],
    )
    grid[0, 2].set(xlabel="P(its action is optimal)", xlim=(0, 1))
    return figure


def factored_decision(draws: pd.DataFrame) -> Figure:
    """Plot `diagnostics.factored_decision`: the policy's value and loss."""
    figure, grid = panels(1, 2, 4.6, 3.4)
    _value_and_loss(figure, grid, draws)
    return figure


def _value_and_loss(figure: Figure, grid: Any, table: pd.DataFrame) -> None:
    import arviz as az

    draws = xr.Dataset({name: (("chain", "draw"), [column]) for name, column in table.items()})
    viz = xr.DataTree.from_dict(
        {
            "/": xr.Dataset({"figure": np.array(figure, object)}),
            "plot": xr.Dataset(
                {name: np.array(axes, object) for name, axes in zip(draws, grid.flat, strict=False)}
            ),
        }
    )
    az.plot_dist(
        draws,
        kind="ecdf",
        ci_prob=0.9,
        ci_kind="eti",
        backend="matplotlib",
        plot_collection=az.PlotCollection(draws, viz, backend="matplotlib"),
        visuals={"point_estimate_text": False, "title": False, "dist": {"color": COLOURS[0]}},
    )
    grid[0, 0].set(xlabel="the policy's value", ylabel="cumulative probability")
    grid[0, 1].set(xlabel="its loss against the best policy")


def _panels(dimensions: tuple[str, ...], values: np.ndarray) -> xr.Dataset:
    return xr.Dataset({f"panel{at}": (dimensions, part) for at, part in enumerate(values)})


def _grid(shown: xr.Dataset) -> dict[str, Any]:
    count = shown.sizes["check"]
    shape = {"figsize": (3.7 * min(count, PANELS), 2.4 * -(-count // PANELS)), "layout": "constrained"}
    return {"backend": "matplotlib", "col_wrap": PANELS, "figure_kwargs": shape}


def _titled(collection: Any, shown: xr.Dataset, *words: str) -> Figure:
    for at in range(shown.sizes["check"]):
        check, axes = shown.isel(check=at), collection.viz["plot"][f"panel{at}"].item()
        what = " ".join(check[word].item() for word in words)
        title = f"{literal(check['class'].item(), 34)}\n{what}, p = {check['p_value'].item():.2g}"
        axes.set_title(title, fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    return figure_of(collection)
