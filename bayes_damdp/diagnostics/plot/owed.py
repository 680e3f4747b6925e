"""Which class the remaining regret is owed to."""

import pandas as pd
from matplotlib.figure import Figure

from bayes_damdp.diagnostics.plot.style import BARS, COLOURS, bars, legend, literal, panels

KIND_COLOURS = dict(zip(("transition", "reward"), COLOURS, strict=False))


def regret_by_class(table: pd.DataFrame) -> Figure:
    """Plot `diagnostics.regret_by_class`: the classes owed most, and regret against spread for all."""
    figure, grid = panels(1, 2, 5.4, 3.8)
    ranked, spread = grid.flat
    top = table.head(BARS)
    bars(
        ranked, top.index, top["regret"], xerr=2 * top["standard_error"], color=top["kind"].map(KIND_COLOURS)
    )
    ranked.set(xlabel="expected regret per episode, ± 2 standard errors")
    dots = {
        kind: spread.scatter(rows["posterior_sd"], rows["regret"], s=18, color=KIND_COLOURS[kind])
        for kind, rows in table.groupby("kind")
    }
    for key, row in top.head(1).iterrows():
        point = row["posterior_sd"], row["regret"]
        spread.annotate(
            literal(key, 30), point, (0, 6), textcoords="offset points", ha="center", size="small"
        )
    spread.margins(0.12)
    spread.set(xlabel="posterior sd where the policy goes", ylabel="expected regret per episode")
    legend(spread, dots, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return figure
