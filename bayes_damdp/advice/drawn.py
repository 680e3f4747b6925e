"""Policies' values in a posterior's draws."""

from collections.abc import Sequence

import jax
import numpy as np

from bayes_damdp.model.labels import digest
from bayes_damdp.planning import AnyPolicy
from bayes_damdp.planning.evaluation import evaluator_of, values_in
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import draw_selected


def policy_digest(policy: AnyPolicy) -> str:
    """Return what equal plans on one structure have in common."""
    return digest(*map(np.asarray, jax.tree.leaves(policy)))


def drawn_values(
    posterior: Posterior, policies: Sequence[AnyPolicy], draws: int, seed: int, discount: float | None = None
) -> list[np.ndarray]:
    """Return each policy's value in the same models. Of large tables, only the rows in use are drawn."""
    evaluator = evaluator_of(posterior.structure, policies, discount)
    blocks = draw_selected(posterior.whole, evaluator.selection, draws, seed)
    return values_in(evaluator, (vectors for vectors, _ in blocks), seed)
