"""The rewards that a belief's likelihoods allow."""

from collections.abc import Iterator

import numpy as np

from bayes_damdp.posterior.belief import Belief
from bayes_damdp.priors import Block, Prior, Statistics
from bayes_damdp.priors.models.inferred import Inferred
from bayes_damdp.priors.models.likelihood import log_resolution
from bayes_damdp.priors.support import Support


def reward_support(belief: Belief) -> Support:
    """Return the support of the users' own likelihoods, over the reward cells of the belief's layout."""
    whole = Support.unbounded(belief.prior_layout.layout.rewards)
    for number, support in _by_block(belief):
        cells = belief.prior_layout.cells[number][: len(support.low)]
        for everywhere, here in zip(whole, support, strict=True):
            everywhere[cells] = here
    return whole


def check_statistics(belief: Belief) -> None:
    """Refuse statistics that a user's likelihood rules out. It serves where the single rewards are gone."""
    for number, support in _by_block(belief):
        support.check(
            belief.prior_layout.divide(belief.statistics)[number], belief.prior_layout.blocks[number]
        )


def log_resolutions(prior: Prior, block: Block, seen: Statistics) -> float:
    """Return what to subtract from a prior's log evidence, where it is of discrete rewards, for a density."""
    count = seen.count[: len(seen.histogram)]
    if not len(getattr(prior, "values", ())):
        count = count * Support.of(prior, block).whole if _is_users(prior, block) else 0 * count
    tables = [table for table in block.classes if table.kind == "reward"]
    return float(count @ np.repeat(list(map(log_resolution, tables)), [table.size for table in tables]))


def _by_block(belief: Belief) -> Iterator[tuple[int, Support]]:
    for number, (prior, block) in enumerate(zip(belief.priors, belief.prior_layout.blocks, strict=True)):
        if _is_users(prior, block):
            yield number, Support.of(prior, block)


def _is_users(prior: Prior, block: Block) -> bool:
    """The package's own likelihoods of rewards allow any number, or list their values."""
    own = isinstance(prior, Inferred) or not type(prior).__module__.startswith("bayes_damdp.")
    return own and any(table.kind == "reward" for table in block.classes)
