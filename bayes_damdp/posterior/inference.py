"""The inference that a posterior puts off until it is first used: MCMC, and missing states."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_damdp.keys import as_key
from bayes_damdp.model import Episode, Rows, Steps
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.gaps import completions
from bayes_damdp.posterior.state import PosteriorState
from bayes_damdp.posterior.transfer import NotSufficient
from bayes_damdp.priors.protocol import Refitted


@dataclass(frozen=True, eq=False)
class Inference:
    """What follows from a state. Each part is found when it is first asked for, and serves every context."""

    state: PosteriorState

    @cached_property
    def belief(self) -> Belief:
        """The belief with its priors fitted, whether or not they converged."""
        if not self.state.sufficient:
            raise NotSufficient("a prior needs the single observations, and was given only their statistics")
        if drawn := self.completions:
            return replace(drawn[-1], statistics=self.state.counted.statistics, completions=drawn)
        return _fitted(self.state.counted)

    @cached_property
    def completions(self) -> tuple[Belief, ...]:
        """A belief for each draw of the missing states; none if there are none, or no episodes."""
        state = self.state
        if state.kept is None:
            return tuple(map(_fitted, state.completed))
        if (seen := _incomplete(state)) is None:
            return ()
        return completions(state.structure, seen, state.history.named.stamps, state.counted_afresh)


def _incomplete(state: PosteriorState) -> Episode | Steps | None:
    """Return the episodes, if a state may be missing from them. Most logs are told whole more cheaply."""
    kept = state.kept
    if isinstance(kept, Rows) and len(kept.node) == np.prod(kept.shape) and kept.seen.states.min() >= 0:
        return None
    return None if state.structure.real or state.declared.candidates else state.episodes


def _fitted(counted: Belief) -> Belief:
    needed = any(isinstance(prior, Refitted) for prior in counted.priors)
    return counted.inferred(as_key(0)) if needed else counted
