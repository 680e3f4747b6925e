"""Which nodes share a table (the paper's equivalence classes, section 3)."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any
from urllib.parse import quote

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.labels import ENDED, Label, counted, text
from bayes_damdp.model.layout import Axis, TableClass
from bayes_damdp.model.nodes import MAX_TABLE_CELLS, Link, Node

type Range = tuple[float, float]


def own_key(prefix: str, node: Label) -> str:
    """Return the key of a table that one node has to itself."""
    return f"{prefix}@{text(node).replace('%', '%25').replace('/', '%2F')}"


def transition_key(node: Node, share: str) -> str:
    if node.transition_class is not None:
        return node.transition_class
    if not node.links:
        return own_key("initial", node.name)
    if share == "none":
        return own_key("P", node.name)
    kinds = [quote(link.kind, safe=" ") + ":" if link.kind else "" for link in node.links]
    parents = ",".join(kind + link.spelling for kind, link in zip(kinds, node.links, strict=True))
    return f"P({node.spelling[0]}|{parents})"


def reward_key(node: Node, share: str) -> str:
    if node.reward_class is not None:
        return node.reward_class
    return own_key("R", node.name) if share == "none" else f"R({'x'.join(node.spelling)})"


def find_classes(nodes: Mapping[Label, Node], share: str, reward_range: Any) -> list[TableClass]:
    """Group the nodes by key, and check that each group can share one table."""
    transitions, rewards = defaultdict(list), defaultdict(list)
    for node in nodes.values():
        transitions[transition_key(node, share)].append(node)
        rewards[reward_key(node, share)].append(node)
    for key in transitions.keys() & rewards.keys():
        raise InputError(f"class {key!r} names both a transition table and a reward table: rename one")
    _check_size(transitions, rewards)
    ranges = reward_ranges(reward_range, list(rewards))
    return [
        *(_transition_class(key, members, nodes) for key, members in transitions.items()),
        *(_reward_class(key, members, ranges[key]) for key, members in rewards.items()),
    ]


def _check_size(transitions: Mapping[str, list[Node]], rewards: Mapping[str, list[Node]]) -> None:
    sizes = {key: members[0].legal.size for key, members in rewards.items()}
    for key, (node, *_) in transitions.items():
        sizes[key] = len(node.states) * math.prod(link.signals for link in node.links)
    if sum(sizes.values()) > MAX_TABLE_CELLS:
        key = max(sizes, key=sizes.__getitem__)
        node = {**transitions, **rewards}[key][0]
        raise InputError(
            f"the tables need more than {MAX_TABLE_CELLS:,} cells; the largest is that of node "
            f"{node.name!r}, with about 1e{math.log10(sizes[key]):.0f}. Give its edges a 'signal', "
            "or use fewer parents, states or actions"
        )


def reward_ranges(given: Any, keys: list[str]) -> dict[str, Range]:
    def pair(value: Any, where: str) -> Range:
        low, high = arrays.numbers(value, where, (2,)).tolist()
        if low >= high:
            raise InputError(f"{where} must be (low, high) with low < high, not {value!r}")
        return low, high

    if not isinstance(given, Mapping):
        return dict.fromkeys(keys, pair(given, "reward_range"))
    for key in given.keys() - set(keys):
        raise unknown("reward class", key, keys, "reward_range")
    for key in set(keys) - given.keys():
        raise InputError(f"reward_range has no pair for class {key!r}")
    return {key: pair(given[key], f"the reward_range of class {key!r}") for key in keys}


def _check_alike(key: str, members: Sequence[Node], needs: Sequence[str]) -> None:
    for node, need in zip(members, needs, strict=True):
        if need != needs[0]:
            raise InputError(
                f"class {key!r}: nodes {members[0].name!r} and {node.name!r} cannot share a table, "
                f"since one needs {needs[0]} and the other {need}"
            )


def _transition_class(key: str, members: list[Node], nodes: Mapping[Label, Node]) -> TableClass:
    def need(node: Node) -> str:
        return f"states {node.spelling[0]} given ({', '.join(link.spelling for link in node.links)})"

    _check_alike(key, members, [need(node) for node in members])
    first = members[0]
    axes = []
    for slot, link in enumerate(first.links):
        prefix, parent = "parent" if len(first.links) == 1 else f"parent{slot}", nodes[link.parent]
        if link.signal is None:
            axes += [Axis(f"{prefix}_state", parent.states), Axis(f"{prefix}_action", parent.actions)]
        else:
            labels = (*counted(link.signals - 1), ENDED) if parent.can_end else counted(link.signals)
            axes.append(Axis(f"{prefix}_signal", labels))
    patterns = {}
    for node in members:
        sendable = [_sendable(link, nodes[link.parent]) for link in node.links]
        patterns[b"".join(values.tobytes() for values in sendable)] = sendable
    contexts = (reduce(np.logical_and.outer, sendable, np.array(True)) for sendable in patterns.values())
    possible = reduce(np.logical_or, contexts)
    names = tuple(node.name for node in members)
    same_bins = first.bins is not None and all(
        node.bins is not None and (node.bins == first.bins).all() for node in members
    )
    axes.append(Axis("state", first.states))
    bins, fixed = first.bins if same_bins else None, None
    if first.can_end:
        stopped = (_stopped(link, nodes[link.parent]) for link in first.links)
        fixed = reduce(np.logical_or.outer, stopped, np.array(False))
        possible = possible & ~fixed
    return TableClass(key, "transition", tuple(axes), names, possible, bins=bins, fixed=fixed)


def _stopped(link: Link, parent: Node) -> np.ndarray:
    """Return which of an edge's values end the child."""
    if link.signal is None:
        return np.broadcast_to(parent.stops[:, None], parent.legal.shape)
    return (np.arange(link.signals) == link.signals - 1) & parent.can_end


def _sendable(link: Link, parent: Node) -> np.ndarray:
    if link.signal is None:
        return parent.legal
    return np.bincount(link.signal[parent.legal], minlength=link.signals) > 0


def _reward_class(key: str, members: list[Node], reward_range: Range) -> TableClass:
    _check_alike(key, members, ["states {} and actions {}".format(*node.spelling) for node in members])
    first, names = members[0], tuple(node.name for node in members)
    axes = Axis("state", first.states), Axis("action", first.actions)
    possible = reduce(np.logical_or, (node.legal for node in members))
    if not first.can_end:
        return TableClass(key, "reward", axes, names, possible, reward_range)
    _check_alike(key, members, [f"the payoffs {list(node.terminal.values())}" for node in members])
    payoffs = np.broadcast_to(first.payoffs[:, None], possible.shape)
    fixed = ~np.isnan(payoffs)
    return TableClass(key, "reward", axes, names, possible & ~fixed, reward_range, None, fixed, payoffs)
