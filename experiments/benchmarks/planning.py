"""The planners on large graphs.

Run from the repository's root: ``python -m experiments.benchmarks.planning [JOB ...]``. Each job runs in a
process of its own, so its time includes the imports and all compilation.
"""

import resource
import subprocess
import sys
import time
import warnings
from functools import reduce

START = time.perf_counter()


def cold(name: str, graph: str, target: str, seed: int = 0, **options: object) -> None:
    import networkx as nx

    import bayes_damdp as bd
    from experiments.benchmarks import graphs

    builders = {
        "width 9": lambda: graphs.lattice(9, 4),
        "chain": lambda: nx.path_graph(1000, nx.DiGraph),
        "forest": lambda: graphs.out_forest(10_000),
        "lattice": lambda: graphs.lattice(30, 20),
        "in-tree": lambda: graphs.in_tree(255),
        "dag": lambda: graphs.random_dag(500),
    }
    solution = bd.plan(graphs.random_problem(builders[graph](), seed), **options)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    quality = (
        f"{solution.value:.2f} ± {solution.standard_error:.2f}, gap {solution.gap / solution.upper_bound:.2%}"
    )
    print(f"{name}: {time.perf_counter() - START:.1f} s, {memory:.2f} GB, value {quality} (target {target})")


def backup() -> None:
    """One backup of width 6, as the difference that ten more layers make, against quantecon's flat one."""
    import jax
    import numpy as np
    from quantecon.markov import DiscreteDP

    from bayes_damdp.planning.finite.exact import planner
    from experiments.benchmarks.baseline import seconds
    from experiments.benchmarks.graphs import lattice, random_problem

    def whole(depth: int) -> float:
        model = random_problem(lattice(6, depth))
        program, vector = jax.jit(planner(model.structure)[0].__call__), jax.device_put(model.vector)
        return seconds(lambda: jax.block_until_ready(program(model=vector)), repeats=21)

    ours, model = (whole(14) - whole(4)) / 10, random_problem(lattice(6, 2))
    states, actions = np.indices([3] * 6).reshape(6, -1, 1), np.indices([3] * 6).reshape(6, 1, -1)
    rows = [model.transitions["P(3|3x3)"][states[0], actions[0]]]
    rows += [
        model.transitions["P(3|3x3,3x3)"][states[i - 1], actions[i - 1], states[i], actions[i]]
        for i in range(1, 6)
    ]
    joint = reduce(lambda a, b: (a[..., None] * b[..., None, :]).reshape(729, 729, -1), rows)
    warnings.filterwarnings("ignore", module="quantecon")
    flat, value = (
        DiscreteDP(model.rewards["R(3x3)"][states, actions].sum(0), joint, 1.0),
        np.linspace(0, 1, 729),
    )
    peer = seconds(lambda: flat.bellman_operator(value, sigma=np.empty(729, int)), repeats=7)
    print(f"width-6 backup: {ours * 1e3:.2f} ms, peer {peer * 1e3:.0f} ms: {peer / ours:.0f}x (target 10)")


def learning() -> None:
    """The fast setting beside the default plan, and PSGRL with it."""
    import jax

    import bayes_damdp as bd
    from bayes_damdp.planning.solve import best_policy
    from experiments.benchmarks.baseline import seconds
    from experiments.benchmarks.graphs import lattice, random_problem

    model = random_problem(lattice(30, 20))
    fast = jax.jit(lambda vector: best_policy(model.structure, vector))
    taken = seconds(lambda: jax.block_until_ready(fast(model.vector)), repeats=21)
    result = bd.run(model, {"psgrl": bd.PSGRL(), "random": bd.Random()}, episodes=100, seeds=4)
    share = bd.evaluate(model, fast(model.vector)) / float(result["optimal_value"][0])
    print(f"fast setting: {taken * 1e3:.1f} ms (target 20), {share:.2%} of the default plan (target 99%)")
    late = result["regret"][..., -10:].mean(["seed", "episode"])
    closed = 1 - float(late.sel(agent="psgrl") / result["regret"].sel(agent="random").mean())
    rate = 100 / float(result["seconds"].sel(agent="psgrl").mean())
    print(f"PSGRL: closes {closed:.1%} in episodes 91-100 (target 95%), {rate:.0f} a second (target 20)")


def scaling() -> None:
    """Ten times the nodes, for the exact planner and for the bounded one at one setting."""
    import bayes_damdp as bd
    from experiments.benchmarks.graphs import lattice, out_forest, random_problem

    def taken(graph: object, **options: object) -> float:
        start = time.perf_counter()
        bd.plan(random_problem(graph), **options)
        return time.perf_counter() - start

    taken(lattice(12, 3), max_cells=7000)
    for name, small, large in (
        ("out-forest, 5,000 to 50,000 nodes", taken(out_forest(5000)), taken(out_forest(50_000))),
        ("lattice, 300 to 3,000 nodes", *(taken(lattice(30, depth), max_cells=7000) for depth in (10, 100))),
    ):
        print(f"{name}: {small:.1f} s to {large:.1f} s, {large / small:.1f} times (target 12)")


JOBS = {
    "backup": backup,
    "wide": lambda: cold("exact, width 9, depth 4", "width 9", "10 s, 4 GB", method="exact"),
    "chain": lambda: cold("exact, 1,000-layer chain", "chain", "5 s"),
    "forest": lambda: cold("exact, 10,000-node out-forest", "forest", "5 s"),
    **{
        f"lattice{seed}": lambda seed=seed: cold(
            f"bounded, 30 x 20, seed {seed}", "lattice", "30 s, mean gap 1.5%", seed
        )
        for seed in range(10, 16)
    },
    "in-tree": lambda: cold("bounded, 255-node in-tree", "in-tree", "30 s, 2 GB"),
    "dag": lambda: cold("bounded, 500-node DAG", "dag", "30 s, 2 GB"),
    "learning": learning,
    "scaling": scaling,
}

if __name__ == "__main__":
    if len(sys.argv) == 2:
        JOBS[sys.argv[1]]()
    else:
        for job in sys.argv[1:] or JOBS:
            subprocess.run([sys.executable, "-m", __spec__.name, job], check=True)
