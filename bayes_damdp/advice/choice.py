"""`recommend`: choosing among cautious policies, and checking the choice against the log."""

from dataclasses import replace

import numpy as np

from bayes_damdp.advice.functions import function_options
from bayes_damdp.advice.held_out import Question, random_half
from bayes_damdp.advice.logged import logged
from bayes_damdp.advice.options import Options, table_options
from bayes_damdp.advice.recommendation import LOW, Recommendation, side, tie
from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Declaration, Known
from bayes_damdp.priors.protocol import traits_of


def recommend(
    posterior: Posterior, *, discount: float | None = None, draws: int | None = None, seed: int = 0
) -> Recommendation:
    """Return a policy that departs from the logged behaviour only as far as the posterior supports.

    The candidates run from the log's commonest actions to the best policy of the mean model, by charging less
    and less for actions that were seldom tried. A bolder one is taken only if it is no worse with probability
    95%, and the last one taken must beat the logged behaviour as surely.

    The posterior is then checked twice: against what the log earned, and by choosing a policy on half of the
    log and valuing it on the other half. If either contradicts it, no gain is claimed.

    With an `Interval` or a context, rewards are charged for their uncertainty, the gain is over what the log
    earned, and both it and the value are lowered by the ``optimism`` that the two halves show. With a
    context, ``policy.at(context)`` is the policy to follow.

    Parameters
    ----------
    posterior
        From `fit`, a run or a `Learner`. An agent's default priors, which are hopeful so that it explores,
        are replaced by those of `fit`.
    discount
        For a factored MDP, as in `plan`: values are then discounted totals from the start. What the log
        earned is an average, and so is left out.
    draws
        How many models to draw. By default 500, or 200 functions; fewer where they have millions of entries.
    seed
        For the draws and for the split of the log.

    Returns
    -------
    Recommendation
        The ``policy``, with draws of its ``value`` and ``gain``. It prints as a few sentences.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> log = pd.DataFrame({"state": 0, "action": [0, 1] * 60, "reward": [0, 1, 0, 1, 1, 0] * 20})
    >>> advice = bd.recommend(bd.fit(structure, log))
    >>> advice.policy.act(0, {0: 0}), advice.improves
    ({0: 1}, True)
    """
    if not isinstance(posterior, Posterior):
        raise InputError(f"expected a Posterior, as from bd.fit, not {type(posterior).__name__}")
    structure, draws = posterior.structure, draws if draws is None else arrays.whole(draws, "draws", 2)
    if any(map(_explores, map(posterior.priors.of, structure.classes.values()))):
        posterior = posterior.with_priors(posterior.priors.exploring(False))
    # A log's return is that of its own contexts, and not of one that was fixed.
    rows = posterior.rows if posterior.context is None else None
    log, earned, half = None if rows is None else logged(structure, rows), None, None
    # Where the tables drift, the averages of a log say what was, and so cannot check what is.
    if log and not posterior.whole.timed:
        earned = log.earned(_known_rewards(posterior)) if discount in (None, 1) else None
        half = random_half(log, seed)
    question = Question(posterior, log, earned, half, discount, draws, seed)
    options = function_options(question) if structure.real else table_options(question)
    values, baseline, contradiction = options.values, options.baseline, _contradiction(options, earned)
    gains = values if baseline is None else [value - baseline for value in values]
    supported = np.quantile(gains[options.boldest], LOW) > np.quantile(gains[-1], LOW) + tie(values)
    best = options.boldest if log is None or (supported and not contradiction) else len(values) - 1
    advice = Recommendation(
        options.policies[best],
        values[best],
        gain=None if baseline is None else gains[best],
        behaviour=options.usual,
        logged=earned,
        held_out=options.held_out,
        contradiction=contradiction,
        exact=options.exact,
        keeps=values[best] is options.usual,
        gaps=bool(posterior.whole.completions),
        optimism=options.optimism,
        contexts=options.contexts,
        chooses=any(len(action.labels) > 1 for action in structure.action_variables),
    )
    if log and advice.improves and not structure.real:
        return replace(advice, change=log.change(advice.policy, seed))
    return advice


def _explores(prior: Declaration) -> bool:
    """Return whether a prior is in the hopeful form that agents hold."""
    exploring = traits_of(prior).exploring
    return exploring is not None and exploring(False) != prior


def _known_rewards(posterior: Posterior) -> np.ndarray:
    """Return each reward entry's value where its prior is `Known`, and otherwise NaN."""
    belief = posterior.whole
    parts = [
        prior.mean() if isinstance(prior, Known) else np.full(block.size, np.nan)
        for block, prior in zip(belief.prior_layout.blocks, belief.priors, strict=True)
    ]
    return np.asarray(belief.prior_layout.gather(parts))[: posterior.structure.layout.rewards]


def _contradiction(options: Options, earned: Estimate | None) -> str | None:
    """Return which check contradicts the posterior, if one does."""
    if earned is not None:
        sides = [side(earned, earned.standard_error, value) for value in options.values]
        if min(sides) > 0 or (options.usual is not None and sides[-1] < 0):
            return "logged"
    return "held out" if options.held_out is not None and side(*options.held_out) < 0 else None
