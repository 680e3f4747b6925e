"""What a posterior has seen and learned, by class."""

import math

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.draws import checked, draw_models, draw_width
from bayes_damdp.diagnostics.paths import per_class, per_context
from bayes_damdp.model import Structure, arrays
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import generator
from bayes_damdp.priors import Statistics

BLOCK_CELLS = 5_000_000
"""The numbers drawn at a time."""


def by_class(structure: Structure, **columns: np.ndarray) -> pd.DataFrame:
    """Return a table with a row per class: its kind, then the given columns."""
    kinds = [table.kind for table in structure.classes.values()]
    return pd.DataFrame({"kind": kinds, **columns}, pd.Index(list(structure.classes), name="class"))


def class_means(structure: Structure, per_cell: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each class's weighted mean over its cells; NaN where none has weight."""
    totals = per_class(structure, weights)
    return per_class(structure, per_cell * weights) / np.where(totals > 0, totals, np.nan)


def possible_cells(structure: Structure) -> np.ndarray:
    """Return whether the structure allows each cell's context."""
    return np.concatenate([table.possible_cells.ravel() for table in structure.classes.values()])


def own_statistics(posterior: Posterior) -> Statistics:
    """Return the statistics on the structure's layout, without what was learned of other classes."""
    layout, cells = posterior.structure.layout, posterior.prior_layout.placement
    sizes = layout.size, layout.measured, layout.measured, layout.rewards
    return Statistics(*(part[cells[:size]] for part, size in zip(posterior.statistics, sizes, strict=True)))


def learned(posterior: Posterior, *, draws: int = 200, seed: int = 0) -> pd.DataFrame:
    """Return how much a posterior has seen of each class, and how far it has narrowed.

    The columns are the ``observations``; the share of the possible contexts that were ``seen``; and
    ``prior_sd`` and ``posterior_sd``, as root mean squares over the possible cells, estimated from draws.
    """
    rng = generator(seed)
    structure, count = checked(posterior).structure, own_statistics(posterior).count
    possible = possible_cells(structure)

    def average(per_cell: np.ndarray) -> np.ndarray:
        return class_means(structure, per_cell, possible)

    before, after = (drawn_variance(one, draws, rng) for one in (posterior.prior(), posterior))
    return by_class(
        structure,
        observations=per_class(structure, count).astype(int),
        seen=average(per_context(structure, count) > 0),
        prior_sd=np.sqrt(average(before)),
        posterior_sd=np.sqrt(average(after)),
    )


def drawn_variance(posterior: Posterior, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return each cell's variance over models that are drawn a few at a time."""
    draws, most = arrays.whole(draws, "draws", 2), max(BLOCK_CELLS // draw_width(posterior), 3)
    # Equal blocks need one compilation, and the mean of their variances is unbiased.
    blocks = math.ceil(draws / most)
    drawn = (draw_models(posterior, math.ceil(draws / blocks), rng).vectors for _ in range(blocks))
    return sum(map(variance, drawn), np.zeros(())) / blocks


def variance(vectors: np.ndarray) -> np.ndarray:
    """Return each cell's variance over the draws: exactly 0 where they all agree."""
    return (vectors - vectors[0]).var(0, ddof=1)
