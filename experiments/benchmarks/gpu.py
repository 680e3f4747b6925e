"""Learning and exact planning on a GPU, each checked against the CPU.

Run from the repository's root: ``python -m experiments.benchmarks.gpu PART``, where PART is ``learning`` or
``backup``.
"""

import sys
import time

import jax
import numpy as np
from scipy.stats import ttest_ind

import bayes_damdp as bd
from bayes_damdp.planning.finite.exact import planner
from experiments.benchmarks.baseline import seconds
from experiments.benchmarks.graphs import lattice, random_problem


def learning(episodes: int = 2000, seeds: int = 4096) -> None:
    problem, plain = bd.problems.named("diamond16"), (bd.priors.Dirichlet(), bd.priors.NormalInverseGamma())
    for name, priors in {"conjugate": bd.Priors(*plain), "default": bd.Priors()}.items():
        agents, taken = {"psgrl": bd.PSGRL(priors)}, []
        for _ in range(2):
            start, result = time.perf_counter(), bd.run(problem, agents, episodes=episodes, seeds=seeds)
            taken.append(time.perf_counter() - start)
        in_loop, whole = episodes * seeds / float(result["seconds"].sum()), episodes * seeds / taken[1]
        print(f"{name} priors: {in_loop:,.0f} episodes a second in the loop (target 2,000,000)")
        print(f"  {whole:,.0f} for the whole call, which takes {taken[1]:.1f} s ({taken[0]:.1f} s at first)")
        with jax.default_device(jax.devices("cpu")[0]):
            on_cpu = bd.run(problem, agents, episodes=episodes, seeds=range(seeds, seeds + 200), batch=1)
        totals = [one["regret"].sum("episode").values.ravel() for one in (result, on_cpu)]
        agreement = ttest_ind(*totals, equal_var=False).pvalue
        print(f"  regret {totals[0].mean():.2f}, and {totals[1].mean():.2f} on the CPU: p = {agreement:.2f}")


def backup() -> None:
    """One backup of width 10, as the difference that four more layers make."""

    def planning(width: int, depth: int):
        model = random_problem(lattice(width, depth))
        program = jax.jit(planner(model.structure, 2**33)[0].__call__)
        vector = jax.device_put(model.vector)
        return model, lambda: jax.block_until_ready(program(model=vector))

    model, solve = planning(6, 4)
    np.testing.assert_allclose(solve()[0], bd.plan(model).value, rtol=1e-5)
    shallow, deep = (seconds(planning(10, depth)[1], repeats=7) for depth in (4, 8))
    print(f"width-10 backup in float32: {(deep - shallow) / 4 * 1e3:.1f} ms (target 25)")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (learning, backup)}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    if jax.default_backend() == "cpu":
        sys.exit("JAX has no GPU here")
    print(jax.devices()[0].device_kind, "with JAX", jax.__version__)
    parts[sys.argv[1]]()
