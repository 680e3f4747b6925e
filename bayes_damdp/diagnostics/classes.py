"""What a posterior has seen and learned, by class."""

import math

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.draws import checked, draw_models, draw_width
from bayes_damdp.keys import generator
from bayes_damdp.model import Layout, arrays
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Statistics

BLOCK_CELLS = 5_000_000
"""The numbers drawn at a time."""


def learned(posterior: Posterior, *, draws: int = 200, seed: int = 0) -> pd.DataFrame:
    """Return how much a posterior has seen of each class, and how far it has narrowed.

    Parameters
    ----------
    posterior
        What is known.
    draws, seed
        The draws that the standard deviations are estimated from.

    Returns
    -------
    pandas.DataFrame
        By class: the ``observations``; the share of the possible rows that were ``seen``; and ``prior_sd``
        and ``posterior_sd``, as root mean squares over the possible entries.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> posterior = bd.fit(structure, pd.DataFrame({"state": 0, "action": [0, 1, 1], "reward": [0, 1, 1]}))
    >>> bd.diagnostics.learned(posterior)["seen"].tolist()
    [0.5, 1.0]
    """
    layout, count, rng = checked(posterior).structure.layout, own_statistics(posterior).count, generator(seed)
    possible = np.concatenate([table.possible_cells.ravel() for table in layout.classes.values()])
    before, after = (_drawn_variance(one, draws, rng) for one in (posterior.prior(), posterior))
    return by_class(
        layout,
        observations=per_class(layout, count).astype(int),
        seen=class_means(layout, per_row(layout, count) > 0, possible),
        prior_sd=np.sqrt(class_means(layout, before, possible)),
        posterior_sd=np.sqrt(class_means(layout, after, possible)),
    )


def class_names(layout: Layout) -> list[str]:
    return [table.name for table in layout.classes.values()]


def by_class(layout: Layout, **columns: np.ndarray) -> pd.DataFrame:
    """Return a table with a row per class: its kind, then the given columns."""
    kinds = [table.kind for table in layout.classes.values()]
    return pd.DataFrame({"kind": kinds, **columns}, pd.Index(class_names(layout), name="class"))


def per_class(layout: Layout, entries: np.ndarray) -> np.ndarray:
    """Return each class's total over the entries along the last axis."""
    return np.add.reduceat(entries, layout.edges[:-1], axis=-1, dtype=float)


def per_row(layout: Layout, entries: np.ndarray) -> np.ndarray:
    """Return, for each entry, the total over its row."""
    tables = layout.classes.values()
    widths = np.repeat([one.outcomes for one in tables], [one.size // one.outcomes for one in tables])
    return np.repeat(np.add.reduceat(entries, widths.cumsum() - widths), widths)


def class_means(layout: Layout, entries: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each class's weighted mean over its entries; NaN where none has weight."""
    totals = per_class(layout, weights)
    return per_class(layout, entries * weights) / np.where(totals > 0, totals, np.nan)


def own_statistics(posterior: Posterior) -> Statistics:
    """Return the statistics on the structure's layout, without what was learned of other classes."""
    layout, cells = posterior.structure.layout, posterior.prior_layout.placement
    sizes = layout.size, layout.measured, layout.measured, layout.rewards
    return Statistics(*(part[cells[:size]] for part, size in zip(posterior.statistics, sizes, strict=True)))


def variance(vectors: np.ndarray) -> np.ndarray:
    """Return each entry's variance over the draws: exactly 0 where they all agree."""
    return (vectors - vectors[0]).var(0, ddof=1)


def _drawn_variance(posterior: Posterior, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return each entry's variance over models that are drawn a few at a time."""
    draws, most = arrays.whole(draws, "draws", 2), max(BLOCK_CELLS // draw_width(posterior), 3)
    # Equal blocks need one compilation, and the mean of their variances is unbiased.
    blocks = math.ceil(draws / most)
    drawn = (draw_models(posterior, math.ceil(draws / blocks), rng).vectors for _ in range(blocks))
    return sum(map(variance, drawn), np.zeros(())) / blocks
