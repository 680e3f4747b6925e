"""A check that does not trust the prior: choose a policy on half of a log, and value it on the other half."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_damdp.advice.caution import Caution
from bayes_damdp.advice.drawn import drawn_values
from bayes_damdp.advice.logged import Logged
from bayes_damdp.keys import generator
from bayes_damdp.model import Observations, Selection
from bayes_damdp.planning import evaluate
from bayes_damdp.planning.evaluation import evaluator_of, values_in
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import draw_selected
from bayes_damdp.priors import Known, Priors
from bayes_damdp.priors.draw import reward_distributions
from bayes_damdp.priors.statistics import accumulate

FEWEST_BATCHES = 8


class Question(NamedTuple):
    """The arguments of `recommend`; and its log, what that earned, and which rows are in a `random_half`."""

    posterior: Posterior
    log: Logged | None
    earned: Estimate | None
    half: np.ndarray | None
    discount: float | None
    draws: int | None
    seed: int


class HeldOut(NamedTuple):
    """A policy that was chosen on a random half of the episodes or units, and valued on the rest.

    Attributes
    ----------
    estimate, standard_error
        Its value in tables that are plain averages of the other half. Only what that half never shows is
        filled in, by the default priors. The error is the larger of the one that those priors expect and the
        one that the half's own spread gives. With an `Interval` or a context, they are the mean and the
        standard deviation of its value under the default priors, given the other half.
    expected
        Draws of its value from the posterior of the half that chose it, less any ``optimism``.
    """

    estimate: float
    standard_error: float
    expected: np.ndarray


def random_half(log: Logged, seed: int) -> np.ndarray | None:
    """Return which rows are in a random half of the log's batches; None if it is too short to split."""
    if (count := log.batch.max() + 1) < FEWEST_BATCHES:
        return None
    return (generator(seed).permutation(count) % 2 == 0)[log.batch]


def neutral_priors(posterior: Posterior) -> Priors:
    """Return the default priors, but for what the posterior takes to be `Known`."""
    own = {key: posterior.priors.of(table) for key, table in posterior.structure.layout.classes.items()}
    return Priors(by_class={key: prior for key, prior in own.items() if isinstance(prior, Known)})


def hold_out(question: Question, price: float, draws: int) -> HeldOut | None:
    """Return the check of the policy that `Caution` gives at a price, if there is a half to choose it on."""
    posterior, log, _, chosen, discount, _, seed = question
    if log is None or chosen is None:
        return None
    first, structure, neutral = posterior.among(chosen), posterior.structure, neutral_priors(posterior)
    policy = Caution(first, log.visits(chosen), discount).plan(price).policy
    evaluator = evaluator_of(structure, [policy])
    averages = _Averages(
        _after(Posterior(structure, neutral), log.observations(~chosen)), evaluator.selection
    )
    observed = averages.observed[None]
    estimate = (
        evaluator.computed(observed).item()
        if evaluator.exact
        else evaluate(structure.model(observed[0]), policy, seed=seed)
    )
    truths, copies, resampled = (
        np.asarray(values_in(evaluator, averages.resampled(draws, seed), seed)[0]).reshape(-1, 3).T
    )
    # The posterior doubts a lucky streak, and the averages doubt no noise where they saw none.
    error = np.sqrt(max(np.mean((copies - truths) ** 2), np.mean((resampled - estimate) ** 2)))
    return HeldOut(float(estimate), float(error), drawn_values(first, [policy], draws, seed)[0])


def _after(prior: Posterior, seen: Observations) -> Posterior:
    return prior.with_statistics(
        accumulate(prior.statistics, prior.prior_layout.place(seen), prior.prior_layout.values)
    )


@dataclass(frozen=True)
class _Averages:
    """The plain averages of what a posterior has observed, and how far they may be from the truth."""

    posterior: Posterior
    selection: Selection

    @cached_property
    def observed(self) -> np.ndarray:
        """The vector of the averages, with the posterior's mean where there are none."""
        layout, vector, seen = self.selection.layout, self._mean.copy(), self.posterior.statistics
        for key, (rows, visits) in self._visited.items():
            if layout[key].kind == "transition":
                self._rows(vector, key)[rows] = self._rows(self._counts, key)[rows] / visits[:, None]
            else:
                self._rows(vector, key)[rows] = self._rows(seen.mean, key)[rows]
        return vector

    def resampled(self, draws: int, seed: int) -> Iterator[np.ndarray]:
        """Yield drawn models, each followed by the averages of as many visits to it, and to `observed`."""
        belief, (rng,) = self.posterior.whole, generator(seed).spawn(1)
        for models, drawn in draw_selected(belief, self.selection, draws, seed):
            pairs = zip(belief.prior_layout.blocks, drawn, strict=True)
            rewards = {key: one for pair in pairs for key, one in reward_distributions(*pair).items()}
            vectors = np.stack(np.broadcast_arrays(models, self._mean, self.observed), 1)
            for key, (rows, visits) in self._visited.items():
                table = self._rows(vectors, key)
                sources = table[:, ::2, rows]
                if key in rewards:
                    spread = np.reshape(rewards[key].variance, (len(models), -1))[:, rows]
                    squares = self._rows(self.posterior.statistics.squares, key)[rows, 0]
                    variances = np.stack(np.broadcast_arrays(spread, squares / np.maximum(visits - 1, 1)), 1)
                    table[:, 1:, rows] = rng.normal(sources, np.sqrt(variances / visits)[..., None])
                else:
                    table[:, 1:, rows] = rng.multinomial(visits, sources * (1 - 1e-12)) / visits[:, None]
            yield vectors.reshape(3 * len(models), -1)

    @cached_property
    def _mean(self) -> np.ndarray:
        return self.selection.within(np.asarray(self.posterior.whole.mean()))

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.selection.within(np.asarray(self.posterior.statistics.count))

    @cached_property
    def _visited(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each class that is learned, the rows that were observed and how often."""
        tables, priors = self.posterior.structure.layout.classes, self.posterior.priors
        learned = [key for key, table in tables.items() if not isinstance(priors.of(table), Known)]
        visits = {key: self._rows(self._counts, key).sum(1) for key in learned}
        return {key: (np.flatnonzero(counts), counts[counts > 0]) for key, counts in visits.items()}

    def _rows(self, vectors: np.ndarray, key: str) -> np.ndarray:
        """Return a view of a class's table, with a row per configuration of its parents."""
        layout = self.selection.layout
        return vectors[..., layout.span(key)].reshape(
            *vectors.shape[:-1], -1, layout[key].outcomes, copy=False
        )
