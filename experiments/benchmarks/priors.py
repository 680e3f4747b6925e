"""Whether the priors are calibrated, what the structured ones gain, and what conjugacy saves.

Run from the repository's root: ``python -m experiments.benchmarks.priors PART``, where PART is
``coverage [PRIOR ...]``, ``hierarchy``, ``flow`` or ``speed``. With no PRIOR, ``coverage`` takes the
seven that need no hierarchy or MCMC.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import jax
import networkx as nx
import numpy as np
import xarray as xr
from numpyro import handlers
from numpyro.infer import MCMC, NUTS

import bayes_damdp as bd
from bayes_damdp import priors
from bayes_damdp.keys import generator
from bayes_damdp.model import Observations
from models.flow_failure import flow_priors
from models.monotone_rewards import monotone_rewards


def chain(length: int, reward_range: tuple[float, float] = (0, 1), **attributes: object) -> bd.Structure:
    graph = nx.path_graph(length, nx.DiGraph)
    graph.add_nodes_from(graph, states=3, actions=3, **attributes)
    return bd.Structure(graph, share="spaces", reward_range=reward_range)


def coverage(*names: str) -> None:
    """Draw truths from each prior, let PSGRL collect data, and count the truths inside 90% intervals."""
    rng, plain = np.random.default_rng(0), {"initial@0": priors.Dirichlet()}
    rows, means = rng.dirichlet(np.ones(3), (3, 3)), rng.random((3, 3))
    # The default for rewards from 0 to 1. The declared range is wider, or its tails would be refused.
    unit = priors.NormalInverseGamma(loc=0.5, scale=1 / 3)
    rewards = priors.Regression(lambda at: [1, at["state"], at["action"]], scale=0.3, noise=0.3)
    readings = priors.Regression(lambda at: [1, at["parent_state"], at["parent_action"]], scale=0.4, noise=1)
    # Cells that share parameters are covered together, so those priors need more truths.
    cases = {
        "Dirichlet": ("transition", priors.Dirichlet(), 100),
        "NormalInverseGamma": ("reward", unit, 200),
        "Normal": ("reward", priors.Normal(0.3, scale=0.3), 200),
        "Categorical": ("reward", priors.Categorical([0, 0.5, 1]), 200),
        "Centred-transitions": ("transition", priors.Centred(rows), 100),
        "Centred-rewards": ("reward", priors.Centred(means), 200),
        "Regression-rewards": ("reward", rewards, 400),
        "Regression-transitions": ("transition", readings, 300),
        "Hierarchical-rewards": ("reward", priors.Hierarchical(unit), 100),
        "Hierarchical-transitions": ("transition", priors.Hierarchical(), 40),
        "NumPyro": ("reward", priors.NumPyro(monotone_rewards, draws=250, warmup=150, growth=10), 60),
    }
    for name in names or list(cases)[:7]:
        kind, prior, seeds = cases[name]
        structure, chosen = chain(5, (-50, 50), bins=[-0.5, 0.5]), bd.Priors(**{kind: prior}, by_class=plain)
        result = bd.run(
            bd.problems.from_prior(structure, chosen), {"a": bd.PSGRL(chosen)}, episodes=50, seeds=seeds
        )
        inside, counted = np.transpose([_covered(result, seed, chosen, kind, rng) for seed in range(seeds)])
        share = inside.sum() / counted.sum()
        error = np.sqrt(((inside - share * counted) ** 2).sum()) / counted.sum()
        print(
            f"{name}: {share:.1%} ± {error:.1%} of {counted.sum():,} visited cells (target 87-93%)",
            flush=True,
        )


def _covered(
    result: xr.DataTree, seed: int, chosen: bd.Priors, kind: str, rng: np.random.Generator
) -> list[int]:
    posterior = bd.posterior_of(result, "a", seed, priors=chosen)
    layout, cells = posterior.layout, []
    for key, table in layout.classes.items():
        if table.kind == kind and key not in chosen.by_class:
            visited = posterior.statistics.count[layout.span(key)].reshape(-1, table.outcomes).any(1)
            cells += layout.cells([key])[np.repeat(visited, table.outcomes)].tolist()
    # Probabilities round to 0 or 1 in float32, so such ties are broken at random.
    truth, draws = (
        np.round(np.float64(vectors[..., cells]), 6)
        for vectors in (bd.runs.truth_of(result, seed).vector, posterior.draw_vectors(1000, seed))
    )
    rank = (draws < truth).mean(0) + rng.random(len(cells)) * (draws == truth).mean(0)
    return [((rank > 0.05) & (rank < 0.95)).sum(), len(cells)]


def hierarchy() -> None:
    """Regret on a chain of 20 nodes whose transitions and rewards are identical, similar or unrelated."""
    shared = chain(20)
    separate = shared.unshare([key for key, table in shared.classes.items() if len(table.members) > 1])

    def truth(own: float, key: jax.Array) -> bd.DAMDP:
        rng = generator(key)

        def tables() -> dict[str, np.ndarray]:
            return {"transition": rng.dirichlet(np.ones(3), (3, 3)), "reward": rng.random((3, 3))}

        common, mixed = tables(), {"transition": {}, "reward": {}}
        for name, table in separate.classes.items():
            if name != "initial@0":
                mixed[table.kind][name] = (1 - own) * common[table.kind] + own * tables()[table.kind]
        return bd.DAMDP(
            separate, mixed["transition"], mixed["reward"], {0: np.full(3, 1 / 3)}, reward_noise=0.2
        )

    agents = {
        "hierarchical": bd.PSGRL(bd.Priors(priors.Hierarchical(), priors.Hierarchical()), shared),
        "full sharing": bd.PSGRL(structure=shared),
        "no sharing": bd.PSGRL(structure=separate),
    }
    for name, own in {"identical": 0, "similar": 0.25, "very different": 1}.items():
        mean = _regrets(name, bd.run(partial(truth, own), agents, episodes=1000, seeds=20))
        print(f"    ratio to the better: {mean[0] / mean[1:].min():.2f} (target 1.1)", flush=True)


def flow() -> None:
    """Regret where wide edges lead to narrow ones, and where the best route depends on the failure rate."""
    networks = {
        "bottlenecks": ("sa3 sb2 ac1 at1 bc2 bd1 cd2 ct1 dt2", 3, 0.2),
        # A second unit sent to m is a spare for the first, which pays only if edges fail often.
        "spare": ("sa1 sm1 sx1 am1 xy1 mn1 no1 ot1", 2, 0.1),
    }
    for name, (edges, supply, failure) in networks.items():
        graph = nx.DiGraph((u, v, {"capacity": int(capacity)}) for u, v, capacity in edges.split())
        problem = bd.problems.leaky_flow(graph, supply=supply, failure=failure)
        agents = {
            "one parameter": bd.PSGRL(flow_priors(problem.structure, draws=250, warmup=150)),
            "Dirichlet": bd.PSGRL(bd.Priors(priors.Dirichlet(1.0), priors.Categorical(range(supply + 1)))),
            "default priors": bd.PSGRL(),
        }
        mean = _regrets(name, bd.run(problem, agents, episodes=500, seeds=10))
        print(f"    ratio to the better Dirichlet: {mean[0] / mean[1:].min():.3f} (target 0.333)", flush=True)


def _regrets(title: str, result: xr.DataTree) -> np.ndarray:
    total = result["regret"].sum("episode")
    mean, error = total.mean("seed").values, total.std("seed", ddof=1).values / np.sqrt(total.sizes["seed"])
    print(
        f"{title}: "
        + ", ".join(
            f"{a} {m:.1f} ± {e:.1f}" for a, m, e in zip(total["agent"].values, mean, error, strict=True)
        )
    )
    return mean


def speed() -> None:
    """A fit of diamond16's log with 1,000 draws, beside one chain of NUTS on the priors' own models."""
    problem = bd.problems.named("diamond16")
    chosen = bd.Priors(priors.Dirichlet(1.0), priors.Categorical([0, 1, 2]))
    result = bd.run(problem, {"a": bd.Random()}, episodes=300, seeds=1, keep_episodes=True)
    log = bd.runs.log_of(result, "a", 0)
    ours = [_cpu(lambda: bd.fit(problem.structure, log, chosen).to_arviz(1000)) for _ in range(2)]

    posterior = bd.fit(problem.structure, log, chosen)
    seen = jax.tree.map(np.ravel, problem.structure.observe(posterior.episodes))
    observations = [
        Observations((seen.cell[own, None] == cells).argmax(1), seen.value[own])
        for cells in posterior.prior_layout.cells
        for own in [np.isin(seen.cell, cells)]
    ]

    def model() -> None:
        for number, prior in enumerate(posterior.whole.priors):
            handlers.scope(prior.model, str(number))(observations[number])

    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=1000, progress_bar=False)

    def nuts() -> None:
        mcmc.run(jax.random.key(0))
        jax.block_until_ready(mcmc.get_samples())

    for name, fitted in zip(("first", "second"), ours, strict=True):
        peer = _cpu(nuts)
        print(
            f"{name} call: {fitted:.3f} CPU s, NUTS {peer:.1f}: {peer / fitted:.0f}x (target 100)", flush=True
        )


def _cpu(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, hierarchy, flow, speed)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
