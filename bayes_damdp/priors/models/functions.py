"""The two forms of a user's NumPyro function, behind one: given inputs by class, the children by class."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Message, Messenger

from bayes_damdp.errors import InputError
from bayes_damdp.model import ByClass, Layout, TableClass
from bayes_damdp.model.functions.distributions import broadcast, map_parameters
from bayes_damdp.model.functions.inputs import ROW, At, Inputs
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.numerics import Array

type Child = dist.Distribution | jax.Array
"""A child's distribution in each row; or mean rewards, which have no likelihood."""


class Function(Protocol):
    def __call__(self, asked: Mapping[TableClass, Inputs], read: set[str]) -> dict[TableClass, Child]:
        """Declare the latent variables and return the children. Add the inputs that were used to ``read``."""


class Sharing(Messenger):
    """Makes the sites of one name one site, however many classes declare it, and keeps their ``values``."""

    def __init__(self) -> None:
        self.values: dict[str, Array] = {}
        super().__init__()

    def process_message(self, msg: Message) -> None:
        if msg["type"] not in ("sample", "deterministic"):
            return
        msg["declared"] = name = msg["name"]  # an outer handler may rename it, or send messages meanwhile
        msg["stop"] = name in self.values
        if msg["stop"] and msg["type"] == "sample":
            msg["value"], shape = self.values[name], msg["fn"].shape(msg["kwargs"]["sample_shape"])
            if not msg["is_observed"] and jnp.shape(msg["value"]) != shape:
                raise InputError(f"site {name!r} has two shapes in two classes: put at['class'] in its name")

    def postprocess_message(self, msg: Message) -> None:
        if msg["type"] in ("sample", "deterministic"):
            self.values.setdefault(msg["declared"], msg["value"])


@dataclass(frozen=True)
class OfInputs:
    """A `Model`'s function, which is called once for each class."""

    function: Callable[[At], dist.Distribution]

    def __call__(self, asked: Mapping[TableClass, Inputs], read: set[str]) -> dict[TableClass, Child]:
        with Sharing():
            children = {table: self.function(At(table, inputs, read)) for table, inputs in asked.items()}
        for table, child in children.items():
            where, rows = f"the Model for class {table.name!r}", len(asked[table]["time"])
            if not isinstance(child, dist.Distribution):
                raise InputError(f"{where} must return a NumPyro distribution, not {type(child).__name__}")
            if child.event_shape or child.batch_shape not in ((), (1,), (rows,)):
                raise InputError(
                    f"{where} must return a distribution of one number for each of the {rows} rows that it "
                    f"is given, not one of shape {child.shape()}"
                )
        return dict(children)


@dataclass(frozen=True)
class OfTables:
    """A `NumPyro`'s function, which returns the whole tables of its ``block``."""

    function: Callable[[dict[str, TableClass]], Mapping[str, Child]]
    block: Block

    def __call__(self, asked: Mapping[TableClass, Inputs], read: set[str]) -> dict[TableClass, Child]:
        layout = Layout(self.block.classes)
        given = self.function(
            ByClass(layout, {table.signature: table.declared() for table in self.block.classes})
        )
        if not isinstance(given, Mapping):
            raise InputError(f"a NumPyro prior must return tables by class key, not {type(given).__name__}")
        where = "the tables that the NumPyro prior returned"
        tables = {layout.find(key, where=where).signature: whole for key, whole in given.items()}
        for key in layout.classes.keys() - tables.keys():
            raise InputError(f"the NumPyro prior returned no table for class {layout[key].name!r}")
        return {table: _at_rows(table, tables[table.signature], at[ROW]) for table, at in asked.items()}


def _at_rows(table: TableClass, whole: Child, row: Array) -> Child:
    random, full = isinstance(whole, dist.Distribution), table.declared_shape
    if random and table.kind == "transition":
        raise InputError(f"the NumPyro prior must return an array of probabilities for class {table.name!r}")
    shape = whole.shape() if isinstance(whole, dist.Distribution) else jnp.asarray(whole).shape
    fits = all(size in (1, wanted) for size, wanted in zip(shape[::-1], full[::-1], strict=False))
    if len(shape) > len(full) or not fits or (isinstance(whole, dist.Distribution) and whole.event_shape):
        raise InputError(
            f"the NumPyro prior's table for class {table.name!r} must have shape {full}, not {shape}"
        )
    # The state "ended" is not declared, and nothing is read of it: the last declared one stands in.
    grid = np.indices(table.possible.shape).reshape(table.possible.ndim, table.possible.size)
    at = tuple(jnp.asarray(axis.clip(max=size - 1))[row] for axis, size in zip(grid, full, strict=False))
    if isinstance(whole, dist.Distribution):
        return map_parameters(lambda part: part[at], broadcast(whole, full))
    entries = jnp.broadcast_to(jnp.asarray(whole, float), full)[at]
    return entries if table.kind == "reward" else dist.CategoricalProbs(entries, validate_args=False)
