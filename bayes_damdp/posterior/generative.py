"""The priors' own NumPyro models: joined into one, and run forwards."""

from collections.abc import Callable

import jax
import numpy as np
import numpyro
from numpyro import handlers

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import Observations
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.priors import Prior
from bayes_damdp.priors.chains import chains_in
from bayes_damdp.priors.models.inferred import Inferred
from bayes_damdp.priors.models.program import alone
from bayes_damdp.priors.protocol import Folding
from bayes_damdp.priors.rows import ObservedRows


def joint_model(belief: Belief, rows: ObservedRows) -> Callable[..., None]:
    """Return the function that `Posterior.numpyro_model` describes, given all that a belief observed."""
    prior_layout, parts = belief.prior_layout, []
    for number, prior in enumerate(belief.informed()):
        own = prior_layout.within(number, rows)
        own = jax.tree.map(lambda part, kept=own.cell >= 0: part[kept], own)
        parts.append((prior, own if isinstance(prior, Folding) else Observations(own.cell, own.value)))

    def model(observed: bool = True) -> None:
        entries = []
        for block, (prior, seen) in zip(prior_layout.blocks, parts, strict=True):
            own = prior.model if observed else _Unobserved(prior.model)
            entries.append(handlers.scope(own, block.classes[0].name, ".")(seen))
        vector, layout = prior_layout.assemble(entries), belief.structure.layout
        for signature, table in layout.classes.items():
            numpyro.deterministic(table.name, layout.table(vector, signature))

    return model


class _Unobserved(handlers.uncondition):
    """Draws the site ``"observed"``, and leaves a model's other observed sites and factors alone."""

    def process_message(self, msg: numpyro.primitives.Message) -> None:
        if msg.get("name") == "observed":
            super().process_message(msg)


class PriorRuns:
    """Truths that were drawn by running each prior's ``model``, and never its ``sample``.

    Attributes
    ----------
    vectors
        A model vector for each run.
    sites
        By block, the values at the model's sites, led by the runs.
    """

    def __init__(self, belief: Belief, count: int, rng: np.random.Generator) -> None:
        self._belief, self._keys = belief, jax.random.split(as_key(rng.integers(2**31)), count)
        if any(isinstance(prior, Inferred) and prior.program.timed for prior in belief.priors):
            raise InputError("a Model that reads the time has no one true table to be checked against")
        runs = [self._run(number, np.zeros(0, np.int32)) for number in range(len(belief.priors))]
        self.sites = [sites for _, sites in runs]
        self.vectors = belief.prior_layout.assemble([np.asarray(cells, float).T for cells, _ in runs]).T

    def rewards(self, paid: np.ndarray) -> np.ndarray:
        """Return a reward from the models' likelihoods at each of the entries ``paid``, which runs lead.

        Where a model has no likelihood, the reward is its mean. It is NaN where the entry is -1.
        """
        prior_layout, flat = self._belief.prior_layout, paid.reshape(len(paid), -1)
        rewards = np.where(flat >= 0, np.take_along_axis(self.vectors, flat, 1), np.nan)
        placed = np.where(flat >= 0, prior_layout.placement[flat], -1)
        for number, cells in enumerate(prior_layout.cells):
            run, column = np.nonzero(np.isin(placed, cells))
            if not len(run):
                continue
            order = np.argsort(cells)
            entry = order[cells[order].searchsorted(placed[run, column])]
            # Every run draws as many rewards at an entry as the run that visits it most.
            visit, most = _repeats(run * len(cells) + entry), np.zeros(len(cells), int)
            np.maximum.at(most, entry, visit + 1)
            sites = self._run(number, np.repeat(np.arange(len(cells), dtype=np.int32), most))[1]
            if "observed" in sites and sites["observed"].size:
                rewards[run, column] = sites["observed"][run, (most.cumsum() - most)[entry] + visit]
        return rewards.reshape(paid.shape)

    @alone
    def _run(self, number: int, cells: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        prior: Prior = self._belief.priors[number]
        chains = chains_in(prior)  # a model with a factor cannot be run forwards, so its prior has these

        def run(key: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
            for_chains, key = jax.random.split(jax.random.fold_in(key, number))
            given = {} if chains is None else jax.device_put(chains).pick(for_chains)
            with handlers.trace() as trace, handlers.seed(rng_seed=key), handlers.substitute(data=given):
                entries = _Unobserved(prior.model)(Observations(cells, np.zeros(len(cells))))
            sites = {name: site["value"] for name, site in trace.items() if site["type"] != "plate"}
            return jax.numpy.asarray(entries), sites

        return jax.device_get(jax.jit(jax.vmap(run))(self._keys))


def _repeats(values: np.ndarray) -> np.ndarray:
    """Return how often each value has occurred before."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
