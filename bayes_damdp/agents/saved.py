"""A `Learner` as a netCDF file: its agent's declaration as text, and its state as arrays."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.agents.protocol import posterior_in
from bayes_damdp.agents.refitting import is_belief, refitted
from bayes_damdp.errors import InputError
from bayes_damdp.files.text import PathLike
from bayes_damdp.keys import as_key, is_key
from bayes_damdp.model import Episode
from bayes_damdp.model.kinds import structure_from_text
from bayes_damdp.model.labels import digest, text
from bayes_damdp.posterior import Posterior, storage
from bayes_damdp.posterior.posterior import from_dataset
from bayes_damdp.priors import Dirichlet, NormalInverseGamma, Priors

if TYPE_CHECKING:
    import xarray as xr

FIRST_DEFAULTS = Priors(Dirichlet(), NormalInverseGamma())
"""What an agent without priors had in format version 1, which did not name them."""
OTHER_PRIORS = (
    "it was saved with other priors than this agent's. To change them, load it and start a new Learner from "
    "learner.posterior.with_priors(...)"
)


class Progress(NamedTuple):
    """Where a learner is: ``seen`` is the episode so far."""

    episode: int
    layer: int
    asked: bool
    key: jax.Array
    seen: Episode
    context: np.ndarray | None


def save(
    path: PathLike, structure: Any, agent: Any, first: Any, state: Any, progress: Progress | None = None
) -> None:
    """Write a learner's ``state``, given the agent's ``first`` one."""
    import xarray as xr

    from bayes_damdp.files import netcdf

    declared = {
        "structure": json.dumps(structure.to_json()),
        "agent": json.dumps(_declaration(agent, first)),
    }
    root = xr.Dataset(attrs=netcdf.header("learner") | declared)
    if progress is not None:
        root = root.assign(
            {name: ("node", values) for name, values in progress.seen._asdict().items()}
            | {"key": ("word", np.asarray(jax.random.key_data(progress.key)))}
            | {name: ("one", [int(getattr(progress, name))]) for name in ("episode", "layer", "asked")}
            | ({} if progress.context is None else {"context": ("number", progress.context)}),
        ).assign_coords(node=list(map(text, structure.nodes)))
    groups = {"/": root, "state": netcdf.leaves_to_dataset(state)}
    if isinstance(start := getattr(agent, "priors", None), Posterior):
        groups["start"] = storage.to_dataset(start.prior_layout, start.priors, start.statistics)
    netcdf.save(xr.DataTree.from_dict(groups), path)


class Stored:
    """The parts of a learner's file."""

    _rebuilt: object = None

    def __init__(self, tree: "xr.DataTree") -> None:
        self.tree, self.declared = tree, json.loads(tree.attrs["agent"])
        self.structure = structure_from_text(tree.attrs["structure"])

    @cached_property
    def leaves(self) -> dict[str, np.ndarray]:
        """The state's arrays, flat, by their path in it."""
        from bayes_damdp.files import netcdf

        return netcdf.leaves_in(self.tree.children["state"].to_dataset(inherit=False))

    def progress(self) -> Progress:
        episode, layer, asked = (self.tree[name].item() for name in ("episode", "layer", "asked"))
        key = jax.random.wrap_key_data(jax.numpy.asarray(self.tree["key"].values), impl="threefry2x32")
        seen = Episode(*(self.tree[name].values for name in Episode._fields))
        context = self.tree.dataset["context"].values if "context" in self.tree else None
        return Progress(episode, layer, bool(asked), key, seen, context)

    def agent(self, given: Any) -> Any:
        """Return the ``given`` agent, with the file's priors if it has none; or else the stored one."""
        if given is None:
            self._rebuilt = self._built_in_agent()
            return self._rebuilt
        if type(given).__name__ != self.declared["type"]:
            raise InputError(f"it holds a {self.declared['type']}, not a {type(given).__name__}")
        if hasattr(given, "belief") and getattr(given, "priors", False) is None:
            object.__setattr__(given := copy(given), "priors", self.priors())
        return given

    def _built_in_agent(self) -> Any:
        name, settings = self.declared["type"], self.declared["settings"]
        hint = "pass the agent again, as in Learner.load(path, agent=...)"
        if settings is None:
            raise InputError(f"the agent {name} is code, which is never stored: {hint}")
        if settings.get("structure") is not None:
            settings = settings | {"structure": structure_from_text(json.dumps(settings["structure"]))}
        if hasattr(make := _built_in()[name], "belief"):
            try:
                settings = settings | {"priors": self.priors()}
            except InputError as error:
                raise InputError(f"its priors cannot be rebuilt from the file: {hint}") from error
        return make(**settings)

    def priors(self) -> Priors | Posterior:
        """Return what the agent's posterior started from."""
        if "start" in self.tree.children:
            return from_dataset(self.tree.children["start"].to_dataset(inherit=False))
        return Priors.from_json(self._stated_priors())

    def state(self, agent: Any, first: Any, like: Any) -> Any:
        """Return the stored state in the form of ``like``, unless the agent differs from the stored one.

        ``first`` is the agent's own first state, which is ``like`` or a part of it.
        """
        coded = refit = False
        if agent is not self._rebuilt:
            given = _declaration(agent, first)
            self._check_declaration(given)
            # Priors that are built in now agree. Of those that are code, only the numbers can tell.
            coded = not given["priors"] or '"custom":' in json.dumps(given["priors"])
            refit = coded and self.declared.get("first_fits", given["first_fits"]) != given["first_fits"]

        def restored(path: Any, node: Any) -> Any:
            where = jax.tree_util.keystr(path)
            if not is_belief(node):
                return self._restored(where, node)
            priors = list(node.priors)
            for number, prior in enumerate(priors):
                if not hasattr(agent, "belief") or (_learns(prior) and not refit):
                    priors[number] = self._restored(f"{where}.priors[{number}]", prior)
                elif coded and not _learns(prior):
                    self._check_same(f"{where}.priors[{number}]", prior)
            own = {
                name.removeprefix(where): leaf for name, leaf in self.leaves.items() if name.startswith(where)
            }
            belief = replace(node.restored(own), priors=tuple(priors))
            return refitted(belief, as_key(0)) if refit else belief

        state = jax.tree.map_with_path(restored, like, is_leaf=is_belief)
        return state if getattr(agent, "contextual", False) else jax.device_put(state)

    def _check_declaration(self, given: dict[str, Any]) -> None:
        if not all(_agree(self.declared.get(name), given[name]) for name in ("fingerprint", "settings")):
            raise InputError(f"it holds a {given['type']} that was set up otherwise than this one")
        if given["priors"] and not _agree(
            stated := _by_role(self._stated_priors()), _by_role(given["priors"])
        ):
            names = (f"{role}: {prior.get('type') or prior['custom']}" for role, prior in stated)
            raise InputError(f"{OTHER_PRIORS} (its own are {', '.join(names):.200})")

    def _stated_priors(self) -> dict[str, Any]:
        if self.declared["priors"] is not None:
            return self.declared["priors"]
        start = self.tree.children.get("start")
        return FIRST_DEFAULTS.to_json() if start is None else json.loads(start.attrs["priors"])

    def _restored(self, where: str, like: Any) -> Any:
        def restored(path: Any, leaf: Any) -> Any:
            name, fresh = where + jax.tree_util.keystr(path), _array(leaf)
            if name.endswith(".rounding") and name not in self.leaves:  # format version 1 carried none
                return leaf
            if name not in self.leaves or self.leaves[name].size != fresh.size:
                raise InputError(
                    "the stored state has another form than this agent's: are the priors the same?"
                )
            array: Any = self.leaves[name].astype(fresh.dtype).reshape(fresh.shape)
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf)) if is_key(leaf) else array

        return jax.tree.map_with_path(restored, like)

    def _check_same(self, where: str, prior: Any) -> None:
        pairs = zip(jax.tree.leaves(prior), jax.tree.leaves(self._restored(where, prior)), strict=True)
        if not all(np.allclose(_array(a), _array(b), rtol=1e-6, atol=0, equal_nan=True) for a, b in pairs):
            raise InputError(OTHER_PRIORS)


@contextmanager
def opened(path: PathLike) -> Iterator[Stored]:
    """Read a learner's file, and blame it for what goes wrong inside."""
    from bayes_damdp.files import netcdf

    tree = netcdf.load(path, "learner")
    with netcdf.decoding(path):
        yield Stored(tree)


def _built_in() -> dict[str, Any]:
    from bayes_damdp.agents import BY_NAME, factored

    return {agent.__name__: agent for agent in (*BY_NAME.values(), *factored.BY_NAME.values())}


def _declaration(agent: Any, first: Any) -> dict[str, Any]:
    name, priors, settings = type(agent).__name__, None, None
    if hasattr(agent, "belief") and hasattr(agent, "priors") and not hasattr(agent, "posterior"):
        posterior = posterior_in(agent, first)
        priors = json.loads(json.dumps(posterior.priors.to_json(posterior.layout.classes.values())))
    beliefs = filter(is_belief, jax.tree.leaves(first, is_leaf=is_belief))
    fits = jax.tree.leaves([prior for belief in beliefs for prior in belief.priors if _learns(prior)])
    if _built_in().get(name) is type(agent):
        given = (field.name for field in fields(agent) if field.name != "priors")
        settings = {name: np.asarray(getattr(agent, name)).tolist() for name in given}
        if (assumed := settings.get("structure")) is not None:
            settings["structure"] = json.loads(json.dumps(assumed.to_json()))
    return {
        "type": name,
        "settings": settings,
        "fingerprint": getattr(agent, "fingerprint", None),
        "priors": priors,
        "first_fits": digest(*map(_array, fits)),
    }


def _learns(prior: Any) -> bool:
    """Return whether a loop changes the prior itself, and not only the statistics beside it."""
    return hasattr(prior, "growth") or hasattr(prior, "adapt")


def _by_role(priors: dict[str, Any]) -> list[Any]:
    roles = [
        ("transition", priors["transition"]),
        ("reward", priors["reward"]),
        *sorted(priors["by_class"].items()),
    ]
    return [[role, priors["priors"][number]] for role, number in roles]


def _agree(stored: Any, given: Any) -> bool:
    """Compare declarations, but for the settings that were added since one was stored."""
    if isinstance(stored, dict) and isinstance(given, dict):
        return all(name in given and _agree(value, given[name]) for name, value in stored.items())
    if isinstance(stored, list) and isinstance(given, list):
        return len(stored) == len(given) and all(map(_agree, stored, given))
    return bool(stored == given)


def _array(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)
