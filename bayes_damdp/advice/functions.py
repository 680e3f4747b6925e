"""What `recommend` chooses from where the model is a function of real numbers or of a context.

No two rows of such a log are alike, so there are no counts to be cautious by, and no logged policy to value.
The one candidate is the best policy once each reward is charged for its uncertainty. It follows every wiggle
of the fitted functions, those that noise made too, and so its value is corrected by cross-fitting.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from bayes_damdp.advice.changing import shortfall
from bayes_damdp.advice.contexts import ContextSample
from bayes_damdp.advice.drawn import policy_digest
from bayes_damdp.advice.held_out import HeldOut, Question, neutral_priors
from bayes_damdp.advice.options import Options
from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import FactoredStructure, Tables
from bayes_damdp.model.functions.tabulating import Averaged
from bayes_damdp.model.labels import Label
from bayes_damdp.planning import AnyPolicy, plan, plan_many
from bayes_damdp.planning.evaluation import evaluator_of, values_in
from bayes_damdp.planning.real.contextual import ContextualPolicy
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.posterior.predictive import Models

MOST_CONTEXTS, FEWEST_CONTEXTS, DRAWN_ENTRIES = 200, 8, 50_000_000
MOST_DRAWS, FEWEST_DRAWS, CHECK_DRAWS = 200, 100, 50
CAUTION = 1.0
"""How many standard deviations a reward is lowered by."""
OPTIMISM_ERROR = 1 / 3
"""The standard error of the optimism, as a share of it. It is what was seen where actions did nothing."""

type Context = dict[Label, Label] | None


class Fit(NamedTuple):
    """A posterior's draws, and its mean model with each reward lowered, most where little was observed."""

    models: Models
    cautious: Tables

    @classmethod
    def of(cls, posterior: Posterior, draws: int, rng: np.random.Generator) -> "Fit":
        models, layout = _drawn(posterior, draws, rng), posterior.layout
        paid = {key: one for key, one in models.functions.items() if layout[key].kind == "reward"}
        lowered = {key: Averaged(one, CAUTION) for key, one in paid.items() if layout[key].members}
        return cls(models, posterior.mean().with_functions(lowered))


def _drawn(posterior: Posterior, draws: int, rng: np.random.Generator) -> Models:
    return Models(posterior.whole, draw_blocks(posterior.whole, draws, rng, likelihood=False))


def function_options(question: Question) -> Options:
    """Return the one candidate, valued in the log's contexts if it has any."""
    posterior, _, earned, half, discount, draws, seed = question
    structure, rng = posterior.structure, np.random.default_rng([seed, 1])
    draws = draws or int(np.clip(DRAWN_ENTRIES // (10 * structure.layout.size), FEWEST_DRAWS, MOST_DRAWS))
    whole = Fit.of(posterior, max(draws, FEWEST_DRAWS), rng)
    valuation = Valuation(question, whole.models.count, rng)
    policy: AnyPolicy
    if valuation.sample is None:
        policy = plan(whole.cautious, discount=discount).policy
        policies = [policy]
    else:
        policy = cast(AnyPolicy, ContextualPolicy(whole.cautious, discount))
        policies = valuation.policies(whole)
    each = valuation.values(policies, whole.models.vectors_at)
    lost = valuation.lost(policies, whole.models)
    held_out, optimism = (None, 0.0) if half is None else _cross_fit(posterior, half, valuation)
    value, baseline = rng.normal(valuation.average(each)[:draws] - optimism, OPTIMISM_ERROR * optimism), None
    value -= rng.normal(lost, lost.standard_error, draws)
    # Other contexts may come than the log's. They would move its return as well, and so the gain far less.
    luck, shared = valuation.sample.luck(each.mean(1)) if valuation.sample else (0.0, 0.0)
    fortune = rng.standard_normal(draws)
    if earned is not None:
        rest = np.sqrt(max(earned.standard_error**2 - shared**2, 0))
        baseline = rng.normal(earned + shared * fortune, rest)
    contexts = len(each) if valuation.sample else 0
    return Options([policy], [value + luck * fortune], 0, None, baseline, held_out, True, optimism, contexts)


class Valuation:
    """Plans and values on the structure's own grid: in a ``sample`` of contexts, or else in the one."""

    def __init__(self, question: Question, draws: int, rng: np.random.Generator) -> None:
        posterior, log, self.discount = question.posterior, question.log, question.discount
        self.structure, self.draws, self.rng = posterior.structure, draws, rng
        self.sample: ContextSample | None = None
        if self.structure.context_variables and posterior.context is None:
            if log is None:
                raise InputError("the posterior kept no log to take contexts from: use posterior.at(context)")
            size = np.clip(
                DRAWN_ENTRIES // (draws * self.structure.layout.size), FEWEST_CONTEXTS, MOST_CONTEXTS
            )
            self.sample = ContextSample(self.structure, log.rows, int(size), rng)
        self._contexts: Sequence[Context] = self.sample.contexts if self.sample else [None]
        self.weights = self.sample.weights if self.sample else np.ones(1)

    def policies(self, fit: Fit) -> list[AnyPolicy]:
        """Return the cautious policy in each context."""
        vectors = np.array([fit.cautious.at(context).vector for context in self._contexts])
        if self.discount is None:
            return [solution.policy for solution in plan_many(self.structure, vectors)]
        return [plan(self.structure.model(vector), discount=self.discount).policy for vector in vectors]

    def values(
        self, policies: Sequence[AnyPolicy], vectors_at: Callable[[Context], np.ndarray]
    ) -> np.ndarray:
        """Return the value of each context's policy in the models there, with axes (context, model)."""
        found, alike = dict[int, np.ndarray](), defaultdict[str, list[int]](list)
        for at, policy in enumerate(policies):
            alike[policy_digest(policy)].append(at)
        for places in alike.values():
            evaluator = evaluator_of(self.structure, [policies[places[0]]], self.discount)
            (values,) = values_in(evaluator, (vectors_at(self._contexts[at]) for at in places), 0)
            found |= zip(places, np.split(np.asarray(values), len(places)), strict=True)
        return np.array([found[at] for at in range(len(policies))])

    def lost(self, policies: Sequence[AnyPolicy], models: Models) -> Estimate:
        """Return what must come off a factored MDP's rewards per step, since its contexts do not last."""
        if not (self.sample and isinstance(self.structure, FactoredStructure) and self.discount in (None, 1)):
            return Estimate(0, 0)
        mean = models.mean_at
        vectors, lasting = np.vstack(list(map(mean, self._contexts))), self.values(policies, mean)[:, 0]
        key = as_key(self.rng.integers(2**31))
        return shortfall(self.structure, policies, vectors, lasting, self.sample.order(), key)

    def average(self, values: np.ndarray) -> np.ndarray:
        """Return draws of the mean over the log's contexts, given values by context and draw."""
        error = self.sample.sampling_error(values.mean(1)) if self.sample else 0
        return self.rng.normal(self.weights @ values, error)


def _cross_fit(posterior: Posterior, half: np.ndarray, valuation: Valuation) -> tuple[HeldOut, float]:
    """Return the held-out check, and by how much a policy's value is flattered by the data that chose it.

    Each half chooses a policy, which both value. The optimism is how much more each half makes of its own
    policy than the other does. More data let a fit bend more, so it is not taken to fall with them.
    """
    draws, rng = valuation.draws, valuation.rng
    first, second = (Fit.of(posterior.among(part), draws, rng) for part in (half, ~half))
    neutral, priors = second.models, neutral_priors(posterior)
    if any(priors.of(table) != posterior.priors.of(table) for table in posterior.structure.classes.values()):
        neutral = _drawn(posterior.with_priors(priors).among(~half), draws, rng)

    def means(context: Context) -> np.ndarray:
        return np.vstack([fit.models.mean_at(context) for fit in (first, second)])

    def few(context: Context) -> np.ndarray:
        return np.vstack([models.vectors_at(context)[:CHECK_DRAWS] for models in (first.models, neutral)])

    chosen = [valuation.policies(fit) for fit in (first, second)]
    (own, crossed), (recrossed, other) = (valuation.weights @ valuation.values(one, means) for one in chosen)
    optimism = max(float(own - crossed + other - recrossed) / 2, 0.0)
    lost = valuation.lost(chosen[0], first.models)
    expected, checked = np.split(valuation.average(valuation.values(chosen[0], few)) - lost, 2)
    return HeldOut(float(checked.mean()), float(checked.std()), expected - optimism), optimism
