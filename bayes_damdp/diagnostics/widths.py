"""The paper's confidence sets beside the posterior's credible intervals."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from bayes_damdp.agents.confidence import class_sizes, reward_width, transition_width
from bayes_damdp.diagnostics.classes import class_names, own_statistics
from bayes_damdp.diagnostics.draws import checked, draw_models, fraction, true_vector
from bayes_damdp.diagnostics.regret import time_unit
from bayes_damdp.keys import generator
from bayes_damdp.model import Tables
from bayes_damdp.planning import Problem
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Priors, Statistics
from bayes_damdp.runs import posterior_of, truth_of

REGIONS = ("confidence set", "credible interval")


def intervals(
    posterior: Posterior,
    truth: Problem | Tables | None = None,
    *,
    probability: float = 0.9,
    draws: int = 200,
    seed: int = 0,
) -> xr.Dataset:
    """Return the widths of the confidence sets of Appendix D.1 and of equal-tailed credible intervals.

    Both are taken over the rows that were observed. The sets share ``delta = 1 - probability`` and
    promise to hold everywhere at once, for any truth whose rewards stay within ``reward_range`` or have
    Normal noise. A reward's set is cut off where it holds the whole range. The intervals promise
    ``probability`` entry by entry, on average over truths drawn from the prior.

    Parameters
    ----------
    posterior
        What is known.
    truth
        The true problem, if known, to check both against.
    probability
        What each kind of region promises.
    draws, seed
        The draws that the intervals are estimated from.

    Returns
    -------
    xarray.Dataset
        By region (set or interval) and class: the mean ``radius``, which for a transition is an L1 distance
        (the intervals' half-widths are summed over the row); how many regions were ``checked`` against
        ``truth``; and how many ``covered`` it. A true probability of exactly 0 or 1 lies in no equal-tailed
        interval, so such an entry is not checked against one.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> posterior = bd.fit(structure, pd.DataFrame({"state": 0, "action": [0, 1] * 9, "reward": [0, 1] * 9}))
    >>> bd.diagnostics.intervals(posterior)["radius"].mean("class").idxmax().item()
    'confidence set'
    """
    structure, tail = checked(posterior).structure, (1 - fraction(probability, "probability")) / 2
    statistics = own_statistics(posterior)
    layout, sizes = (
        structure.layout,
        dict(zip(structure.layout.classes, class_sizes(structure).values(), strict=True)),
    )
    vectors = draw_models(posterior, draws, generator(seed)).vectors
    low, high = np.quantile(vectors, [tail, 1 - tail], axis=0, method="weibull")
    true = np.full(layout.size, np.nan) if truth is None else true_vector(structure, truth)
    episode = 1 + max(statistics.count[layout.span(key)].sum() // size.members for key, size in sizes.items())
    delta = 2 * tail / len(sizes)
    values = np.zeros((3, len(REGIONS), len(sizes)))
    for at, (key, table) in enumerate(layout.classes.items()):
        cells = np.arange(layout.offsets[key], layout.span(key).stop).reshape(-1, table.outcomes)
        cells = cells[statistics.count[cells].any(1)]
        visits, exact = statistics.count[cells].sum(1), true[cells]
        if table.reward_range:
            seen, ends = Statistics(*(part[cells[:, 0]] for part in statistics)), np.array(table.reward_range)
            radius = reward_width(seen, table.reward_range, episode, sizes[key], delta) * np.ptp(ends)
            average, tested = statistics.mean[cells], ~np.isnan(exact)
            radius = np.minimum(radius, np.abs(average - ends).max(1))
        else:
            radius = transition_width(visits, episode, sizes[key], delta)
            average, tested = statistics.count[cells] / visits[:, None], (exact > 0) & (exact < 1)
        distance, rounding = np.abs(average - exact).sum(1), 1e-6 * np.abs(exact)
        inside = tested & (low[cells] <= exact + rounding) & (exact - rounding <= high[cells])
        rows = len(cells) or np.nan
        values[:, 0, at] = (
            radius.sum() / rows,
            (~np.isnan(distance)).sum(),
            (distance <= radius + rounding.sum(1)).sum(),
        )
        values[:, 1, at] = (high[cells] - low[cells]).sum() / 2 / rows, tested.sum(), inside.sum()
    kinds = [table.kind for table in layout.classes.values()]
    return xr.Dataset(
        {
            name: (("region", "class"), part)
            for name, part in zip(("radius", "checked", "covered"), values, strict=True)
        },
        {"region": list(REGIONS), "class": class_names(layout), "kind": ("class", kinds)},
        {"probability": probability},
    )


def coverage(
    result: xr.DataTree,
    agent: str,
    *,
    episodes: Iterable[int] | None = None,
    seeds: Iterable[int] | None = None,
    priors: Priors | None = None,
    probability: float = 0.9,
    draws: int = 200,
) -> xr.Dataset:
    """Return an agent's `intervals` along a run, against each seed's truth.

    Parameters
    ----------
    result, agent
        Whose intervals.
    episodes, seeds
        Which recorded episodes or steps, and which seeds. By default, all.
    priors
        As for `posterior_of`.
    probability, draws
        As for `intervals`.

    Returns
    -------
    xarray.Dataset
        By recorded episode or step, region and class: ``radius`` as a mean over the seeds, ``checked`` and
        ``covered`` as totals, and their ratio, ``coverage``.

    Examples
    --------
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.PSGRL()}, episodes=5, seeds=2)
    >>> covered = bd.diagnostics.coverage(result, "a", episodes=[5], draws=20)
    >>> covered["coverage"].sel(region="confidence set").min().item()
    1.0
    """
    time = f"recorded_{time_unit(result)}"
    recorded = result["concentration"].indexes[time][1:].tolist() if episodes is None else list(episodes)
    trials = []
    for seed in result.indexes["seed"].tolist() if seeds is None else seeds:
        truth = truth_of(result, seed)
        along = [
            intervals(
                posterior_of(result, agent, seed, at, priors),
                truth,
                probability=probability,
                draws=draws,
                seed=seed,
            )
            for at in recorded
        ]
        trials.append(xr.concat(along, xr.DataArray(recorded, dims=time)))
    joined = xr.concat(trials, "seed", join="outer", coords="minimal", compat="no_conflicts")
    totals = joined.sum("seed", keep_attrs=True).assign(radius=joined["radius"].mean("seed"))
    return totals.assign(coverage=totals["covered"] / totals["checked"].where(totals["checked"] > 0))
