"""The problems that have a name."""

import pkgutil
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import networkx as nx

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import DAMDP, FactoredMDP
from bayes_damdp.problems.flow import LeakyFlow, leaky_flow
from bayes_damdp.problems.hard import cycles, jao
from bayes_damdp.problems.machines import ippc_sysadmin, paper_sysadmin, ring, sysadmin, three_legs
from bayes_damdp.problems.tabular import river_swim

type BuiltIn = DAMDP | FactoredMDP | LeakyFlow

EXAMPLES = ("chain", "diamond9", "diamond16", "grid3x1", "grid3x3", "riverswim")
FACTORED_EXAMPLES = (
    "sysadmin1",
    "sysadmin3",
    "sysadmin10",
    "ring7",
    "legs7",
    "paper-ring7",
    "paper-legs7",
    "jao",
    "cycles",
)
WIND_EXAMPLES = ("wind6", "wind9")


def paper_graph(name: str) -> nx.DiGraph:
    """Return one of the graph paper's flow networks, with nodes numbered from 1 at the source.

    ``chain`` has three nodes. ``diamond9``, ``diamond16`` and other squares are lattices crossed from
    corner to corner. ``grid3x1``, ``grid3x2`` and so on are parallel chains of that length.

    Parameters
    ----------
    name
        Such as ``"chain"``, ``"diamond9"`` or ``"grid3x2"``.

    Returns
    -------
    networkx.DiGraph
        A graph for `leaky_flow`.

    Examples
    --------
    >>> sorted(bd.problems.paper_graph("diamond4").edges)
    [(1, 2), (1, 3), (2, 4), (3, 4)]
    """
    if name == "chain":
        return nx.path_graph([1, 2, 3], nx.DiGraph)
    if found := re.fullmatch(r"diamond([1-9]\d{0,4})", name):
        side = round(int(found[1]) ** 0.5)
        if side**2 != int(found[1]):
            raise InputError(f"{name}: a diamond has a square number of nodes, such as diamond{side**2}")
        cells = sorted(
            ((row, column) for row in range(side) for column in range(side)), key=lambda c: (sum(c), c[1])
        )
        lattice = nx.grid_2d_graph(side, side)
        graph = nx.DiGraph(sorted(edge, key=sum) for edge in lattice.edges)
        graph.add_nodes_from(cells)
        return nx.relabel_nodes(graph, {cell: number for number, cell in enumerate(cells, 1)})
    if found := re.fullmatch(r"grid([1-9]\d?)x([1-9]\d{0,3})", name):
        width, length = int(found[1]), int(found[2])
        sink = width * length + 2
        return nx.DiGraph(
            edge for first in range(2, width + 2) for edge in pairwise([1, *range(first, sink, width), sink])
        )
    raise unknown("problem", name, EXAMPLES + FACTORED_EXAMPLES + WIND_EXAMPLES)


def maker(name: str) -> Callable[..., BuiltIn]:
    """Return the function that builds a named problem from its settings."""
    if name in WIND_EXAMPLES:  # an application of this package, so imported only when it is named
        return pkgutil.resolve_name(f"bayes_damdp.wind.paper:{name}")
    if found := re.fullmatch(r"sysadmin(\d{1,4})", name):
        return partial(ippc_sysadmin, int(found[1]))
    if found := re.fullmatch(r"(paper-)?(ring|legs)(\d{1,6})", name):
        network = (ring if found[2] == "ring" else three_legs)(int(found[3]))
        return partial(paper_sysadmin, network) if found[1] else partial(sysadmin, network)
    plain: dict[str, Callable[..., BuiltIn]] = {"riverswim": river_swim, "jao": jao, "cycles": cycles}
    return plain.get(name) or partial(leaky_flow, paper_graph(name))


def named(name: str, **settings: object) -> BuiltIn:
    """Return a problem by name, with settings for its function.

    The names are ``riverswim``; those of `paper_graph`, for leaky flow; ``sysadmin1``, ``sysadmin3`` and
    ``sysadmin10``; ``ring7``, ``legs7`` and other sizes, for `sysadmin`; the same after ``paper-``, for
    `paper_sysadmin`; ``jao``; ``cycles``; and, with the ``wind`` extra, ``wind6`` and ``wind9``.

    Parameters
    ----------
    name
        One of those names.
    **settings
        Arguments of the function that builds it, such as ``failure`` for `leaky_flow`.

    Returns
    -------
    DAMDP, FactoredMDP or LeakyFlow
        A problem for `plan`, `evaluate` and `run`.

    Examples
    --------
    >>> round(bd.plan(bd.problems.named("chain", failure=0.5)).value, 2)
    1.5
    """
    return maker(name)(**settings)
