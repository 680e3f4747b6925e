"""Chains of completed logs, run until they agree."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_damdp.keys import as_key, generator
from bayes_damdp.model import Episode, Layout, Steps
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.gaps.factors import FactorGraph, Values
from bayes_damdp.posterior.gaps.likelihood import DrawnFactors
from bayes_damdp.posterior.gaps.sweeps import Sweeps
from bayes_damdp.priors.chains import CHAINS, EFFORTS

FEWEST, MOST = 8, 40
"""There is a completed log for each percent of observations that need one (White, Royston and Wood, 2011)."""
LARGEST_R_HAT = 1.2
"""An entry's mean is then within about a fifth of its sd, which so few completed logs hardly better."""
MOST_SWEEPS = 1280
"""The longest that a chain is run. With MCMC or real numbers, whose sweeps are slow, see `EFFORTS`."""
NEGLIGIBLE = 0.005
"""The least sd that chains are compared by, as a probability or as a share of the reward's range."""
MOST_CANDIDATES = 20_000_000
"""With more missing values times their candidates than this, none is inferred."""

type Counting = Callable[[Episode | Steps], Belief]


class Completion(NamedTuple):
    """The ``belief`` given one draw of the missing values, and a function for the completed record."""

    belief: Belief
    record: Callable[[], Episode | Steps]


class Completions(NamedTuple):
    """Equally likely completions of a record, and the ``fault`` for which they cannot be trusted, if any."""

    drawn: tuple[Completion, ...] = ()
    fault: str | None = None


class Stretch(NamedTuple):
    """Some sweeps of a chain: the completions that are ``kept``, and three ``averages`` for each entry.

    Those are of the beliefs' own means, which are far less noisy than draws; of draws; and of their squares.
    """

    kept: list[Completion]
    averages: np.ndarray

    def then(self, other: "Stretch") -> "Stretch":
        """Return this stretch and an equally long one after it as one, with as many completions as each."""
        return Stretch([*self.kept, *other.kept][1::2], (self.averages + other.averages) / 2)


class Chain:
    """One Gibbs sampler. It starts from the ``belief`` that drops what is missing."""

    def __init__(self, sweeps: Sweeps, belief: Belief, counting: Counting, rng: np.random.Generator) -> None:
        self._sweeps, self._counting, self._rng = sweeps, counting, rng
        self._values = sweeps.start(DrawnFactors(sweeps.graph, belief, rng), rng)
        self._belief = self._fitted()

    def _fitted(self) -> Belief:
        counted = self._counting(self._sweeps.graph.completed(self._values))
        return counted.inferred(as_key(self._rng.integers(2**31)))

    def run(self, kept: int, thinning: int) -> Stretch:
        """Go on for ``kept * thinning`` sweeps."""
        graph, completions = self._sweeps.graph, []
        sums = np.zeros((3, graph.structure.layout.size))
        for sweep in range(1, kept * thinning + 1):
            drawn = DrawnFactors(graph, self._belief, self._rng)
            sums += self._belief.mean(), drawn.vector, drawn.vector**2
            self._sweeps.sweep(self._values, drawn, self._rng)
            self._belief = self._fitted()
            if sweep % thinning == 0:
                filled = Values(*(part[graph.missing] for part in self._values))
                completions.append(Completion(self._belief, partial(_completed, graph, filled)))
        return Stretch(completions, sums / (kept * thinning))


def complete(graph: FactorGraph, counting: Counting) -> Completions:
    """Return the beliefs that ``counting`` and then inference give for draws of a graph's missing values.

    Chains that disagree go on for as long again, up to `MOST_SWEEPS`.
    """
    if not graph.lacks_states or (sweeps := Sweeps(graph)).size > MOST_CANDIDATES:
        return Completions()
    kept = round(np.clip(100 * graph.share, FEWEST, MOST) / (2 * CHAINS))
    dropping = counting(graph.record).inferred(as_key(0))
    chains = [Chain(sweeps, dropping, counting, rng) for rng in generator(0).spawn(CHAINS)]
    for chain in chains:
        chain.run(kept, 2)
    early, late = ([chain.run(kept, 2) for chain in chains] for _ in range(2))
    effort, layout = 1, graph.structure.layout
    most = max(EFFORTS) if dropping.chains or graph.structure.points else MOST_SWEEPS // (4 * kept)
    while (fault := _fault([*early, *late], layout)) and (effort := 2 * effort) <= most:
        early, late = list(map(Stretch.then, early, late)), [chain.run(kept, 2 * effort) for chain in chains]
    return Completions(tuple(one for half in (*early, *late) for one in half.kept), fault)


def _fault(halves: list[Stretch], layout: Layout) -> str | None:
    """Return the entry on which the halves of the chains disagree most, if its split R-hat is too large."""
    tables = layout.classes.values()
    widths = np.repeat([np.ptp(one.reward_range or (0, 1)) for one in tables], [one.size for one in tables])
    mean, first, second = np.stack([half.averages for half in halves], 1)
    within = np.maximum(second - 2 * first * mean + mean**2, 0).mean(0) + (NEGLIGIBLE * widths) ** 2
    r_hat = np.sqrt(1 + mean.var(0, ddof=1) / within)
    if r_hat[worst := int(np.nan_to_num(r_hat).argmax())] <= LARGEST_R_HAT:
        return None
    table, entry = layout.locate(worst)
    where = f"class {table.name!r} at {table.describe(entry)}"
    return f"{where} has R-hat {r_hat[worst]:.3g}, above {LARGEST_R_HAT}"


def _completed(graph: FactorGraph, filled: Values) -> Episode | Steps:
    values = Values(*map(np.copy, graph.seen))
    values.positions[graph.missing], values.numbers[graph.missing] = filled
    return graph.completed(values)
