"""Sections on whether the log bears the structure out."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from bayes_damdp.advice.words import percent
from bayes_damdp.diagnostics import evidence, plot
from bayes_damdp.diagnostics.draws import episodes_of
from bayes_damdp.diagnostics.evidence.parents import MAX_ADDED, MAX_CELLS, cells_with
from bayes_damdp.diagnostics.page import Content, number
from bayes_damdp.diagnostics.parents import SETTLED, edge_history, uncertain_edges
from bayes_damdp.diagnostics.words import class_name, plural, some
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network, own_key
from bayes_damdp.model.candidates import Edge
from bayes_damdp.model.labels import text
from bayes_damdp.planning import plans_exactly
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Priors
from bayes_damdp.runs import structure_of

# Work is counted in observations. A table's cell, a table's evidence and a function's cost this many.
CELL_WORK, CALL_WORK, FUNCTION_WORK = 50, 100_000, 10_000_000
# What a section spends on edges that might be added, and at most on what is declared.
EDGE_WORK, MOST_WORK = 100_000_000, 1_000_000_000
BAR = "The bar keeps the chance of any false alarm under 5%."


def sections(
    posterior: Posterior, candidates: Mapping[str, Network] | None
) -> list[tuple[str, str, Callable[[], Content]]]:
    """Return the name, the title and the builder of each section that applies."""
    weigh = cache(partial(odd_nodes, posterior))
    found: list[tuple[str, str, Callable[[], Content]]] = [
        ("sharing", "Do the nodes share their tables?", partial(sharing, posterior, weigh)),
        ("edges", "Are the edges right?", partial(edges, posterior)),
        ("ranking", "Would another structure fit better?", partial(ranking, posterior, candidates, weigh)),
    ]
    if posterior.declared.candidates:  # the posterior has itself weighed the edges
        return [("parents", "Which edges are there?", partial(parents, posterior)), found[0]]
    # Without episodes, one section is enough to say how to keep them.
    return found if posterior.episodes is not None else found[:1]


def parents(posterior: Posterior) -> Content:
    chances, unit = posterior.edge_probabilities(), posterior.structure.unit
    likely, unlikely = (int(side.sum()) for side in (chances >= 1 - SETTLED, chances <= SETTLED))
    finding = (
        f"Of {plural(len(chances), 'candidate edge')}, the data confirm {likely:,}, rule out {unlikely:,} "
        f"and leave {len(chances) - likely - unlikely:,} open."
    )
    method = f"An edge is confirmed or ruled out with probability {1 - SETTLED:.0%}."
    table = chances.sort_values(ascending=False, kind="stable").to_frame()
    if not plans_exactly(posterior.structure):
        method += " The problem is too wide to say here which matter: see bd.diagnostics.uncertain_edges."
    elif len(stakes := uncertain_edges(posterior)):
        ((parent, child), (chance, worth)), value = next(stakes.iterrows()), stakes.attrs["value"]
        if worth > 1e-6 * abs(value):
            finding += (
                f" {text(parent)} → {text(child)} ({percent(chance)}) matters most to the decision: knowing "
                f"whether it is there would add {number(worth)} to a value of {number(value)} per {unit}."
            )
        else:
            finding += f" Knowing any one of the {len(stakes)} least certain would not change the decision."
        method += (
            " The value of knowing an edge is how much more the best policy is expected to earn once it is "
            "known. It is worked out for the least certain edges."
        )
        table = pd.concat([stakes, table.drop(stakes.index)])
    return Content(finding, method, plot.edge_probabilities(posterior), table)


def sharpening(result: xr.DataTree, agent: str, seed: int) -> Content:
    history, truth = edge_history(result, agent, seed), structure_of(result)
    true, last = np.array([u in truth.scope(v) for u, v in history.index]), history.iloc[:, -1]
    finding = (
        f"After {plural(history.columns[-1], truth.unit)}, {agent} with seed {seed} leans the right way on "
        f"{((last > 0.5) == true).sum():,} of {plural(len(last), 'candidate edge')}."
    )
    method = (
        "Each thin line is one edge. An edge that good policies never vary can stay uncertain at no cost."
    )
    return Content(finding, method, plot.sharpening(result, agent, seed))


def odd_nodes(posterior: Posterior) -> pd.DataFrame:
    """Return `evidence.sharing`, if a report can afford it."""
    call = (FUNCTION_WORK if posterior.structure.real else CALL_WORK) + len(episodes_of(posterior).states)
    shared = (table for table in posterior.declared.classes.values() if len(table.members) > 1)
    if sum(2 * len(table.members) * (call + CELL_WORK * table.size) for table in shared) > MOST_WORK:
        raise InputError("weighing every node is too much work for a report; call bd.diagnostics.sharing")
    return evidence.sharing(posterior)


def sharing(posterior: Posterior, weigh: Callable[[], pd.DataFrame]) -> Content:
    table = weigh()
    if table.empty:
        return Content("No two nodes share a table, so there is nothing to test.")
    classes = posterior.declared.classes
    odd = [f"{text(node)} (in {class_name(classes[key])})" for key, node in table.index[table["odd"]]]
    compared = (table["observations"] > 0).groupby("class").sum()
    if not (compared > 1).any():
        return Content("No two nodes that share a table were both observed, so there is nothing to test.")
    finding = f"In {plural(int((compared > 1).sum()), 'shared class')}, the log sets no node apart."
    if (compared < 2).any():
        finding += f" In {(compared < 2).sum():,} more it shows too few nodes to compare."
    if odd:
        finding = f"The log sets {some(odd)} apart from the rest of the class."
    method = (
        "Each log Bayes factor weighs a table of the node's own against the table that it shares; a "
        f"negative one favours sharing. Rewards are also weighed by their order alone, which no outlier can "
        f"sway, and the figure shows the lesser factor. {BAR} Give an odd node its own class, or use a "
        f"hierarchical prior.{_under(table)}"
    )
    return Content(finding, method, plot.sharing(table), table)


def edges(posterior: Posterior) -> Content:
    structure = posterior.declared
    missing = list(islice(evidence.missing_edges(structure), MAX_ADDED))
    table = evidence.edges(posterior, _affordable(posterior, missing))
    table = table[table["observations"] > 0]
    changes: dict[str, list[str]] = {"add": [], "drop": []}
    for change, parent, child in table.index[table["supported"]]:
        changes[change].append(f"{text(parent)} → {text(child)}")
    tried = sum(change == "add" for change, *_ in table.index)
    finding = "Every possible edge is there already." if not missing else ""
    if changes["add"]:
        finding = f"The log favours adding {some(changes['add'])}."
    elif tried:
        finding = f"The log supports no added edge, of {tried:,} tried."
    if untried := len(missing) - tried:
        count = ("At least " if len(missing) == MAX_ADDED else "") + plural(untried, "possible edge")
        finding += f" {count} went untried: unobserved, or too much work for a report."
    if changes["drop"]:
        finding += f" The log shows no effect of {some(changes['drop'])}: none, or too weak to see yet."
    if table.empty:
        return Content(finding.strip())
    source = "any earlier layer, the nearest first" if structure.unit == "episode" else "any variable"
    method = (
        "Each log Bayes factor weighs one change against the graph as declared, with a table of the "
        f"child's own on both sides. Edges into a state are tried from {source}; what rewards depend on is "
        f"not tested. {BAR} A factor near 0 means that the log cannot tell.{_under(table)}"
    )
    return Content(finding.strip(), method, plot.edges(table), table)


def _affordable(posterior: Posterior, missing: list[Edge]) -> list[Edge]:
    """Return as many of the missing edges as a report can try, beside dropping each present one."""
    structure, call = posterior.declared, CALL_WORK + len(episodes_of(posterior).states)
    present = sum(
        len(structure.scope(child)) * (call + CELL_WORK * structure.classes[name].size)
        for child, name in structure.transition_class.items()
    )
    if present > MOST_WORK:
        raise InputError("weighing every edge is too much work for a report; call bd.diagnostics.edges")
    chosen, left = [], EDGE_WORK
    for edge in missing:
        if left < call:
            break
        cells = cells_with(structure, *edge)
        if cells <= MAX_CELLS and (work := call + CELL_WORK * cells) <= left:
            chosen.append(edge)
            left -= work
    return chosen


def _under(table: pd.DataFrame) -> str:
    """Say which priors a table of Bayes factors rests on."""
    if table["own_prior"].all():
        return " The priors are the posterior's."
    return " Where own_prior is False, the posterior's prior gives no evidence, and the default stands in."


def ranking(
    posterior: Posterior, candidates: Mapping[str, Network] | None, weigh: Callable[[], pd.DataFrame]
) -> Content:
    structures = {
        "as declared": posterior.declared,
        **(candidates or _alternatives(posterior.declared, weigh())),
    }
    if len(structures) == 1:
        return Content("There is no other structure to rank this one against; bd.report takes candidates.")
    try:
        table, under = evidence.rank_structures(structures, posterior), ""
    except InputError:
        table = evidence.rank_structures(structures, posterior, Priors())
        under = " That is under the default priors, since the posterior's give no evidence for all of these."
    finding = (
        f"The structure “{table.index[0]}” has the most evidence, {number(-table['difference'].iloc[1])} "
        f"nats ahead of “{table.index[1]}”, with probability "
        f"{percent(min(table['probability'].iloc[0], 0.999))}.{under}"
    )
    method = (
        "The evidence is the probability density of the log under the priors. What a structure gains by "
        "sharing fewer rewards counts only as far as their order confirms it. The probabilities assume "
        "that one of these structures is right, and that all were equally likely."
    )
    return Content(finding, method, plot.rank_structures(table), table)


def _alternatives(structure: Network, table: pd.DataFrame) -> dict[str, Network]:
    if table.empty:
        return {}
    alternatives = {"nothing shared": structure.unshare(table.index.unique("class"))}
    if 0 < table["odd"].sum() < len(table):
        odd = ((structure.classes[key], member) for key, member in table.index[table["odd"]])
        own = {(one.kind, member): own_key(one.signature, member) for one, member in odd}
        paid = (one for one in structure.conditionals if one.kind == "reward")
        ranges = {own.get((c.kind, c.member), c.signature): structure.reward_range[c.signature] for c in paid}
        alternatives["odd nodes apart"] = structure._regrouped(own, ranges)
    return alternatives
