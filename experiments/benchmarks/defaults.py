"""How the default priors and `bd.recommend` do on truths that were not drawn from those priors.

Run from the repository's root: ``python -m experiments.benchmarks.defaults PART``, where the part is
``logs``, ``regret``, ``sepsis PATH`` (``dynamics.npz`` of the package icu-sepsis) or ``buses PATH`` (Rust's
group 4, with the columns ``bus``, ``step``, ``mileage`` and ``engine``).
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_damdp as bd
from experiments.benchmarks import cases

UNPOOLED = bd.Priors(bd.priors.Dirichlet(), bd.priors.NormalInverseGamma())
FIRST_SEED = 200
"""The priors were tuned on other seeds than these."""


def judged(make: Callable[[np.random.Generator], cases.Case], logs: int) -> pd.DataFrame:
    """Return, for each of some logs, what `recommend` says and what is true."""
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + logs):
        truth, log, behaviour = make(np.random.default_rng(seed))
        advice = bd.recommend(bd.fit(truth.structure, log))
        true, (low, high) = float(bd.evaluate(truth, advice.policy)), np.quantile(advice.value, [0.05, 0.95])
        rows.append(
            {
                "behaviour": behaviour,
                "true": true,
                "believed": advice.value.mean(),
                "holds": low <= true <= high,
            }
            | {
                "claims": advice.improves,
                "worse": true < behaviour - 1e-9,
                "contradicted": bool(advice.contradiction),
            }
        )
    return pd.DataFrame(rows)


def logs() -> None:
    for name, make in {
        "shuffled clicks": cases.shuffled_clicks,
        "shuffled revenue": partial(cases.shuffled_clicks, revenue=True),
        "FrozenLake": cases.frozen_lake,
        "corridor, 30": partial(cases.walked, 30),
        "corridor, 300": partial(cases.walked, 300),
        "sparse MDPs": cases.sparse_mdp,
    }.items():
        table = judged(make, 20)
        means, counts = table.select_dtypes(float).mean().round(4), table.select_dtypes(bool).sum()
        print(name, means.to_dict(), f"least true {table['true'].min():.4g}", counts.to_dict(), flush=True)


def regret() -> None:
    for name, (problem, episodes) in cases.learning().items():
        agents = {"default": bd.PSGRL(), "unpooled": bd.PSGRL(UNPOOLED)}
        totals = bd.run(problem, agents, episodes=episodes, seeds=40, progress=False)["regret"].sum("episode")
        cells = (f"{one['agent'].item()} {one.mean():.3g} ± {one.std() / 40**0.5:.2g}" for one in totals)
        print(f"{name}, {episodes} episodes:", ", ".join(cells), flush=True)


def sepsis(path: str) -> None:
    print(judged(partial(cases.sepsis, Path(path)), 2))


def buses(path: str) -> None:
    truth, priors = cases.buses(), bd.problems.load(cases.MODELS / "buses.yaml").priors
    advice = bd.recommend(bd.fit(truth.structure, path, priors, columns={"unit": "bus"}))
    print(advice, f"true {bd.evaluate(truth, advice.policy):.5f}, best {bd.plan(truth).value:.5f}", sep="\n")


if __name__ == "__main__":
    {"logs": logs, "regret": regret, "sepsis": sepsis, "buses": buses}[sys.argv[1]](*sys.argv[2:])
