"""Writing a learner's file, and reading it back."""

import json
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from bayes_damdp.agents.blanks import Incomplete
from bayes_damdp.agents.catalogue import BY_CLASS_NAME
from bayes_damdp.agents.host import is_belief
from bayes_damdp.agents.learning import Learning, Progress
from bayes_damdp.agents.protocol import Agent, BayesianAgent, State
from bayes_damdp.agents.saved import leaves, migration
from bayes_damdp.agents.saved.declaration import OTHER_PRIORS, check_same, declaration_of
from bayes_damdp.agents.saved.leaves import Leaves, filled, has, leaves_of
from bayes_damdp.agents.schedule import blank_policy
from bayes_damdp.agents.tickets import Ticket, open_ticket
from bayes_damdp.errors import InputError
from bayes_damdp.files.text import PathLike
from bayes_damdp.keys import to_numpy
from bayes_damdp.model import from_text
from bayes_damdp.model.labels import Label, from_json, to_json
from bayes_damdp.posterior import Belief, Posterior
from bayes_damdp.posterior.posterior import from_dataset
from bayes_damdp.priors import Priors
from bayes_damdp.priors.protocol import learns

if TYPE_CHECKING:
    import xarray as xr

_AGAIN = "pass the agent again, as in Learner.load(path, agent=...)"


def save(path: PathLike, learning: Learning, own: Ticket) -> None:
    """Write a learner: its progress, its own ticket and the others."""
    import xarray as xr

    from bayes_damdp.files import netcdf

    agent, tickets = learning.agent, [own, *learning.tickets.values()]
    declared = {
        "structure": learning.structure.to_json(),
        "agent": declaration_of(agent, learning.first.agent),
        "tickets": [to_json(ticket.name) for ticket in tickets[1:]],
    }
    groups = {
        "/": xr.Dataset(attrs=netcdf.header("learner") | {k: json.dumps(v) for k, v in declared.items()}),
        "progress": leaves.to_dataset(
            [leaves_of(learning.progress._replace(incomplete=())) | {"key": to_numpy(learning.key)}]
        ),
        "tickets": leaves.to_dataset([leaves_of(ticket.state) for ticket in tickets]),
    }
    if incomplete := learning.progress.incomplete:
        groups["incomplete"] = leaves.to_dataset(list(map(leaves_of, incomplete)))
    if isinstance(agent, BayesianAgent) and isinstance(start := agent.priors, Posterior):
        groups["start"] = start.to_dataset()
    netcdf.save(xr.DataTree.from_dict(groups), path)


def load(path: PathLike, agent: Agent | None) -> tuple[Learning, Ticket]:
    """Undo `save`. Without an ``agent``, the stored one must be built in."""
    from bayes_damdp.files import netcdf

    tree = netcdf.load(path, "learner")
    with netcdf.decoding(path):
        return StoredLearner(tree).restore(agent)


class StoredLearner:
    """The parts of a learner's file.

    Attributes
    ----------
    declared
        The agent's declaration.
    progress, tickets
        The leaves of the learner's `Progress`, and of each ticket's state by name. Its own has the name None.
    """

    def __init__(self, tree: "xr.DataTree") -> None:
        self.structure, self.declared = from_text(tree.attrs["structure"]), json.loads(tree.attrs["agent"])
        self._start = tree.children["start"].to_dataset(inherit=False) if "start" in tree.children else None
        if self.declared["priors"] is None:
            self.declared["priors"] = (
                json.loads(self._start.attrs["priors"]) if self._start else migration.FIRST_DEFAULTS.to_json()
            )
        if tree.attrs["format_version"] < 3:
            self.progress, *tickets = migration.without_tickets(tree, self.structure)
        else:
            (self.progress,), tickets = (
                leaves.from_dataset(tree.children[n].dataset) for n in ("progress", "tickets")
            )
        self._incomplete = (
            leaves.from_dataset(tree["incomplete"].dataset) if "incomplete" in tree.children else []
        )
        names: list[Label] = [None, *map(from_json, json.loads(tree.attrs.get("tickets", "[]")))]
        self.tickets = dict(zip(names, tickets, strict=True))

    def facts(self) -> dict[str, object]:
        """Return where it is, which needs no agent."""
        own, unit = self.tickets[None], self.structure.unit
        pending = sum(ticket[".pending"].item() for ticket in self.tickets.values() if ".pending" in ticket)
        facts = {"agent": self.declared["type"], f"{unit}s": self.progress[".time"].item() + pending}
        facts |= {"layer": own[".layer"].item()} if ".layer" in own else {}
        return facts | {"next": "tell" if own[".asked"] else "ask", "tickets": len(self.tickets) - 1}

    def restore(self, given: Agent | None) -> tuple[Learning, Ticket]:
        """Return the learner with the ``given`` agent, unless that differs from the stored one."""
        agent = self._built_in() if given is None else self._with_priors(given)
        key = jax.random.wrap_key_data(jax.numpy.asarray(self.progress["key"]), impl="threefry2x32")
        time, drawn = (int(self.progress[name].item()) for name in (".time", ".drawn"))
        wider, tickets = migration.declaring_context(self.structure, agent), self.tickets
        learning = Learning(wider or self.structure, agent, key, time)
        if wider:
            tickets = {name: migration.context_in_readings(one, wider) for name, one in tickets.items()}
        with learning.precision(time):
            stored = migration.with_later_leaves(self.progress, leaves_of(learning.progress), bool(wider))
            state = self._state(agent, learning.first.agent, stored, compare=given is not None)
            schedule = filled(learning.first._replace(agent=None), stored, ".schedule")._replace(agent=state)
            schedule = migration.with_policy(schedule, self.progress, learning)
            learning.progress = Progress(jax.device_put(schedule), time, drawn)
            own, *_ = _tickets(learning, tickets)
        like = Incomplete(own.state.seen if self.structure.unit == "episode" else own.state.told, 0, 0)
        incomplete = tuple(filled(like, one) for one in self._incomplete)
        learning.progress = learning.progress._replace(incomplete=incomplete)
        return learning, own

    def _priors(self) -> Priors | Posterior:
        return from_dataset(self._start) if self._start else Priors.from_json(self.declared["priors"])

    def _with_priors(self, given: Agent) -> Agent:
        if type(given).__name__ != self.declared["type"]:
            raise InputError(f"it holds a {self.declared['type']}, not a {type(given).__name__}")
        if isinstance(given, BayesianAgent) and given.priors is None:
            object.__setattr__(given := copy(given), "priors", self._priors())
        return given

    def _built_in(self) -> Agent:
        name, settings = self.declared["type"], self.declared["settings"]
        if settings is None:
            raise InputError(f"the agent {name} is code, which is never stored: {_AGAIN}")
        if settings.get("structure") is not None:
            settings = settings | {"structure": from_text(json.dumps(settings["structure"]))}
        try:
            return self._with_priors(BY_CLASS_NAME[name](**settings))
        except InputError as error:
            raise InputError(f"its priors cannot be rebuilt from the file: {_AGAIN}") from error

    def _state(self, agent: Agent, first: State, stored: Leaves, compare: bool) -> State:
        """Return the agent's stored state. A prior that learns nothing in a loop is the agent's own."""
        coded = refit = False
        if compare:
            check_same(self.declared, given := declaration_of(agent, first))
            # Priors that are built in now agree. Of those that are code, only the numbers can tell.
            coded = not given["priors"] or '"custom":' in json.dumps(given["priors"])
            refit = coded and self.declared.get("first_fits", given["first_fits"]) != given["first_fits"]

        def prior(own: Any, where: str) -> Any:
            if not isinstance(agent, BayesianAgent) or (learns(own) and not refit):
                return filled(own, stored, where)
            if coded and not learns(own) and not _close(own, filled(own, stored, where)):
                raise InputError(OTHER_PRIORS)
            return own

        def part(path: jax.tree_util.KeyPath, node: object) -> object:
            where = f".schedule.agent{jax.tree_util.keystr(path)}"
            if not isinstance(node, Belief):
                return filled(node, stored, where)
            priors = tuple(prior(own, f"{where}.priors[{at}]") for at, own in enumerate(node.priors))
            seen = filled(replace(node, priors=(), observed=None, mark=None), stored, where)
            belief = replace(seen, priors=priors, mark=node.mark).totalled()
            return belief.refitted(jax.random.key(0)) if refit else belief

        return jax.tree.map_with_path(part, first, is_leaf=is_belief)


def _tickets(learning: Learning, stored: dict[Label, Leaves]) -> list[Ticket]:
    planned = {name for name, own in stored.items() if has(own, ".policy")}
    policy = blank_policy(learning.methods, learning.first.agent) if planned else None
    tickets = [open_ticket(learning, name) for name in stored]
    for ticket in tickets:
        like = ticket.state._replace(policy=policy) if ticket.name in planned else ticket.state
        ticket.state = filled(like, stored[ticket.name])
    return tickets


def _close(one: object, other: object) -> bool:
    pairs = zip(leaves_of(one).values(), leaves_of(other).values(), strict=True)
    return all(np.allclose(a, b, rtol=1e-6, atol=0, equal_nan=True) for a, b in pairs)
