"""What earlier versions stored otherwise in a learner's file."""

import re
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import jax
import numpy as np

from bayes_damdp.agents.learning import Learning
from bayes_damdp.agents.protocol import Agent
from bayes_damdp.agents.saved.leaves import Leaves, has
from bayes_damdp.agents.schedule import ReplanState, Schedule
from bayes_damdp.model import Network, Structure
from bayes_damdp.priors import Dirichlet, NormalInverseGamma, Priors

if TYPE_CHECKING:
    import xarray as xr

FIRST_DEFAULTS = Priors(Dirichlet(), NormalInverseGamma())
"""What an agent without priors had in format version 1, which did not name them."""


@runtime_checkable
class _HasStructure(Protocol):
    structure: Network | None


def declaring_context(stored: Network, agent: Agent) -> Network | None:
    """Return the agent's own structure if it only adds a context, which files once held undeclared."""
    own = agent.structure if isinstance(agent, _HasStructure) else None
    if isinstance(own, Structure) and own.context and not stored.context:
        return own if own.to_json() | {"context": None} == stored.to_json() | {"context": None} else None
    return None


def context_in_readings(ticket: Leaves, structure: Network) -> Leaves:
    """Return the leaves of a ticket with its undeclared context where a declared one is kept."""
    readings = np.full(structure.columns.width, np.nan)
    readings[structure.columns.states] = ticket[".seen.readings"]
    readings[structure.columns.context] = ticket.get(".context", np.nan)
    return ticket | {".seen.readings": readings}


def with_later_leaves(stored: Leaves, first: Leaves, new_context: bool) -> Leaves:
    """Return a progress's leaves, with a new learner's for the parts that were not stored as they are now.

    Those are the rounding errors, an earlier planner's plan, and what an agent keeps for a new context.
    """

    def is_later(path: str) -> bool:
        if re.search(r"\.(plan|schedule\.policy)\.", path):
            return path not in stored or stored[path].size != first[path].size
        return path not in stored and (new_context or path.endswith(".rounding"))

    return stored | {path: first[path] for path in filter(is_later, first)}


def with_policy(schedule: Schedule, stored: Leaves, learning: Learning) -> Schedule:
    """Return the schedule with its episode's policy, where only the agent's state held that."""
    if not isinstance(schedule, ReplanState) or has(stored, ".schedule.policy"):
        return schedule
    policy = learning.methods.policy(jax.device_put(schedule.agent), learning.key)
    return schedule._replace(policy=policy)


def without_tickets(tree: "xr.DataTree", structure: Network) -> tuple[Leaves, Leaves]:
    """Return the leaves of the progress and the own ticket in format 1 or 2, which had no tickets."""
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
