"""The report on a run."""

import os
from pathlib import Path

import pandas as pd
import xarray as xr

from bayes_damdp.diagnostics import plot
from bayes_damdp.diagnostics.page import Section, number, write_page
from bayes_damdp.diagnostics.regret import mean_concentration, summary
from bayes_damdp.posterior import Posterior
from bayes_damdp.runs import structure_of
from bayes_damdp.structure import Structure
from bayes_damdp.structure.labels import text

PLOTTED_AGENTS = 6


def report(result: xr.DataTree | Posterior, folder: str | os.PathLike[str], title: str = "Report") -> Path:
    """Write one self-contained ``report.html`` on a result or a posterior, and its figures as PNG files.

    Returns the page's path.
    """
    if isinstance(result, Posterior):
        lead = f"{result.statistics.count.sum():,} observations."
        return write_page(folder, title, lead, [structure_section(result.structure)])
    sizes, optimum = result["regret"].sizes, float(result["optimal_value"].mean())
    lead = f"{sizes['episode']:,} episodes and {sizes['seed']} seeds. The optimal value is {optimum:.6g}."
    sections = [
        regret_section(result),
        *concentration_sections(result),
        structure_section(structure_of(result)),
    ]
    return write_page(folder, title, lead, sections)


def regret_section(result: xr.DataTree) -> Section:
    table = summary(result)
    ranked = table["regret"].sort_values()
    finding = f"{ranked.index[0]} has a total regret of {number(ranked.iloc[0])}"
    if len(ranked) > 1:
        finding += f"; next is {ranked.index[1]}, with {number(ranked.iloc[1])}"
    method = (
        f"Regret ({result.attrs['regret_kind']}) is the optimal value minus the value of the policy played, "
        "both in the true model. The table gives the total's mean and standard deviation over the seeds, a "
        "95% interval for the mean, and the final regret per episode, over the last tenth of the episodes."
    )
    return Section("regret", "Regret", finding + ".", method, plot.regret(result), table)


def concentration_sections(result: xr.DataTree) -> list[Section]:
    measured = mean_concentration(result)
    last = measured.isel(recorded_episode=-1).to_dataframe().dropna(subset="visits")
    if last.empty:
        return []
    table = last.reset_index().set_index("agent")[["class", "kind", "visits", "posterior_sd", "model_error"]]
    agents = list(table.index.unique()[:PLOTTED_AGENTS])
    spread = measured["posterior_sd"].sel(agent=agents[0])
    left = float((spread[-1] / spread[0].where(spread[0] > 0)).median())
    finding = f"In the median class, the posterior of {agents[0]} ends at {left:.0%} of its prior's width."
    if left != left:
        finding = f"The prior of {agents[0]} is certain of every table."
    method = (
        "posterior_sd is the posterior standard deviation of a class's cells and model_error is the "
        "distance of their posterior mean from the truth, both as a root mean square over the cells that are "
        f"{result['concentration'].attrs['cells']}. Where the error stays above the sd, the posterior is "
        "overconfident. A class can stay wide at no cost if good policies avoid its uncertain cells."
    )
    return [
        Section(
            "concentration",
            "Posterior concentration",
            finding,
            method,
            plot.concentration(result, agents),
            table,
        )
    ]


def structure_section(structure: Structure) -> Section:
    rows = {
        key: {
            "kind": table.kind,
            "shape": " x ".join(map(str, table.shape)),
            "nodes": len(table.members),
            "members": ", ".join(map(text, table.members[:10])) + (", …" if len(table.members) > 10 else ""),
        }
        for key, table in structure.classes.items()
    }
    finding = f"{len(structure.nodes):,} nodes in {len(structure.layers):,} layers use {len(rows):,} tables."
    method = "Nodes of one colour share a table, so what is seen at one of them counts for all."
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("class")
    return Section("graph", "Structure", finding, method, plot.graph(structure), table)
