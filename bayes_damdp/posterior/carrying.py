"""A posterior's state under other priors, on another structure, or in a dataset."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Network
from bayes_damdp.posterior import storage, transfer
from bayes_damdp.posterior.growth import Ancestry, ancestry, relabelled
from bayes_damdp.posterior.inference import Inference
from bayes_damdp.posterior.state import PosteriorState
from bayes_damdp.posterior.transfer import Experience, NotSufficient
from bayes_damdp.priors import Priors, Statistics

if TYPE_CHECKING:
    import xarray as xr


def under_priors(known: Inference, priors: Priors) -> PosteriorState:
    """Return the state that `Posterior.with_priors` describes."""
    state = known.state
    fresh = PosteriorState.unobserved(state.declared, priors, state.elsewhere)
    return _carried(known, replace(fresh, history=state.history), {})


def on_structure(known: Inference, structure: Network, offered: Priors | None) -> PosteriorState:
    """Return the state that `Posterior.on` describes, on a structure other than its own."""
    state = known.state
    if state.declared.candidates or structure.candidates:
        if state.episodes is None or not structure.same_variables(state.declared):
            raise InputError(
                "with candidate edges, a posterior carries over only by its kept episodes, to other "
                "edges between the same nodes: fit the log on the new structure"
            )
        return PosteriorState.unobserved(structure, offered or state.priors).recounted(state.history).pruned()
    old, layout, history = state.structure, state.layout, state.history
    grown = ancestry(state.declared, structure, layout)
    priors = transfer.extended(state.priors, layout, structure, offered and offered.keyed(structure), grown)
    refined = priors.refine(structure)
    grown, here = ancestry(old, refined, layout), refined.layout.classes
    gone = here.keys() | {ancestor for ancestors in grown.values() for ancestor in ancestors}
    elsewhere = [replace(table, members=()) for key, table in layout.classes.items() if key not in gone]
    fresh = PosteriorState.unobserved(structure, priors.only_for([*here.values(), *elsewhere]), elsewhere)
    if grown and history.seen is not None and (seen := relabelled(history.seen, old, refined)):
        history = history._replace(seen=seen)
    elif here.keys() != old.layout.classes.keys() or not old.same_wiring(structure):
        history = history.without_values(old)
    grown = transfer.without_double_counting(grown, priors, layout, refined)
    return _carried(known, replace(fresh, history=history), grown)


def to_dataset(known: Inference, later: Statistics | None, leading: tuple[str, ...]) -> "xr.Dataset":
    """Return the dataset that `Posterior.to_dataset` describes."""
    state = known.state
    dataset = storage.to_dataset(
        state.counted.prior_layout, state.priors, later or state.counted.statistics, leading
    )
    dataset = transfer.with_own_statistics(dataset, Experience.of(state.counted, state.priors))
    if later is not None:
        return dataset
    if state.incomplete is not None:
        return storage.with_history(dataset, state.history)
    return transfer.with_completed(dataset, [Experience.of(one, state.priors) for one in known.completions])


def from_dataset(dataset: "xr.Dataset", priors: Priors | None) -> PosteriorState:
    """Return the state in a dataset of `Posterior.to_dataset`, under its own priors or under others."""
    stored = storage.read(dataset)
    priors = priors or storage.read_priors(dataset)
    fresh = PosteriorState.unobserved(stored.structure, priors, stored.elsewhere, stored.union)
    own = transfer.own_statistics(dataset)
    experience = Experience(stored.layout, stored.values, stored.statistics, *own)
    fresh = replace(fresh, history=stored.history)
    completed = (_filled(fresh, one, {}).counted for one in transfer.completed_in(dataset, experience))
    return replace(_filled(fresh, experience, {}), completed=tuple(completed))


def _carried(known: Inference, fresh: PosteriorState, grown: Ancestry) -> PosteriorState:
    """Return an unobserved state with another's experience, and with the states that that one inferred."""
    priors = known.state.priors
    state = _filled(fresh, Experience.of(known.state.counted, priors), grown)
    if state.kept is not None:
        return state
    completed = (_filled(fresh, Experience.of(one, priors), grown).counted for one in known.completions)
    return replace(state, completed=tuple(completed))


def _filled(fresh: PosteriorState, experience: Experience, grown: Ancestry) -> PosteriorState:
    """Return an unobserved state with experience that was laid out for another."""
    seen = None if fresh.history.hidden else fresh.history.seen

    def all_kept() -> bool:
        kept = -1 if seen is None else np.count_nonzero(fresh.placed(seen).cell >= 0)
        return kept == experience.statistics.count.sum()

    try:
        trusting = bool(experience.own) and not all_kept()
        counted = transfer.carried(experience, fresh.counted, fresh.priors, grown, trusting)
        return fresh.believing(transfer.caught_up(counted, seen, experience.behind))
    except NotSufficient as error:
        if not all_kept():
            raise InputError(f"{error}, and not all the episodes were kept: fit the log again") from None
    return fresh.recounted(fresh.history)
