"""A check that does not trust the prior: choose a policy on half of a log, and value it on the other half."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_damdp.advice.caution import Caution
from bayes_damdp.advice.logged import Logged
from bayes_damdp.model import Observations
from bayes_damdp.model.kinds import AnyStructure, model_from_vector
from bayes_damdp.planning import evaluate
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import draw_blocks, generator
from bayes_damdp.posterior.predictive import Models
from bayes_damdp.priors import Known, Priors
from bayes_damdp.priors.statistics import accumulate

FEWEST_BATCHES = 8


class HeldOut(NamedTuple):
    """A policy that was chosen on a random half of the episodes or units, and valued on the rest.

    Attributes
    ----------
    estimate, standard_error
        Its value in tables that are plain averages of the other half. Only what that half never shows is
        filled in, by the default priors.
    expected
        Draws of its value from the posterior of the half that chose it.
    """

    estimate: float
    standard_error: float
    expected: np.ndarray


def hold_out(posterior: Posterior, log: Logged, price: float, draws: int, seed: int) -> HeldOut | None:
    """Return the check of the policy that `Caution` gives at a price; None if the log is too short."""
    if (count := log.batch.max() + 1) < FEWEST_BATCHES:
        return None
    chosen, structure = (generator(seed).permutation(count) % 2 == 0)[log.batch], posterior.structure
    first = _after(posterior.prior(), log.observations(chosen))
    policy = Caution(first, log.visits(chosen)).plan(price).policy
    own = {key: posterior.priors.of(table) for key, table in structure.classes.items()}
    neutral = Priors(by_class={key: prior for key, prior in own.items() if isinstance(prior, Known)})
    averages = _Averages(_after(Posterior(structure, neutral), log.observations(~chosen)))
    estimate = evaluate(model_from_vector(structure, averages.observed()), policy, seed=seed)
    truths, copies = np.asarray(evaluate(averages, policy, draws=draws, seed=seed)).reshape(-1, 2).T
    error = np.sqrt(np.mean((copies - truths) ** 2))
    return HeldOut(float(estimate), float(error), evaluate(first, policy, draws=draws, seed=seed))


def _after(prior: Posterior, seen: Observations) -> Posterior:
    return prior.with_statistics(
        accumulate(prior.statistics, prior.prior_layout.place(seen), prior.prior_layout.values)
    )


@dataclass(frozen=True)
class _Averages:
    """The plain averages of what a posterior has observed, and how far they may be from the truth."""

    posterior: Posterior

    @property
    def structure(self) -> AnyStructure:
        return self.posterior.structure

    def observed(self) -> np.ndarray:
        """Return the model vector of the averages, with the posterior's mean where there are none."""
        layout, vector, seen = self.structure.layout, self._mean.copy(), self.posterior.statistics
        for key, (rows, visits) in self._visited.items():
            totals = (
                seen.count if layout[key].kind == "transition" else seen.mean * seen.count[: layout.measured]
            )
            self._rows(vector, key)[rows] = self._rows(totals, key)[rows] / visits[:, None]
        return vector

    def draw_vectors(self, draws: int, seed: Any) -> np.ndarray:
        """Return drawn models, each followed by the averages that as many visits to it would have given."""
        belief, rng = self.posterior.whole, generator(seed)
        models = Models(belief, draw_blocks(belief, draws, rng))
        truths = belief.prior_layout.assemble([drawn.cells.T for drawn in models.drawn]).T
        pairs = np.stack([truths, np.broadcast_to(self._mean, truths.shape)], 1)
        for key, (rows, visits) in self._visited.items():
            true = self._rows(truths, key)[:, rows]
            if key in models.rewards:
                variance = np.reshape(models.rewards[key].variance, (draws, -1))[:, rows]
                self._rows(pairs, key)[:, 1, rows] = rng.normal(true, np.sqrt(variance / visits)[..., None])
            else:
                self._rows(pairs, key)[:, 1, rows] = (
                    rng.multinomial(visits, true * (1 - 1e-12)) / visits[:, None]
                )
        return pairs.reshape(2 * draws, -1)

    @cached_property
    def _mean(self) -> np.ndarray:
        return self.posterior.whole.mean()

    @cached_property
    def _visited(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each class that is learned, the rows that were observed and how often."""
        learned = self.structure.classes.keys() - self.posterior.priors.by_class.keys()
        visits = {key: self._rows(self.posterior.statistics.count, key).sum(1) for key in sorted(learned)}
        return {key: (np.flatnonzero(counts), counts[counts > 0]) for key, counts in visits.items()}

    def _rows(self, vectors: np.ndarray, key: str) -> np.ndarray:
        """Return a view of a class's table, with a row per configuration of its parents."""
        layout = self.structure.layout
        return vectors[..., layout.span(key)].reshape(
            *vectors.shape[:-1], -1, layout[key].outcomes, copy=False
        )
