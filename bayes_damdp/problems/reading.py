"""From a problem file to the Python objects."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, product
from pathlib import Path
from typing import Any

import networkx as nx

from bayes_damdp.errors import InputError, located, unknown
from bayes_damdp.files.documents import Document, read_document
from bayes_damdp.files.schema import Schema
from bayes_damdp.files.text import PathLike
from bayes_damdp.model import (
    DAMDP,
    FactoredMDP,
    FactoredStructure,
    Structure,
)
from bayes_damdp.model.labels import Label, Names, from_json, loosely, text
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Priors
from bayes_damdp.problems import limits, networks
from bayes_damdp.problems.flow import LeakyFlow, leaky_flow
from bayes_damdp.problems.rddl import read_rddl
from bayes_damdp.problems.schema import (
    FactoredDocument,
    FlowBlock,
    FlowDocument,
    GraphDocument,
    NetworkDocument,
)
from bayes_damdp.problems.true_tables import read_tables

type Place = tuple[str | int, ...]
"""The keys and positions that lead to a value in a document."""

DOCUMENTS = (".yaml", ".yml", ".json")
NETWORKS = {
    **dict.fromkeys([".graphml", ".xml"], networks.read_graphml),
    **dict.fromkeys([".csv", ".tsv", ".txt", ".xlsx", ".parquet"], networks.read_edge_table),
}
_KEYS = r"\b(?:at_most|bins|legal|context|points|candidates|max_parents)\b"


@dataclass(frozen=True)
class ProblemFile:
    """What a problem file states.

    Attributes
    ----------
    structure
        A `Structure` or a `FactoredStructure`.
    priors
        The file's priors, or the default ones.
    problem
        The true problem, for `plan`, `evaluate` and `run`; None if the file has no true tables.
    title
        The file's title, or its name.
    horizon, discount
        Those that an RDDL instance asks to be planned for.
    """

    structure: Structure | FactoredStructure
    priors: Priors = field(repr=False)
    problem: DAMDP | FactoredMDP | LeakyFlow | None = field(repr=False)
    title: str
    horizon: int | None = field(default=None, repr=False)
    discount: float | None = field(default=None, repr=False)


def is_file(target: str) -> bool:
    """Return whether a name on a command line or in a document stands for a file, not a built-in problem.

    Parameters
    ----------
    target
        The name.

    Returns
    -------
    bool
        Whether it has a suffix or a folder.

    Examples
    --------
    >>> bd.problems.is_file("pumps.yaml"), bd.problems.is_file("diamond9")
    (True, False)
    """
    return bool(Path(target).suffix) or Path(target).name != target


def load(path: PathLike, instance: PathLike | None = None) -> ProblemFile:
    """Read a problem from YAML or JSON, or a flow network from GraphML or an edge table.

    Parameters
    ----------
    path
        A problem file, a GraphML file, an edge table, or an RDDL domain.
    instance
        The instance's file, for an RDDL domain only; see `from_rddl`.

    Returns
    -------
    ProblemFile
        Its structure and priors and, if it has true tables, its problem.

    Examples
    --------
    >>> pd.DataFrame({"from": ["well"], "to": ["town"], "failure": [0.1]}).to_csv("pipe.csv", index=False)
    >>> file = bd.problems.load("pipe.csv")
    >>> file.title, list(file.structure.nodes)
    ('pipe', ['well', 'town'])
    """
    name, suffix = Path(path).stem, Path(path).suffix.lower()
    if (suffix == ".rddl") != (instance is not None):
        raise InputError(f"{path}: an RDDL domain, and no other problem, is followed by its instance's file")
    if instance is not None:
        mdp, horizon, discount = read_rddl(path, instance)
        return ProblemFile(mdp.structure, Priors(), mdp, Path(instance).stem, horizon, discount)
    if suffix in NETWORKS:
        graph = NETWORKS[suffix](path)
        with located(path):
            flow = leaky_flow(graph, **graph.graph)
            networks.check_sources(graph, None)
        return ProblemFile(flow.structure, Priors(), flow, name)
    if suffix not in DOCUMENTS:
        raise unknown("kind of problem file", suffix, [*DOCUMENTS, *NETWORKS], str(path))
    document = read_document(path)
    stated: FlowDocument | FactoredDocument | GraphDocument
    structure: Structure | FactoredStructure
    problem: DAMDP | FactoredMDP | LeakyFlow | None
    keys = document.keys()
    if "flow" in keys:
        stated = document.validate(FlowDocument)
        problem = _flow(document, stated.flow)
        structure = problem.structure
    else:
        if "states" in keys and "nodes" not in keys:
            structure = _factored(document, stated := document.validate(FactoredDocument))
        else:
            structure = _structure(document, stated := document.validate(GraphDocument))
        problem = None if stated.tables is None else read_tables(document, stated.tables, structure)
    priors = Priors()
    if stated.priors is not None:
        places: dict[Label, Place] = {kind: ("priors", kind) for kind in ("transition", "reward")}
        for key in stated.priors.by_class:
            names = (table.name for table in structure.layout.matches(key))
            places |= dict.fromkeys([key, *names], ("priors", "by_class", key))
        with _pointing(document, places, "priors"):
            priors = Posterior(structure, stated.priors.build()).priors
    return ProblemFile(structure, priors, problem, stated.title or name)


def _structure(document: Document, stated: GraphDocument) -> Structure:
    limits.check_graph(document, stated)
    graph, places = nx.DiGraph(), dict[Label, Place]()
    for number, entry in enumerate(stated.nodes):
        attributes = _given(entry, "name", "names")
        for name in map(from_json, [entry.name] if entry.names is None else entry.names):
            if name in graph:
                raise InputError(f"{document.where('nodes', number)}: node {name!r} is declared twice")
            graph.add_node(name, **attributes)
            places[name] = "nodes", number
    names, known = list(graph), Names(graph)

    def declared(written: object) -> Label:
        if (at := known.find(text(from_json(written)))) is None:
            raise unknown("node", written, known.exact)
        return names[at]

    for number, edge in enumerate(stated.edges):
        attributes = _given(edge, "sources", "targets")
        with document.at("edges", number):
            for source, target in product(map(declared, edge.sources), map(declared, edge.targets)):
                if graph.has_edge(source, target):
                    raise InputError(f"the edge {source!r} -> {target!r} is given twice")
                graph.add_edge(source, target, **attributes)
                places[source, "->", target] = "edges", number
    with _pointing(document, places):
        return Structure(graph, **_arguments(stated, "nodes", "edges"))


def _factored(document: Document, stated: FactoredDocument) -> FactoredStructure:
    limits.check_factored(document, stated)
    declared: dict[str, Any] = _arguments(stated)
    declared |= {
        "signals": {name: (signal.of, signal.values) for name, signal in stated.signals.items()},
        "legal": {name: (entry.states, entry.mask) for name, entry in stated.legal.items()},
        "at_most": [(budget.limit, budget.of) for budget in stated.at_most],
    }
    places: dict[Label, Place] = {
        name: (block, name)
        for block in ("actions", "signals", "transitions", "rewards")
        for name in declared[block]
    }
    with _pointing(document, places):
        return FactoredStructure(**declared)


def _flow(document: Document, stated: FlowBlock) -> LeakyFlow:
    graph = nx.DiGraph()
    if stated.network is not None:
        path = Path(document.source).parent / stated.network
        with document.at("flow", "network"):
            if stated.edges:
                raise InputError("give either a 'network' or 'edges'")
            if path.suffix.lower() not in NETWORKS:
                raise unknown("kind of network file", path.suffix, NETWORKS)
            graph = NETWORKS[path.suffix.lower()](path)
    limits.check_edges(document, stated.edges)
    graph.add_nodes_from(map(from_json, stated.nodes or ()))
    for number, edge in enumerate(stated.edges):
        with document.at("flow", "edges", number):
            for ends in product(edge.sources, edge.targets):
                networks.add_edge(graph, map(from_json, ends), _given(edge, "sources", "targets"))
    settings = graph.graph | _given(stated, "network", "edges", "nodes", "sources")
    for name in settings.keys() & networks.QUANTITIES:
        if own := nx.get_edge_attributes(graph, name):
            settings[name] = dict.fromkeys(graph.edges, settings[name]) | own
    with document.at("flow"):
        flow = leaky_flow(graph, **settings)
    with document.at("flow", "sources"):
        if stated.sources is not None:
            networks.check_sources(graph, list(map(from_json, stated.sources)))
        elif len(networks.sources(graph)) > 1 and not _saved_by_version_1(document, stated):
            networks.check_sources(graph, None)
    return flow


def _saved_by_version_1(document: Document, stated: FlowBlock) -> bool:
    """`save` did not list sources then, and what it wrote has no typing mistakes."""
    return stated.contexts is not None and stated.network is None and document.is_generated()


def _arguments(stated: NetworkDocument, *apart: str) -> dict[str, Any]:
    """Return the keys that are a structure's arguments, with their keywords in any case."""
    given = _given(stated, "title", "tables", "priors", *apart)
    given["reward_range"] = stated.reward_range  # even if it is empty, for the structure to refuse
    return given | {
        key: loosely(given[key]) for key in ("share", "candidates") if isinstance(given.get(key), str)
    }


def _given(entry: Schema, *apart: str) -> dict[str, Any]:
    return {key: value for key, value in entry if value is not None and key not in apart}


@contextmanager
def _pointing(document: Document, places: Mapping[Label, Place], *otherwise: str) -> Iterator[None]:
    """Give an error the line of the key that it names, or else of the first of ``places`` that it does."""
    try:
        yield
    except InputError as error:
        name, message = r"('[^']*'|-?\d+)", str(error)
        paths = {" ".join(map(repr, k)) if isinstance(k, tuple) else repr(k): v for k, v in places.items()}
        found = re.findall(
            rf"(?:nodes?|edge|class|for|scope of|signal|variable) {name}(?: -> {name})?", message
        )
        named = (f"{first} '->' {second}" if second else first for first, second in found)
        keys = [(key,) for key in re.findall(_KEYS, message) if key in document.keys()]  # noqa: SIM118
        path = next(chain(keys, (paths[key] for key in named if key in paths)), otherwise)
        raise InputError(f"{document.where(*path) if path else document.source}: {error}") from error
