"""Posterior sampling on graphs, and the baseline that never samples."""

from dataclasses import dataclass

import jax

from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Structure
from bayes_damdp.planning import Policy, plans_exactly
from bayes_damdp.planning.solve import best_policy
from bayes_damdp.posterior import Belief, Posterior, starting_from
from bayes_damdp.priors import Priors


@dataclass(frozen=True)
class Bayesian:
    """The part that agents have in common when their state is a `Belief`."""

    priors: Priors | Posterior | None = None
    structure: Structure | None = None

    def init(self, structure: Structure) -> Belief:
        if self.structure is not None and self.structure.wiring.fingerprint != structure.wiring.fingerprint:
            raise InputError(
                "the agent's structure may differ from the problem's only in which nodes share tables"
            )
        return starting_from(self.structure or structure, self.priors).belief()

    @staticmethod
    def update(state: Belief, episode: Episode) -> Belief:
        return state.observe(episode)

    @staticmethod
    def approximation(state: Belief) -> str | None:
        return (
            None if plans_exactly(state.structure) else "models are planned in one bounded pass, not exactly"
        )

    @staticmethod
    def belief(state: Belief) -> Belief:
        return state


class PSGRL(Bayesian):
    """Each episode, draw a model from the posterior and play its optimal policy.

    This is Algorithm 2 of Robert, Faisal and Pike-Burke.

    Parameters
    ----------
    priors
        Priors, or a posterior to continue from. None means the default priors.
    structure
        The sharing of tables that the agent assumes, on the problem's graph. None means the problem's own.
    """

    @staticmethod
    def policy(state: Belief, key: jax.Array) -> Policy:
        return best_policy(state.structure, state.sample(key))


class PosteriorMean(Bayesian):
    """Each episode, play the optimal policy of the posterior's mean model. It never explores on purpose.

    Parameters
    ----------
    priors, structure
        As for `PSGRL`.
    """

    @staticmethod
    def policy(state: Belief, key: jax.Array) -> Policy:
        return best_policy(state.structure, state.mean())
