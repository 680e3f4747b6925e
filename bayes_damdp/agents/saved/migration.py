"""Learners of format versions 1 and 2, which had no tickets and a layout for each kind of problem."""

import re
from typing import TYPE_CHECKING

import numpy as np

from bayes_damdp.agents.saved.leaves import Leaves
from bayes_damdp.model import Network, Structure

if TYPE_CHECKING:
    import xarray as xr


def without_tickets(tree: "xr.DataTree", structure: Network) -> tuple[Leaves, Leaves]:
    """Return the leaves of such a learner's progress, and of its own ticket."""
    old = {variable.attrs["leaf"]: variable.values for variable in tree.children["state"].data_vars.values()}
    parts = _on_a_graph(tree, old, structure) if isinstance(structure, Structure) else _factored(old)
    progress, ticket = ({path: np.ravel(value) for path, value in part.items()} for part in parts)
    return progress, ticket


def _on_a_graph(tree: "xr.DataTree", old: Leaves, structure: Structure) -> tuple[Leaves, Leaves]:
    root = {str(name): variable.values for name, variable in tree.data_vars.items()}
    # Posterior sampling's state was then the belief itself.
    old |= {
        re.sub(r"(\.priors\[|\.statistics\.|\.rounding)", r".belief\1", path, count=1): old[path]
        for path in old
    }
    progress = {f".schedule.agent{path}": leaf for path, leaf in old.items()}
    progress |= {".time": root["episode"], ".drawn": root["episode"] + 1, "key": root["key"]}
    # What lay ahead was 0, and is now unknown.
    ahead = np.array([node.layer for node in structure.nodes.values()]) >= root["layer"] + root["asked"]
    ahead &= root["states"] == 0
    ticket = {f".seen.{name}": np.where(ahead, -1, root[name]) for name in ("states", "actions")}
    ticket |= {f".seen.{name}": root[name] for name in ("rewards", "readings")}
    ticket |= {f".{name}": root[name] for name in ("layer", "asked", "context") if name in root}
    return progress, ticket | {".draw": root["episode"]}


def _factored(old: Leaves) -> tuple[Leaves, Leaves]:
    def moved(before: str, after: str) -> Leaves:
        return {after + path.removeprefix(before): old[path] for path in old if path.startswith(before)}

    steps, pending = old[".steps"], old[".steps"] > 0
    progress = moved(".told.course.", ".schedule.") | {".time": steps - pending, "key": old[".key"]}
    ticket = moved(".told.step.", ".told.") | moved(".draft.step.", ".current.")
    ticket |= {name: old[name] for name in (".steps", ".gap", ".asked")}
    ticket |= {".draw": np.zeros(1), ".left": old[".told.course.left"], ".pending": pending}
    return progress | {".drawn": np.ones(1)}, ticket
