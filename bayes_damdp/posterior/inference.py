"""The inference that a posterior puts off until it is first used: MCMC, and missing states."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np

from bayes_damdp.data.records import Stamps
from bayes_damdp.keys import as_key
from bayes_damdp.model import Episode, Steps
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.gaps.chains import Completions, complete
from bayes_damdp.posterior.gaps.factors import FactorGraph
from bayes_damdp.posterior.parents.inference import ParentPosterior
from bayes_damdp.posterior.parents.union import from_counts, from_record
from bayes_damdp.posterior.state import PosteriorState
from bayes_damdp.posterior.transfer import NotSufficient
from bayes_damdp.priors import NotConverged
from bayes_damdp.priors.protocol import Refitted


@dataclass(frozen=True, eq=False)
class Inference:
    """What follows from a state. Each part is found when it is first asked for, and serves every context."""

    state: PosteriorState

    @cached_property
    def belief(self) -> Belief:
        """The belief with its priors fitted and its missing states drawn, whether or not that converged."""
        if not self.state.sufficient:
            raise NotSufficient("a prior needs the single observations, and was given only their statistics")
        if drawn := tuple(one.belief for one in self._gaps.drawn) or tuple(
            map(_fitted, self.state.completed)
        ):
            return replace(drawn[-1], statistics=self.state.counted.statistics, completions=drawn)
        return _fitted(self.state.counted)

    def converged(self) -> Belief:
        """Return the `belief`, or raise `NotConverged`."""
        self._check_gaps()
        return self.belief.converged()

    @property
    def completions(self) -> tuple[Belief, ...]:
        """A belief for each draw of the missing states; none if there are none, or no episodes."""
        self._check_gaps()
        return self.belief.completions if self._gaps.drawn or self.state.completed else ()

    def completed_records(self) -> list[Episode | Steps]:
        """Return the kept episodes or steps with each draw of their missing states; none if none is drawn."""
        return [] if self.state.episodes is None else [one.record() for one in self._gaps.drawn]

    @cached_property
    def parents(self) -> list[ParentPosterior]:
        """Equally likely posteriors over the candidate edges: one for each draw of the missing states."""
        self._check_gaps()
        state = self.state
        if state.episodes is None:
            return [from_counts(one.posteriors()) for one in self.completions] or [state.parents]
        records = self.completed_records()
        return [from_record(state.declared, state.priors, record) for record in records] or [state.parents]

    @cached_property
    def _gaps(self) -> Completions:
        state = self.state
        if state.blanks is not None:
            return _of_an_agent(state, *state.blanks)
        if (seen := state.incomplete) is None:
            return Completions()
        return complete(FactorGraph(state.structure, seen, state.history.named.stamps), state.counted_afresh)

    def _check_gaps(self) -> None:
        if fault := self._gaps.fault:
            raise NotConverged(
                f"the inference of missing states did not converge: {fault}. Too few of the states that it "
                "reads were seen, or a real one has children with no noise. Log more of them, or give the "
                "class a firmer prior. "
                "posterior.to_arviz(check=False) shows the draws as they are, and "
                "posterior.keeping(None) drops the blanks, at the risk of bias"
            )


def _of_an_agent(state: PosteriorState, seen: Episode | Steps, stamps: Stamps) -> Completions:
    """Complete some of the episodes that a state has counted, by adding what each completion has more."""
    structure, counted, before = state.structure, state.counted, state.placed(seen).cell
    beliefs, when = cycle(state.completed or [counted]), (stamps.unit[:, None], stamps.time[:, None])

    def counting(record: Episode | Steps) -> Belief:
        more = (placed := state.placed(record))._replace(cell=np.where(before < 0, placed.cell, -1))
        return next(beliefs).count(more, when, structure.inputs(record) if structure.real else None)

    tables = (structure.find(one.name, "transition") for one in structure.state_variables)
    known = np.array([counted.statistics.count[state.layout.span(one.signature)].any() for one in tables])
    return complete(FactorGraph(structure, seen, stamps, known), counting)


def _fitted(counted: Belief) -> Belief:
    needed = any(isinstance(prior, Refitted) for prior in counted.priors)
    return counted.inferred(as_key(0)) if needed else counted
