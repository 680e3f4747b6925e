"""Flow networks from edge tables and GraphML."""

import difflib
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from xml.parsers import expat

import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError, located, unknown
from bayes_damdp.files.documents import MAX_BYTES
from bayes_damdp.files.tables import read_table
from bayes_damdp.files.text import PathLike, existing, folded, read_text
from bayes_damdp.files.yaml_text import MAX_DEPTH, TOO_DEEP
from bayes_damdp.model import MAX_EDGES, MAX_NODES, arrays
from bayes_damdp.model.labels import Label, Names, loosely, text

QUANTITIES = ("capacity", "failure")
MAX_EDGE_TABLE_BYTES = 2**27


def read_edge_table(path: PathLike) -> nx.DiGraph:
    """Read a table with the columns ``from`` and ``to``, and perhaps ``capacity`` and ``failure``."""
    existing(path, MAX_EDGE_TABLE_BYTES)
    table, graph, names = read_table(path, ["from", "to"], QUANTITIES), nx.DiGraph(), dict[str, Label]()
    if len(table) > MAX_EDGES or table.labels("from")[1].append(table.labels("to")[1]).nunique() > MAX_NODES:
        raise InputError(f"{path} has more than the limit of {MAX_NODES:,} nodes or {MAX_EDGES:,} edges")
    with located(path):
        _check_spelling(table.header)
    quantities = {name: table.numbers(name) for name in QUANTITIES if name in table}
    quantities = {name: values for name, values in quantities.items() if not np.isnan(values).all()}
    for row, ends in enumerate(zip(table.texts("from"), table.texts("to"), strict=True)):
        with located(lambda row=row: table.where(row)):
            given = {name: values[row].item() for name, values in quantities.items()}
            for name in [name for name, value in given.items() if np.isnan(value)]:
                raise InputError(f"this edge has no {name}, though others have")
            if not all(ends):
                raise InputError("an edge needs both 'from' and 'to'")
            add_edge(graph, (names.setdefault(loosely(end), _name(end)) for end in ends), given)
    return graph


def read_graphml(path: PathLike) -> nx.DiGraph:
    """Read a directed graph whose edges may have ``capacity`` and ``failure``, and itself a ``supply``."""
    content = read_text(path, MAX_BYTES).lstrip()
    nodes, lines = _lines(content, path)
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = nx.parse_graphml(content, force_multigraph=True)
    except (nx.NetworkXError, ValueError, KeyError, TypeError, AttributeError, SyntaxError) as error:
        raise InputError(f"{path} is not GraphML that can be read ({error})") from error
    if not stored.is_directed():
        raise InputError(f'{path}: the graph is undirected; it needs edgedefault="directed"')
    lost = [line for name, line in nodes.items() if name not in stored]
    if lost := lost + [line for ends, line in lines.items() if not stored.has_edge(*ends)]:
        raise InputError(
            f"{path}, line {min(lost)}: this is in a nested or a second graph, which is not read: "
            "put all the nodes and edges in one <graph>"
        )
    graph = nx.DiGraph(**_picked(stored.graph, ["supply"]))
    graph.add_nodes_from(map(_name, stored))
    for source, target, attributes in stored.edges(data=True):
        with located(f"{path}, line {lines.get((source, target), 1)}"):
            _check_spelling(attributes := stored.graph["edge_default"] | attributes)
            given = _picked(attributes, QUANTITIES)
            add_edge(graph, map(_name, (source, target)), given)
    return graph


def add_edge(graph: nx.DiGraph, ends: Iterable[Label], given: Mapping[str, object]) -> None:
    """Add an edge with its checked capacity and failure. It may be repeated, but not changed."""
    (source, target), checked = ends, dict[str, float]()
    if "capacity" in given:
        checked["capacity"] = arrays.whole(given["capacity"], "the capacity")
    if "failure" in given:
        checked["failure"] = float(arrays.numbers(given["failure"], "the failure", ()))
        if not 0 <= checked["failure"] <= 1:
            raise InputError(f"the failure must be a probability, not {given['failure']!r}")
    if graph.get_edge_data(source, target, checked) != checked:
        raise InputError(f"the edge {source!r} -> {target!r} is given twice, with different values")
    graph.add_edge(source, target, **checked)


def sources(graph: nx.DiGraph) -> list[Label]:
    """Return the nodes that send flow and receive none."""
    return [name for name in graph if graph.succ[name] and not graph.pred[name]]


def check_sources(graph: nx.DiGraph, declared: Sequence[Label] | None) -> None:
    """Refuse several sources that are not the ``declared`` ones: a mistyped name would get a supply."""
    found = {text(name): name for name in sources(graph)}
    if declared is None:
        if len(found) > 1:
            listed = ", ".join(map(repr, list(found.values())[:8])) + (", ..." if len(found) > 8 else "")
            raise InputError(
                f"no edge leads to the nodes {listed}, so each would get the supply. Correct a mistyped "
                "name or, if all are sources, list them in a problem file, as flow: {sources: [...]}"
            )
        return
    names, known = list(found), Names(found)
    for written in map(text, declared):
        if (at := known.find(written)) is None:
            raise unknown("source", written, names)
        found.pop(names[at], None)
    for name in found.values():
        raise InputError(f"no edge leads to node {name!r}, but it is not one of the 'sources'")


def _check_spelling(names: Iterable[object]) -> None:
    """Refuse what is nearly the name of an absent quantity, whose default would silently stand in for it."""
    written = {folded(name): name for name in names}
    for quantity in [quantity for quantity in QUANTITIES if quantity not in written]:
        for name in written:
            words = re.findall("[a-z]{3,}", name)
            if any(map(quantity.startswith, words)) or difflib.get_close_matches(quantity, words, 1, 0.82):
                raise InputError(f"{written[name]!r} is not read: name it {quantity!r}, or remove it")


def _name(written: str) -> Label:
    whole = re.fullmatch(r"(0|[1-9][0-9]{0,17})([.,]0+)?", written)
    return int(whole[1]) if whole else written


def _picked(attributes: Mapping[str, object], names: Iterable[str]) -> dict[str, object]:
    return {loosely(str(key)): value for key, value in attributes.items() if loosely(str(key)) in names}


def _lines(content: str, path: PathLike) -> tuple[dict[str, int], dict[tuple[str, str], int]]:
    """Return each node's and edge's line. Refuse what networkx lets through: entities, and unknown ends."""
    parser, nodes, lines, open_tags = expat.ParserCreate(namespace_separator=" "), {}, {}, []

    def start(tag: str, attributes: dict[str, str]) -> None:
        open_tags.append(tag := tag.rpartition(" ")[2])
        if len(open_tags) > MAX_DEPTH:
            raise InputError(TOO_DEEP)
        if "data" in open_tags:  # any XML may stand there
            return
        if tag == "node":
            nodes[attributes.get("id", "")] = parser.CurrentLineNumber
        elif tag == "edge":
            lines[attributes.get("source", ""), attributes.get("target", "")] = parser.CurrentLineNumber

    def refuse(*declaration: object) -> None:
        raise InputError("GraphML may not declare entities")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda tag: open_tags.pop()
    parser.EntityDeclHandler = refuse
    with located(lambda: f"{path}, line {parser.CurrentLineNumber}"):
        try:
            parser.Parse(content, True)
        except expat.ExpatError as error:
            raise InputError(f"this is not XML ({expat.ErrorString(error.code)})") from None
    for ends, line in lines.items():
        for end in set(ends) - nodes.keys():
            raise unknown("node", end, nodes, f"{path}, line {line}")
    return nodes, lines
