"""`recommend` where the model is a function of real numbers or of a context.

No two rows of such a log are alike, so there are no counts to be cautious by, and no logged policy to value.
Instead, each reward is charged for its uncertainty, and the best policy must beat what the log itself earned.
"""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from bayes_damdp.advice.logged import logged
from bayes_damdp.advice.recommendation import ERRORS, LOW, Recommendation
from bayes_damdp.data.records import Records
from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model import Network, Rows, Tables
from bayes_damdp.model.functions.tabulating import Averaged
from bayes_damdp.model.labels import Label
from bayes_damdp.planning import evaluate, plan, plan_many
from bayes_damdp.planning.real.contextual import ContextualPolicy
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.posterior.predictive import Models

MOST_CONTEXTS, FEWEST_CONTEXTS, DRAWN_ENTRIES = 200, 8, 50_000_000
CONTEXTS_PER_FEATURE, DEGREE = 8, 3
MOST_DRAWS, FEWEST_DRAWS = 500, 100
CAUTION, SPREAD_DRAWS = 1.0, 100
"""How many standard deviations a reward is lowered by, and how many draws those are taken from."""


@dataclass(frozen=True, eq=False, repr=False)
class FunctionRecommendation(Recommendation):
    """A `Recommendation` whose ``gain`` is over the log's own return, with a ``remark`` on its value."""

    remark: str = ""

    @property
    def _subject(self) -> str:
        return super()._subject if self.gain is None or self.improves else "The most promising policy"

    def sentences(self) -> list[str]:
        verdict, *rest = super().sentences()
        if self.gain is None:
            verdict = "There is no log to compare with, so this policy avoids what is uncertain."
        return [
            verdict,
            *rest,
            f"{self.remark}No held-out check was made: see whether the model fits the log.",
        ]


def recommend_function(posterior: Posterior, draws: int | None, seed: int) -> Recommendation:
    """Do as `recommend` for a `Network.real` structure."""
    structure, rows, rng, luck = posterior.structure, posterior.rows, generator(seed), 0.0
    draws = draws or int(np.clip(DRAWN_ENTRIES // (10 * structure.layout.size), FEWEST_DRAWS, MOST_DRAWS))
    if not structure.context_variables or posterior.context is not None:
        policy = plan(_cautious(posterior, seed)).policy
        advice = FunctionRecommendation(policy, evaluate(posterior, policy, draws=draws, seed=seed))
        rows = rows if posterior.context is None else None  # the log's return is that of other contexts
    elif rows is None:
        raise InputError("the posterior kept no log to take contexts from: use posterior.at(context)")
    else:
        advice, luck = _over_contexts(posterior, rows, draws, seed)
    # Other contexts may come than the log's. That widens the value, but not the gain in the same contexts.
    in_log, advice = advice.value, replace(advice, value=rng.normal(advice.value, luck)) if luck else advice
    unknown = np.full(structure.layout.rewards, np.nan)
    if rows is None or (earned := logged(structure, rows).earned(unknown)) is None:
        return advice
    gain = in_log - rng.normal(earned, earned.standard_error, draws)
    # The best policy cannot be worse than what was done, unless the model is wrong.
    worse = earned - ERRORS * earned.standard_error > np.quantile(np.asarray(advice.value), 1 - LOW)
    return replace(advice, gain=gain, logged=earned, contradiction="logged" if worse else None)


def _cautious(posterior: Posterior, seed: int) -> Tables:
    """Return the mean model with each reward lowered, most where a function is far from any observation."""
    belief, model = posterior.whole, posterior.mean()
    drawn = Models(belief, draw_blocks(belief, SPREAD_DRAWS, np.random.default_rng([seed, 2]))).functions
    paid = (one.signature for one in model.structure.classes.values() if one.kind == "reward")
    return model.with_functions({one: Averaged(drawn[one], CAUTION) for one in paid if one in drawn})


def _over_contexts(
    posterior: Posterior, rows: Records, draws: int, seed: int
) -> tuple[FunctionRecommendation, float]:
    """Value the policy in the log's contexts, from a sample. Also return the error of having only those."""
    structure, mean, rng = posterior.structure, _cautious(posterior, seed), np.random.default_rng([seed, 1])
    (seen, returns), size = _contexts(structure, rows), draws * structure.layout.size
    chosen = rng.permutation(len(seen))[: np.clip(DRAWN_ENTRIES // size, FEWEST_CONTEXTS, MOST_CONTEXTS)]
    contexts = [_labelled(structure, row) for row in seen[chosen]]
    plans = plan_many(structure, np.array([mean.at(context).vector for context in contexts]))
    values = np.array(
        [
            evaluate(posterior, found.policy, context=context, draws=draws, seed=seed)
            for found, context in zip(plans, contexts, strict=True)
        ]
    )
    weights, error = _weights(structure, seen, returns, chosen, values.mean(1))
    lasting = ", each taken to last" * (structure.unit == "step")
    remark = f"The value is estimated from {len(values):,} of the log's contexts{lasting}. "
    value = rng.normal(weights @ values, error)
    advice = FunctionRecommendation(ContextualPolicy(mean), value, remark=remark)  # type: ignore[arg-type]
    return advice, float(values.mean(1).std() / np.sqrt(len(seen)))


def _weights(
    structure: Network, seen: np.ndarray, returns: np.ndarray, chosen: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return weights that make the ``chosen`` contexts like all those seen, and the error left in a mean.

    This is the regression estimator of survey sampling. With equal weights, a sample of lucky contexts would
    pass for a gain over the whole log. What each episode ``returns`` tells such luck, whatever its shape.
    """
    most, curves = max(len(chosen) // CONTEXTS_PER_FEATURE, 1), []
    features = [np.ones(len(seen)), (returns - returns.mean()) / (returns.std() or 1)]
    for variable, column in zip(structure.context_variables, seen.T, strict=True):
        if variable.interval:
            rank = 2 * np.searchsorted(np.sort(column), column) / len(column) - 1  # tames a long tail
            features.append((column - column.mean()) / (column.std() or 1))
            curves.append([rank**power for power in range(1, DEGREE + 1)])
        else:
            features += [column == label for label in np.unique(column[chosen])[1:most]]
    design = np.column_stack([*features, *chain(*zip(*curves, strict=True))][:most])
    inverse = np.linalg.pinv(design[chosen])
    weights, fitted = design.mean(0) @ inverse, design[chosen] @ inverse
    left_out = (values - fitted @ values) / np.maximum(1 - fitted.diagonal(), 1e-6)
    return weights, float(np.linalg.norm(weights * left_out))


def _contexts(structure: Network, rows: Records) -> tuple[np.ndarray, np.ndarray]:
    """Return the context of each episode or step that has one, and the sum of its known rewards."""
    record = rows.seen if isinstance(rows, Rows) else rows
    seen = np.asarray(record.readings)[:, -len(structure.context_variables) :]
    returns = np.nansum(np.reshape(record.rewards, (len(seen), -1)), 1)
    if isinstance(rows, Rows):
        _, first, episode = np.unique(rows.episode, return_index=True, return_inverse=True)
        seen, returns = seen[first], np.bincount(episode, returns)
    known = ~np.isnan(seen).any(1)
    return seen[known], returns[known]


def _labelled(structure: Network, context: np.ndarray) -> dict[Label, Label]:
    pairs = zip(structure.context_variables, context.tolist(), strict=True)
    return {one.name: number if one.interval else one.labels[int(number)] for one, number in pairs}
