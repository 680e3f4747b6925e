"""States that a `Learner` is not told: what its agent takes them for, and what is kept to infer them from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from bayes_damdp.compilation import shared_jit
from bayes_damdp.data.records import Stamps, joined
from bayes_damdp.model import Array, Episode, Steps
from bayes_damdp.posterior import Belief, Posterior


class Incomplete(NamedTuple):
    """An episode or a step with a blank state, the ``unit`` that it belongs to, and its ``time`` there."""

    seen: Episode | Steps
    unit: int
    time: int


def assumed[Seen: (Episode, Steps)](
    belief: Belief, seen: Seen, columns: Iterable[int], context: np.ndarray
) -> Seen:
    """Return an episode, or a step, with some of the states that it reaches set to their likeliest.

    That is given the parents, if they are known, and otherwise the value that was seen most often.
    """
    structure, vector = belief.structure, np.asarray(_expected(belief, context))
    counts = np.asarray(belief.statistics.count)[belief.prior_layout.placement]
    seen = jax.tree.map(np.copy, seen)
    reached = seen.following if isinstance(seen, Steps) else seen.states
    for column in columns:
        variable = structure.state_variables[column]
        table, reached[column] = structure.find(variable.name, "transition"), 0
        if (row := structure.observe(seen).cell[len(seen.rewards) + column]) >= 0:
            chances = vector[row : row + table.outcomes]
        else:
            span = structure.layout.span(table.signature)
            chances = (counts[span] + vector[span]).reshape(-1, table.outcomes).sum(0)
        reached[column] = np.argmax(chances * table.support)
        if variable.interval and seen.readings is not None:
            seen.readings[column] = variable.labels[reached[column]]
    return seen


def inferring(posterior: Posterior, incomplete: Sequence[Incomplete]) -> Posterior:
    """Return the posterior that also infers the blanks of some episodes or steps which it has counted."""
    if not incomplete:
        return posterior
    seen, unit, time = zip(*incomplete, strict=True)
    return posterior.with_blanks(joined(*seen), Stamps(np.array(unit), np.array(time, float)))


@shared_jit
def _expected(belief: Belief, context: Array) -> Array:
    return belief.at(context).mean()
