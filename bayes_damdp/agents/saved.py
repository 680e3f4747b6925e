"""A `Learner` as a netCDF file: its agent's declaration as text, and its state as arrays."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.agents.protocol import posterior_in
from bayes_damdp.errors import InputError
from bayes_damdp.files.text import PathLike
from bayes_damdp.posterior import Posterior, storage
from bayes_damdp.posterior.posterior import from_dataset
from bayes_damdp.priors import Dirichlet, NormalInverseGamma, Priors
from bayes_damdp.structure import Episode
from bayes_damdp.structure.kinds import structure_from_text
from bayes_damdp.structure.labels import text

if TYPE_CHECKING:
    import xarray as xr


class Progress(NamedTuple):
    """Where a learner is: ``seen`` is the episode so far."""

    episode: int
    layer: int
    asked: bool
    key: jax.Array
    seen: Episode
    context: np.ndarray | None


def save(
    path: PathLike, structure: Any, agent: Any, own: Any, state: Any, progress: Progress | None = None
) -> None:
    """Write a learner's ``state``, of which ``own`` is the agent's part."""
    import xarray as xr

    from bayes_damdp.files import netcdf

    declared = {
        "structure": json.dumps(structure.to_json()),
        "agent": json.dumps(_declaration(agent, own)),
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
        groups["start"] = storage.to_dataset(start.scheme, start.priors, start.statistics)
    netcdf.save(xr.DataTree.from_dict(groups), path)


class Stored:
    """The parts of a learner's file."""

    def __init__(self, tree: "xr.DataTree") -> None:
        self.tree, self.declared = tree, json.loads(tree.attrs["agent"])
        self.structure = structure_from_text(tree.attrs["structure"])

    def progress(self) -> Progress:
        episode, layer, asked = (self.tree[name].item() for name in ("episode", "layer", "asked"))
        key = jax.random.wrap_key_data(jax.numpy.asarray(self.tree["key"].values), impl="threefry2x32")
        seen = Episode(*(self.tree[name].values for name in Episode._fields))
        context = self.tree.dataset["context"].values if "context" in self.tree else None
        return Progress(episode, layer, bool(asked), key, seen, context)

    def agent(self) -> Any:
        """Return the agent, if it and its priors are built in."""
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
        if self.declared["priors"] is None:  # format version 1 did not name its defaults
            return Priors(Dirichlet(), NormalInverseGamma())
        return Priors.from_json(self.declared["priors"])

    def state(self, agent: Any, like: Any) -> Any:
        """Return the agent's state, which has the form of ``like``."""
        from bayes_damdp.files import netcdf

        if type(agent).__name__ != self.declared["type"]:
            raise InputError(f"it holds a {self.declared['type']}, not a {type(agent).__name__}")
        if getattr(agent, "fingerprint", None) != self.declared.get("fingerprint"):
            raise InputError(f"it holds a {self.declared['type']} that was set up otherwise than this one")
        state = netcdf.leaves_from_dataset(self.tree.children["state"].to_dataset(inherit=False), like)
        return state if getattr(agent, "contextual", False) else jax.device_put(state)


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


def _declaration(agent: Any, state: Any) -> dict[str, Any]:
    name, priors, settings = type(agent).__name__, None, None
    if hasattr(agent, "belief") and hasattr(agent, "priors"):
        posterior = posterior_in(agent, state)
        priors = posterior.priors.to_json(posterior.layout.classes.values())
    if _built_in().get(name) is type(agent):
        given = (field.name for field in fields(agent) if field.name != "priors")
        settings = {name: np.asarray(getattr(agent, name)).tolist() for name in given}
        if (assumed := settings.get("structure")) is not None:
            settings["structure"] = assumed.to_json()
    return {
        "type": name,
        "settings": settings,
        "fingerprint": getattr(agent, "fingerprint", None),
        "priors": priors,
    }
