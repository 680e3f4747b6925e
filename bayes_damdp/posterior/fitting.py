"""The ways to get a `Posterior`: from a log, from an earlier one, or from a file."""

import os
from collections.abc import Iterable

from bayes_damdp.data import Columns, LogSource
from bayes_damdp.model import Network
from bayes_damdp.posterior import storage
from bayes_damdp.posterior.posterior import Posterior, from_dataset
from bayes_damdp.priors import Priors


def starting_from(structure: Network, priors: Priors | Posterior | None) -> Posterior:
    """Return the posterior that learning on ``structure`` starts from."""
    return priors.on(structure) if isinstance(priors, Posterior) else Posterior(structure, priors)


def fit(
    structure: Network,
    log: LogSource,
    priors: Priors | Posterior | None = None,
    *,
    columns: Columns | None = None,
    missing: Iterable[float | str] | None = None,
) -> Posterior:
    """Return the posterior given logged episodes.

    Parameters
    ----------
    structure
        The graph and its classes.
    log
        A DataFrame or a file with one row per episode and node, in any order, and columns
        ``episode``, ``node``, ``state``, ``action`` and ``reward``. For a `FactoredStructure`, one row
        per step, with a column for each variable and reward term, and optionally ``step`` or ``time``
        and ``unit``. Rewards that are `Known` need no column, nor do a single node's name and episodes.
    priors
        Priors, or an earlier posterior to continue from. None means the default priors.
    columns
        The log's own headings where they differ, as in ``{"episode": "Date", "node": "Shop"}``.
    missing
        The log's own codes for a missing value, as in ``[-99]``.

    Returns
    -------
    Posterior
        It keeps the episodes, so that `Posterior.update` can recognise them in a later log.

    Examples
    --------
    >>> graph = nx.DiGraph()
    >>> graph.add_node("advert", states=1, actions=["red", "blue"])
    >>> structure = bd.Structure(graph, share="none", reward_range=(0, 1))
    >>> log = pd.DataFrame({"state": 0, "action": ["red", "blue", "blue"], "reward": [0, 1, 1]})
    >>> posterior = bd.fit(structure, log, bd.Priors(reward=bd.priors.Categorical([0, 1])))
    >>> posterior.mean().rewards["advert"].round(2).tolist()
    [[0.33, 0.75]]
    """
    return starting_from(structure, priors).update(log, columns=columns, missing=missing)


def load_posterior(path: str | os.PathLike[str], priors: Priors | None = None) -> Posterior:
    """Read a posterior that `Posterior.save` wrote.

    Parameters
    ----------
    path
        The netCDF file.
    priors
        Priors to use in place of the stored ones. Those that are code, as a `Model` is, must be given again.

    Returns
    -------
    Posterior
        It is as it was saved.

    Examples
    --------
    >>> posterior = bd.Posterior(bd.problems.river_swim(states=2, horizon=2).structure)
    >>> posterior.save("posterior.nc")
    >>> bd.load_posterior("posterior.nc").structure == posterior.structure
    True
    """
    from bayes_damdp.files import netcdf

    dataset = storage.load(path)
    with netcdf.decoding(path):
        return from_dataset(dataset, priors)
