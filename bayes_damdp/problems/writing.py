"""From the Python objects to a problem file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from bayes_damdp.errors import unknown
from bayes_damdp.files.documents import write_document
from bayes_damdp.files.text import PathLike
from bayes_damdp.model import FactoredMDP, FactoredStructure, Structure
from bayes_damdp.model.damdp import Tables
from bayes_damdp.model.labels import from_json, text, to_json
from bayes_damdp.model.nodes import default_order
from bayes_damdp.planning import Problem
from bayes_damdp.planning.problem import model_of
from bayes_damdp.priors import Priors
from bayes_damdp.problems.flow import LeakyFlow
from bayes_damdp.problems.networks import sources
from bayes_damdp.problems.prior_blocks import state_distribution, state_priors
from bayes_damdp.problems.reading import DOCUMENTS


def save(
    problem: Problem | Structure | FactoredMDP | FactoredStructure,
    path: PathLike,
    priors: Priors | None = None,
    *,
    title: str | None = None,
) -> None:
    """Write a problem, or a structure alone, as YAML or JSON that `load` reads back."""
    if Path(path).suffix.lower() not in DOCUMENTS:
        raise unknown("kind of problem file", Path(path).suffix, DOCUMENTS, str(path))
    stated: dict[str, Any] = {"title": title} if title else {}
    if isinstance(problem, LeakyFlow):
        stated["flow"] = _flow(problem)
    elif isinstance(problem, Structure):
        stated |= _structure(problem)
    elif isinstance(problem, FactoredStructure):
        stated |= _factored(problem)
    elif isinstance(problem, FactoredMDP):
        stated |= _factored(problem.structure) | {"tables": _tables(problem)}
    else:
        stated |= _structure(model_of(problem).structure) | {"tables": _tables(model_of(problem))}
    if priors is not None:
        stated["priors"] = state_priors(
            priors, getattr(getattr(problem, "model", problem), "structure", problem)
        )
    write_document(stated, path)


def _structure(structure: Structure) -> dict[str, Any]:
    stored, ranges = structure.to_json(), set(structure.reward_range.values())
    unslotted = {
        repr(to_json(name))
        for name, node in structure.nodes.items()
        if list(node.links) == sorted(node.links, key=default_order)
    }
    for _, child, attributes in stored["edges"]:
        if repr(child) in unslotted:
            attributes.pop("slot", None)
    for _, attributes in stored["nodes"]:
        if "legal" in attributes:
            attributes["legal"] = np.array(attributes["legal"], int).tolist()
    by_class = {key: list(pair) for key, pair in structure.reward_range.items()}
    return {
        "share": structure.share,
        "reward_range": list(*ranges) if len(ranges) == 1 else by_class,
        "nodes": [
            ({"names": names} if len(names) > 1 else {"name": names[0]}) | attributes
            for names, attributes in _grouped(stored["nodes"])
        ],
        "edges": _edges(stored["edges"]),
    }


def _factored(structure: FactoredStructure) -> dict[str, Any]:
    stated: dict[str, Any] = structure.to_json() | {
        "reward_range": {key: list(pair) for key, pair in structure.reward_range.items()}
    }
    stated["signals"] = [(name, {"of": of, "values": values}) for name, (of, values) in stated["signals"]]
    return {
        key: {text(from_json(name)): value for name, value in part} if isinstance(part, list) else part
        for key, part in stated.items()
        if part
    }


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


def _tables(model: Tables) -> dict[str, Any]:
    def declared(key: str, values: Any) -> Any:
        """Leave out what terminal states add to a table, or to a distribution's parameter."""
        shape = model.structure.classes[key].declared_shape
        return (
            np.asarray(values)[tuple(map(slice, shape))].tolist() if np.ndim(values) >= len(shape) else values
        )

    rewards = {key: declared(key, table) for key, table in model.rewards.items()}
    for key, distribution in model.distributions.items():
        rewards[key] = {name: declared(key, part) for name, part in state_distribution(distribution).items()}
    return {
        "transitions": {key: declared(key, table) for key, table in model.transitions.items()},
        "rewards": rewards,
        "reward_noise": model.reward_noise,
    }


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
