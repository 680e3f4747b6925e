"""A node's two conditionals: their parents, their classes, and which rows of their tables can occur."""

from collections.abc import Mapping, Sequence
from functools import reduce
from urllib.parse import quote

import numpy as np

from bayes_damdp.model.classes import Configurations
from bayes_damdp.model.graph.nodes import Link, Node
from bayes_damdp.model.labels import ENDED, Label, counted, text
from bayes_damdp.model.naming import own_key
from bayes_damdp.model.network import Share
from bayes_damdp.model.variables import Conditional, Parent, Variable


def reward_of(node: Node, share: Share) -> Conditional:
    """Return a node's reward given its state and action."""
    name, state, action = text(node.name), node.state, node.action
    parents = (
        Parent(f"{name}_state", (state,), state.labels),
        Parent(f"{name}_action", (action,), action.labels),
    )
    form = f"R({node.spelling[0]}x{node.spelling[1]})"
    signature = node.reward_class or (own_key("R", name) if share == "none" else form)
    form += f" with the payoffs {list(node.terminal.values())}" if node.terminal else ""
    return Conditional(Variable(node.name, "reward", (), state.column, "node"), parents, form, signature)


def transition_of(
    node: Node, share: Share, nodes: Mapping[Label, Node], rewards: Mapping[Label, Conditional]
) -> Conditional:
    """Return a node's state given its parents, whose states and actions are the axes of their ``rewards``."""
    parents: list[Parent] = []
    for link in node.links:
        if link.signal is None:
            parents += rewards[link.parent].parents
            continue
        source = nodes[link.parent]
        labels = (*counted(link.signals - 1), ENDED) if source.can_end else counted(link.signals)
        parents.append(
            Parent(f"{text(link.parent)}_signal", (source.state, source.action), labels, link.signal)
        )
    form = signature = f"P({node.spelling[0]}|{','.join([link.spelling for link in node.links])})"
    if share == "none" or not parents:
        signature = own_key("P" if parents else "initial", node.name)
    elif any(link.kind for link in node.links):
        kinds = (f"{quote(link.kind, safe=' ')}:" * bool(link.kind) + link.spelling for link in node.links)
        signature = f"P({node.spelling[0]}|{','.join(kinds)})"
    return Conditional(node.state, tuple(parents), form, node.transition_class or signature)


def reward_rows(members: Sequence[Node]) -> Configurations:
    """Return the rows of a reward table that some nodes share."""
    possible = reduce(np.logical_or, {id(node.legal): node.legal for node in members}.values())
    if not members[0].can_end:
        return Configurations(("state", "action"), possible)
    payoffs = np.broadcast_to(members[0].payoffs[:, None], possible.shape)
    fixed = ~np.isnan(payoffs)
    return Configurations(("state", "action"), possible & ~fixed, fixed, payoffs)


def transition_rows(members: Sequence[Node], nodes: Mapping[Label, Node]) -> Configurations:
    """Return the rows of a transition table that some of the ``nodes`` share."""
    first, patterns = members[0], {}
    axes = [
        f"parent{slot if len(first.links) > 1 else ''}_{part}"
        for slot, link in enumerate(first.links)
        for part in (("state", "action") if link.signal is None else ("signal",))
    ]
    for node in members:
        sendable = [_sendable(link, nodes[link.parent]) for link in node.links]
        patterns[b"".join([values.tobytes() for values in sendable])] = sendable
    rows = (reduce(np.logical_and.outer, sendable, np.array(True)) for sendable in patterns.values())
    possible = reduce(np.logical_or, rows)
    if not first.can_end:
        return Configurations(axes, possible)
    stopped = (_stopped(link, nodes[link.parent]) for link in first.links)
    fixed = reduce(np.logical_or.outer, stopped, np.array(False))
    return Configurations(axes, possible & ~fixed, fixed)


def _stopped(link: Link, parent: Node) -> np.ndarray:
    """Return which of an edge's values end the child."""
    if link.signal is None:
        return np.broadcast_to(parent.stops[:, None], parent.legal.shape)
    return (np.arange(link.signals) == link.signals - 1) & parent.can_end


def _sendable(link: Link, parent: Node) -> np.ndarray:
    if link.signal is None:
        return parent.legal
    return np.bincount(link.signal[parent.legal], minlength=link.signals) > 0
