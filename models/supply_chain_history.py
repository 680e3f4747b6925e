"""Write supply_chain_history.csv: two simulated years of the chain, run by habit with some exceptions."""

from pathlib import Path

import numpy as np
import pandas as pd

import bayes_damdp as bd
from bayes_damdp.files.tables import write_table

HABITS = {
    "supplier": {"late": "standard", "on time": "standard"},
    "plant": {"short": "half shift", "enough": "one shift", "ample": "two shifts"},
    "warehouse": {"low": "express", "medium": "truck", "high": "truck"},
    "city": {"bare": "regular", "thin": "regular", "full": "regular"},
    "town": {"bare": "regular", "thin": "regular", "full": "regular"},
}
PALLETS = {"low": (0, 40), "medium": (40, 120), "high": (120, 200)}


def history(problem: bd.DAMDP, weeks: int = 104, exceptions: float = 0.3, seed: int = 0) -> pd.DataFrame:
    """Return a log in which a share of the decisions are random, and one reward in fifty is lost."""
    simulator, rng, rows = bd.problems.as_simulator(problem), np.random.default_rng(seed), []

    def decide(name: str, state: str) -> str:
        node = problem.structure.nodes[name]
        if rng.random() < exceptions:
            return node.actions[rng.choice(np.flatnonzero(node.legal[node.state_index(state)]))]
        return HABITS[name.rstrip("0123456789")][state]

    for week in pd.date_range("2024-01-01", periods=weeks, freq="7D").date:
        states = simulator.reset(rng.integers(2**31))
        while states:
            actions = {name: decide(name, state) for name, state in states.items()}
            rewards, following = simulator.step(actions)
            for name, state in states.items():
                seen = rng.integers(*PALLETS[state]) if name.startswith("warehouse") else state
                reward = round(rewards[name], 2) if rng.random() > 0.02 else None
                rows.append((week, name, seen, actions[name], reward))
            states = following
    return pd.DataFrame(rows, columns=["episode", "node", "state", "action", "reward"])


if __name__ == "__main__":
    here = Path(__file__).parent
    write_table(
        history(bd.problems.load(here / "supply_chain.yaml").problem), here / "supply_chain_history.csv"
    )
