"""The baseline that does not learn."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.model import Episode, Structure
from bayes_damdp.planning import Policy
from bayes_damdp.planning.finite.policy import local_rules


class Options(NamedTuple):
    """All the legal actions, as one long policy; those of a node's state are ``counts`` from ``starts``."""

    legal: Policy
    starts: Any
    counts: Any


@dataclass(frozen=True)
class Random:
    """Every node takes a uniformly random legal action."""

    def init(self, structure: Structure) -> Options:
        nodes = structure.nodes.values()
        counts = np.concatenate([node.legal.sum(1) for node in nodes])
        legal = Policy(np.concatenate([np.nonzero(node.legal)[1] for node in nodes]), local_rules(structure))
        return jax.device_put(Options(legal, np.cumsum(counts) - counts, counts))

    @staticmethod
    def policy(state: Options, key: jax.Array) -> Policy:
        picks = state.starts + jax.random.randint(key, state.counts.shape, 0, state.counts)
        return Policy(state.legal.choices[picks], state.legal.rules)

    @staticmethod
    def update(state: Options, episode: Episode) -> Options:
        return state
