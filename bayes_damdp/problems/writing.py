"""From the Python objects to a problem file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from bayes_damdp.errors import unknown
from bayes_damdp.files.documents import write_document
from bayes_damdp.files.text import PathLike
from bayes_damdp.model import FactoredMDP, FactoredStructure, Network, Structure
from bayes_damdp.model.graph.nodes import default_order
from bayes_damdp.model.labels import from_json, text, to_json
from bayes_damdp.planning import Problem
from bayes_damdp.priors import Priors
from bayes_damdp.problems.flow import LeakyFlow
from bayes_damdp.problems.networks import sources
from bayes_damdp.problems.prior_blocks import state_priors
from bayes_damdp.problems.reading import DOCUMENTS
from bayes_damdp.problems.true_tables import as_rows, state_tables

_BY_NAME = "states", "actions", "transitions", "rewards", "signals", "classes", "initial", "bins", "legal"


def save(
    problem: Problem | Structure | FactoredMDP | FactoredStructure,
    path: PathLike,
    priors: Priors | None = None,
    *,
    title: str | None = None,
) -> None:
    """Write a problem, or a structure alone, as YAML or JSON that `load` reads back.

    Parameters
    ----------
    problem
        A problem with true tables, or a structure of either kind.
    path
        A name that ends in ``.yaml``, ``.yml`` or ``.json``.
    priors
        Priors to state with it. They must be built-in ones.
    title
        What heads its reports.

    Examples
    --------
    >>> from pathlib import Path
    >>> bd.problems.save(bd.problems.river_swim(horizon=2).structure, "river.yaml")
    >>> print(Path("river.yaml").read_text())
    share: none
    reward_range: [0.0, 1.0]
    nodes:
    - {name: 0, states: 6, actions: 2, reward_class: R}
    - {name: 1, states: 6, actions: 2, transition_class: P, reward_class: R}
    edges:
    - {from: 0, to: 1}
    <BLANKLINE>
    """
    if Path(path).suffix.lower() not in DOCUMENTS:
        raise unknown("kind of problem file", Path(path).suffix, DOCUMENTS, str(path))
    stated: dict[str, Any] = {"title": title} if title else {}
    structure = problem if isinstance(problem, Network) else problem.model.structure
    if isinstance(problem, LeakyFlow):
        stated["flow"] = _flow(problem)
    else:
        ranges = {
            table.name: table.reward_range
            for table in structure.layout.classes.values()
            if table.reward_range
        }
        alike = len(set(ranges.values())) == 1
        stated |= {"share": structure.share, "reward_range": next(iter(ranges.values())) if alike else ranges}
        stated |= _options(structure)
        stated |= _graph(structure) if isinstance(structure, Structure) else _factored(structure)
        stated |= {} if isinstance(problem, Network) else {"tables": state_tables(problem.model)}
    if priors is not None:
        stated["priors"] = state_priors(priors, structure)
    write_document(stated, path)


def _options(structure: Network) -> dict[str, Any]:
    context = {name: to_json(values) for name, values in structure.context.items()}
    options = {"context": context, "points": structure.points, **structure.candidates.to_json()}
    return {key: value for key, value in options.items() if value}


def _graph(structure: Structure) -> dict[str, Any]:
    stored = structure.to_json()
    unslotted = {
        repr(to_json(name))
        for name, node in structure.nodes.items()
        if list(node.links) == sorted(node.links, key=default_order)
    }
    for _, child, attributes in stored["edges"]:
        if repr(child) in unslotted:
            attributes.pop("slot", None)
    for *_, attributes in *stored["nodes"], *stored["edges"]:
        attributes |= {
            key: as_rows(np.array(attributes[key], int)) for key in attributes.keys() & {"legal", "signal"}
        }
    return {
        "nodes": [
            ({"names": names} if len(names) > 1 else {"name": names[0]}) | attributes
            for names, attributes in _grouped(stored["nodes"])
        ],
        "edges": _edges(stored["edges"]),
    }


def _factored(structure: FactoredStructure) -> dict[str, Any]:
    def named(pairs: Iterable[Any]) -> dict[str, Any]:
        return {text(from_json(name)): value for name, value in pairs}

    stored = structure.to_json()
    stated: dict[str, Any] = {key: named(stored.get(key, ())) for key in _BY_NAME}
    stated["signals"] = {
        name: {"of": of, "values": values} for name, (of, values) in stated["signals"].items()
    }
    stated["legal"] = {
        name: {"states": states, "mask": as_rows(np.array(mask, int))}
        for name, (states, mask) in stated["legal"].items()
    }
    stated["at_most"] = [{"limit": limit, "of": named(labels)} for limit, labels in stored.get("at_most", ())]
    return {key: part for key, part in stated.items() if part}


def _edges(edges: Iterable[Any]) -> list[dict[str, Any]]:
    def ends(names: list[Any]) -> Any:
        return names[0] if len(names) == 1 and not isinstance(names[0], list) else names

    fans = _grouped((child, (parent, attributes)) for parent, child, attributes in edges)
    blocks = _grouped((parent, (children, attributes)) for children, (parent, attributes) in fans)
    return [{"from": ends(parents), "to": ends(children), **given} for parents, (children, given) in blocks]


def _grouped(pairs: Iterable[Any]) -> list[tuple[list[Any], Any]]:
    """Return the names that have equal values, with that value."""
    groups: dict[str, tuple[list[Any], Any]] = {}
    for name, value in pairs:
        groups.setdefault(repr(value), ([], value))[0].append(name)
    return list(groups.values())


def _flow(flow: LeakyFlow) -> dict[str, Any]:
    per_edge = {name: value for name, value in flow.settings.items() if isinstance(value, dict)}
    stated = {name: value for name, value in flow.settings.items() if name not in per_edge}
    stated["edges"] = _edges(
        (to_json(parent), to_json(child), {name: values[parent, child] for name, values in per_edge.items()})
        for parent, children in flow.outgoing.items()
        for child in children
    )
    if len(roots := sources(nx.DiGraph(dict(flow.outgoing)))) > 1:
        stated["sources"] = [to_json(name) for name in roots]
    alone = [name for name, parents in flow.structure.parents.items() if not (parents or flow.outgoing[name])]
    return stated | ({"nodes": [to_json(name) for name in alone]} if alone else {})
