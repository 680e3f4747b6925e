"""SysAdmin: a network of machines that fail, and drag down those that depend on them."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Literal

import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import FactoredMDP, FactoredStructure, arrays
from bayes_damdp.model.labels import Label, natural_order, text
from bayes_damdp.model.naming import own_key

MAX_MACHINES = 1000
INSTANCES = (1, 3, 10)


def ring(machines: int) -> nx.DiGraph:
    """Return the network in which each machine keeps the next one up.

    Parameters
    ----------
    machines
        How many, from 2 to 1,000.

    Returns
    -------
    networkx.DiGraph
        A network for `sysadmin`.

    Examples
    --------
    >>> list(bd.problems.ring(3).edges)
    [(0, 1), (1, 2), (2, 0)]
    """
    return nx.cycle_graph(arrays.whole(machines, "the number of machines", 2, MAX_MACHINES), nx.DiGraph)


def three_legs(machines: int) -> nx.DiGraph:
    """Return the network of three chains that hang from machine 0.

    Parameters
    ----------
    machines
        How many, from 2 to 1,000.

    Returns
    -------
    networkx.DiGraph
        A network for `sysadmin`.

    Examples
    --------
    >>> list(bd.problems.three_legs(5).edges)
    [(0, 1), (0, 2), (0, 3), (1, 4)]
    """
    machines = arrays.whole(machines, "the number of machines", 2, MAX_MACHINES)
    return nx.DiGraph((max(machine - 3, 0), machine) for machine in range(1, machines))


def sysadmin(
    graph: nx.DiGraph,
    recover: float = 0.05,
    reboot_cost: float = 0.75,
    share: Literal["spaces", "none"] = "spaces",
) -> FactoredMDP:
    """Return SysAdmin by the rules of the 2011 International Probabilistic Planning Competition.

    Each machine is down (0) or up (1), and all start up. A step pays 1 for each that is up. The action
    variable ``reboot`` is a machine, which is then up at the next step, or ``"wait"``. Any other that is
    up stays so with probability ``0.45 + 0.5 * (1 + parents up) / (1 + parents)``.

    Parameters
    ----------
    graph
        An edge from u to v means that u keeps v up. Cycles are allowed.
    recover
        The probability that a machine comes up again by itself.
    reboot_cost
        What a reboot costs.
    share
        With ``"spaces"``, a learner knows that machines with equally many parents behave alike.

    Returns
    -------
    FactoredMDP
        With a reward term for each machine, and one for the cost of rebooting.

    Examples
    --------
    >>> bd.problems.sysadmin(bd.problems.ring(7)).structure.transitions[3]
    (3, 2, 'reboot 3')
    """
    if _number(recover, "recover") > 1:
        raise InputError(f"recover must be a probability, not {recover}")
    structure, rewards = _network(graph, share, _number(reboot_cost, "reboot_cost"))
    transitions = {}
    for key, table in structure.classes.items():
        if table.kind == "transition":
            own, *parents, rebooted = np.indices(table.shape[:-1])
            stays = 0.45 + 0.5 * (1 + sum(parents)) / (1 + len(parents))
            transitions[key] = _rows(np.where(rebooted, 1, np.where(own, stays, float(recover))))
    return FactoredMDP(structure, transitions, rewards)


def ippc_sysadmin(instance: int, share: Literal["spaces", "none"] = "spaces") -> FactoredMDP:
    """Return the competition's instance 1, 3 or 10, by Scott Sanner, with 10, 20 or 50 machines.

    Parameters
    ----------
    instance
        1, 3 or 10.
    share
        As for `sysadmin`.

    Returns
    -------
    FactoredMDP
        `sysadmin` on that instance's network.

    Examples
    --------
    >>> len(bd.problems.ippc_sysadmin(3).structure.states)
    20
    """
    if instance not in INSTANCES:
        raise unknown("SysAdmin instance", instance, INSTANCES)
    stored = json.loads(files(__package__).joinpath("ippc2011", f"sysadmin{int(instance)}.json").read_bytes())
    graph = nx.DiGraph(dict(enumerate(stored["parents"]))).reverse()
    return sysadmin(graph, stored["recover_prob"], stored["reboot_cost"], share)


def paper_sysadmin(
    graph: nx.DiGraph, failure: float = 0.1, contagion: float = 0.1, seed: int = 0
) -> FactoredMDP:
    """Return SysAdmin by the rules of Xu and Tewari's code, which they run on `ring` and `three_legs`.

    States, actions and rewards are as in `sysadmin`, but rebooting is free and no tables are shared. A
    machine that is not rebooted has a chance of being down next that is drawn once for each value of
    its own state, its parents' and the action. With fresh uniforms U it is ``failure * U`` if the machine
    is up and ``max(U, 0.5)`` if not, plus ``contagion * U`` for itself and each parent that is down.

    Parameters
    ----------
    graph
        As for `sysadmin`.
    failure, contagion
        The authors' ``a1`` and ``a2``.
    seed
        Which model to draw.

    Returns
    -------
    FactoredMDP
        With a reward term for each machine.

    Examples
    --------
    >>> bd.problems.paper_sysadmin(bd.problems.three_legs(4)).transitions[1].shape
    (2, 2, 5, 2)
    """
    failure, contagion = _number(failure, "failure"), _number(contagion, "contagion")
    structure, rewards = _network(graph, "none", 0, signals=False)
    generator, transitions = np.random.default_rng(arrays.whole(seed, "seed")), {}
    for at, key in enumerate(structure.transition_class.values()):
        *machines, action = np.indices(structure.classes[key].shape[:-1])
        first, *others = generator.random((1 + len(machines), *action.shape))
        down = np.where(machines[0], failure * first, np.maximum(first, 0.5))
        down += contagion * sum(uniform * (1 - up) for uniform, up in zip(others, machines, strict=True))
        transitions[key] = _rows(np.where(action == at, 1, 1 - np.minimum(down, 1)))
    return FactoredMDP(structure, transitions, rewards)


def _network(
    graph: nx.DiGraph, share: Literal["spaces", "none"], cost: float, signals: bool = True
) -> tuple[FactoredStructure, Mapping[str, tuple[float, float]]]:
    """Return the structure and its reward tables. With ``signals``, a machine sees only its own reboot."""
    if not isinstance(graph, nx.DiGraph) or graph.is_multigraph() or not 1 <= len(graph) <= MAX_MACHINES:
        raise InputError(f"the network must be a networkx DiGraph of 1 to {MAX_MACHINES:,} machines")
    for machine in nx.nodes_with_selfloops(graph):
        raise InputError(f"machine {machine!r} is its own parent")
    machines = sorted(graph, key=natural_order)
    rebooted = np.eye(len(machines), len(machines) + 1, dtype=int)
    seen: dict[Label, tuple[Label, list[int]]] = {
        f"reboot {text(machine)}": ("reboot", row)
        for machine, row in zip(machines, rebooted.tolist(), strict=True)
    }
    scopes = {
        machine: [machine, *sorted(graph.pred[machine], key=natural_order), signal if signals else "reboot"]
        for machine, signal in zip(machines, seen, strict=True)
    }
    terms: dict[Label, list[Label]] = {f"running {text(machine)}": [machine] for machine in machines}
    classes = {term: "running" if share == "spaces" else own_key("R", term) for term in terms}
    tables, seen = dict.fromkeys(classes.values(), (0.0, 1.0)), seen if signals else {}
    if cost:
        seen["any reboot"], terms["cost"] = ("reboot", rebooted.sum(0).tolist()), ["any reboot"]
        classes["cost"], tables["cost"] = "cost", (0, -cost)
    structure = FactoredStructure(
        dict.fromkeys(machines, 2),
        {"reboot": [*machines, "wait"]},
        scopes,
        terms,
        share=share,
        reward_range={key: (min(table), max(table)) for key, table in tables.items()},
        signals=seen,
        classes=classes,
        initial=dict.fromkeys(machines, 1),
    )
    return structure, tables


def _rows(up: np.ndarray) -> np.ndarray:
    return np.stack([1 - up, up], axis=-1)


def _number(value: float, name: str) -> float:
    number = float(arrays.numbers(value, name, ()))
    if number < 0:
        raise InputError(f"{name} must not be negative, but is {value}")
    return number
