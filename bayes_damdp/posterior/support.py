"""The rewards that a belief's likelihoods allow."""

from collections.abc import Iterator

import numpy as np

from bayes_damdp.posterior.belief import Belief
from bayes_damdp.priors.inferred import Inferred
from bayes_damdp.priors.support import Support


def reward_support(belief: Belief) -> Support:
    """Return the support of the users' own likelihoods, over the reward cells of the belief's layout."""
    whole = Support.unbounded(belief.scheme.layout.rewards)
    for number, support in _by_block(belief):
        cells = belief.scheme.cells[number][: len(support.low)]
        for everywhere, here in zip(whole, support, strict=True):
            everywhere[cells] = here
    return whole


def check_statistics(belief: Belief) -> None:
    """Refuse statistics that a user's likelihood rules out. It serves where the single rewards are gone."""
    for number, support in _by_block(belief):
        support.check(belief.scheme.divide(belief.statistics)[number], belief.scheme.blocks[number])


def _by_block(belief: Belief) -> Iterator[tuple[int, Support]]:
    for number, (prior, block) in enumerate(zip(belief.priors, belief.scheme.blocks, strict=True)):
        # The package's own likelihoods allow any number, or list their values.
        own = isinstance(prior, Inferred) or not type(prior).__module__.startswith("bayes_damdp.")
        if own and np.any(belief.scheme.cells[number] < belief.scheme.layout.rewards):
            yield number, Support.of(prior, block)
