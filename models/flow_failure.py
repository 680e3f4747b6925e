"""Leaky flow in which every edge fails with the same unknown probability.

One parameter gives every table, so a few episodes teach the whole network::

    problem = bd.problems.leaky_flow(graph, supply=2, failure=0.3)
    agent = bd.PSGRL(flow_priors(problem.structure))
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

import bayes_damdp as bd
from bayes_damdp.problems.flow import arrivals


def one_failure(classes):
    """Return the tables of ``leaky_flow(..., contexts="edge")``, where a signal is the flow on an edge."""
    failure = numpyro.sample("failure", dist.Beta(1, 1))
    tables = {}
    for key, table in classes.items():
        if table.kind == "transition":
            *edges, states = table.shape
            tables[key] = arrivals([np.arange(amounts) for amounts in edges], [failure] * len(edges), states)
        else:
            # A node is paid what its children receive, so a likelihood here would count each failure twice.
            sent = np.array([np.sum(split) for split in table.axes[1].labels])
            tables[key] = (1 - failure) * sent * table.possible
    return tables


def flow_priors(structure, **options):
    """Return the model for every class but the roots' supplies. ``options`` go to `bd.priors.NumPyro`."""
    model = bd.priors.NumPyro(one_failure, **options)
    roots = [structure.transition_class[name] for name, parents in structure.parents.items() if not parents]
    return bd.Priors(model, model, dict.fromkeys(roots, bd.priors.Dirichlet()))
