"""What was done in a log, and what it earned, to compare policies with."""

import numpy as np

from bayes_damdp.planning import Policy
from bayes_damdp.planning.policy import local_rules
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.posterior.logs import LogSource, parse_log
from bayes_damdp.structure import Structure


def logged_policy(structure: Structure, log: LogSource) -> Policy:
    """Return the policy in which each node takes the action that it took most often in its state.

    Ties, and states that the log never shows, get the first legal action. Whatever else the logged
    decisions depended on is not recovered.
    """
    rows = parse_log(structure, log).rows
    (states, actions, *_), wiring = rows.seen, structure.wiring
    edges = np.cumsum([0, *(node.legal.size for node in wiring.nodes)])
    cells = edges[rows.node] + states * wiring.action_counts[rows.node] + actions
    counts = np.split(np.bincount(cells[(states >= 0) & (actions >= 0)], minlength=edges[-1]), edges[1:-1])
    usual = [
        (count.reshape(node.legal.shape) + node.legal).argmax(1)
        for node, count in zip(wiring.nodes, counts, strict=True)
    ]
    return Policy(np.concatenate(usual).astype(np.int32), local_rules(structure))


def logged_reward(structure: Structure, log: LogSource) -> Estimate | None:
    """Return the sum of the nodes' average logged rewards, or None if a node has fewer than two.

    It estimates what an episode earned under the logged decisions, whatever they depended on. Its
    ``standard_error`` allows for rewards that move together within an episode.
    """
    rows = parse_log(structure, log).rows
    paid = ~np.isnan(rows.seen.rewards)
    node, rewards = rows.node[paid], rows.seen.rewards[paid]
    counts = np.bincount(node, minlength=len(structure.nodes))
    if counts.min() < 2:
        return None
    means = np.bincount(node, rewards) / counts
    shares = np.bincount(rows.episode[paid], (rewards - means[node]) / counts[node])
    return Estimate.of(means.sum() + len(shares) * shares)
