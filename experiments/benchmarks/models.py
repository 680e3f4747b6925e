"""`Model` beside the same models written by hand in NumPyro: ``python -m experiments.benchmarks.models``.

Arguments choose among the models. Times are CPU seconds, first with compilation and then on another log.
"""

import sys
from functools import partial
from time import process_time

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs

import bayes_damdp as bd

NODES, STATES, EPISODES = 4, 6, 500


def line(at):
    weights = numpyro.sample("weights", dist.Normal().expand([3]))
    return weights[0] + weights[1] * (at["state"] - 2.5) / 3 + weights[2] * (at["action"] - 0.5)


def student(at):
    return dist.StudentT(4, line(at), numpyro.sample("noise", dist.LogNormal()))


def gamma(at):
    shape = numpyro.sample("shape", dist.LogNormal(1, 0.5))
    return dist.Gamma(shape, shape * jnp.exp(-line(at)))


def zero_inflated(at):
    return dist.ZeroInflatedPoisson(numpyro.sample("idle", dist.Beta(2, 4)), jnp.exp(1 + line(at) / 2))


def ordered_logistic(at):
    cuts = jnp.cumsum(numpyro.sample("gaps", dist.LogNormal(0, 0.3).expand([4]))) - 2.5
    return dist.OrderedLogistic(numpyro.sample("slope", dist.Normal()) * (at["state"] - 2.5), cuts)


def latent_class(at):
    worn = numpyro.sample(f"worn {at['node']}", dist.Bernoulli(0.5))
    return dist.StudentT(4, numpyro.sample("level", dist.Normal(0, 0.02)) - 0.1 * worn, 1)


def gaussian_process(at):
    length, places = numpyro.sample("length", dist.LogNormal(0, 0.2)), jnp.arange(STATES)
    kernel = jnp.exp(-(((places[:, None] - places) / length) ** 2) / 2) + 1e-3 * jnp.eye(STATES)
    curve = numpyro.sample("curve", dist.MultivariateNormal(0, kernel))
    return dist.Normal(curve[at["state"]], numpyro.sample("noise", dist.LogNormal()))


MODELS = student, gamma, zero_inflated, ordered_logistic, latent_class, gaussian_process


def by_hand(function):
    """Return the plain NumPyro model of a log's columns."""

    def model(state, action, node, reward=None):
        numpyro.sample("reward", function({"state": state, "action": action}), obs=reward)

    def classes(state, action, node, reward=None):
        worn = jnp.stack([numpyro.sample(f"worn {one}", dist.Bernoulli(0.5)) for one in range(NODES)])
        level = numpyro.sample("level", dist.Normal(0, 0.02))
        numpyro.sample("reward", dist.StudentT(4, level - 0.1 * worn[node], 1), obs=reward)

    return classes if function is latent_class else model


def run_by_hand(function, key, columns, chains=4):
    kernel = NUTS(by_hand(function))
    kernel = DiscreteHMCGibbs(kernel) if function is latent_class else kernel
    mcmc = MCMC(
        kernel,
        num_warmup=500,
        num_samples=1000,
        num_chains=chains,
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.run(key, **columns)
    return mcmc.get_samples()


@partial(jax.jit, static_argnums=0)
def run_jitted(function, key, columns):
    """The same under one ``jit``, which spares NumPyro a compilation for each chain and each log."""
    return jax.lax.map(lambda own: run_by_hand(function, own, columns, 1), jax.random.split(key, 4))


def logged(function, seed):
    rng, node = np.random.default_rng(seed), np.arange(EPISODES * NODES) % NODES
    columns = {
        "state": rng.integers(STATES, size=len(node)),
        "action": rng.integers(2, size=len(node)),
        "node": node,
    }
    paid = handlers.trace(handlers.seed(by_hand(function), seed)).get_trace(**columns)["reward"]["fn"]
    return columns | {"reward": np.asarray(paid.expand(node.shape).sample(jax.random.key(seed)))}


def compare(function):
    graph = nx.path_graph(NODES, nx.DiGraph)
    graph.add_nodes_from(graph, states=STATES, actions=2)
    structure = bd.Structure(
        graph, share="none" if function is latent_class else "spaces", reward_range=(-5, 10)
    )
    priors, row = bd.Priors(bd.priors.Dirichlet(), bd.priors.Model(function)), {}

    def timed(name, job, *arguments):
        began, found = process_time(), jax.block_until_ready(job(*arguments))
        row[name] = process_time() - began
        return found

    def fit(columns):
        log = pd.DataFrame(columns | {"episode": np.arange(EPISODES * NODES) // NODES})
        (posterior := bd.fit(structure, log, priors)).mean()
        return next(iter(posterior.whole.chains.values())).draws

    for seed, turn in enumerate(["cold", "warm"]):
        ours = timed(f"fit, {turn}", fit, columns := logged(function, seed))
        timed(f"jitted, {turn}", run_jitted, function, jax.random.key(seed), columns)
    theirs = timed("plain", run_by_hand, function, jax.random.key(0), columns)
    gaps = [
        np.abs(ours[name].mean((0, 1)) - one.mean(0)) / (one.std(0) + 1e-9) for name, one in theirs.items()
    ]
    return row | {"largest gap of means, in sd": max(map(np.max, gaps))}


if __name__ == "__main__":
    chosen = [one for one in MODELS if one.__name__ in sys.argv[1:]] or MODELS
    jax.block_until_ready(jnp.ones(1) + 1)
    print(pd.DataFrame({one.__name__: compare(one) for one in chosen}).T.to_string(float_format="%.2f"))
