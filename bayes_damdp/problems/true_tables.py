"""The ``tables`` of a problem file, read and written: arrays, distributions and polynomials."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution

from bayes_damdp.errors import InputError
from bayes_damdp.files.documents import Document
from bayes_damdp.model import (
    DAMDP,
    FactoredMDP,
    FactoredStructure,
    Kind,
    Network,
    Structure,
    TableClass,
    Tables,
    arrays,
    checked_table,
)
from bayes_damdp.model.functions.given import KnownChild, Polynomial
from bayes_damdp.model.labels import Names, text
from bayes_damdp.model.tables import is_function
from bayes_damdp.priors.tables.categorical import Discrete
from bayes_damdp.problems.prior_blocks import parameters_of, resolved
from bayes_damdp.problems.schema import TablesBlock

LINE = 90
"""The most characters of an array that are kept on one line."""
FAMILIES: dict[str, type[Distribution]] = {
    **{
        one.__name__: one for one in (dist.Normal, dist.Poisson, dist.Gamma, dist.LogNormal, dist.Exponential)
    },
    **{one.__name__: one for one in (dist.Beta, dist.Uniform, dist.StudentT, Discrete)},
    "Bernoulli": dist.BernoulliProbs,
}


def read_tables(
    document: Document, stated: TablesBlock, structure: Structure | FactoredStructure
) -> DAMDP | FactoredMDP:
    """Return the model that a document's block states."""
    if isinstance(structure, FactoredStructure) and stated.initial:
        raise InputError(
            f"{document.where('tables', 'initial')}: a factored MDP's 'initial' goes beside 'states'"
        )
    tables: dict[Kind, dict[str, Any]] = {"transition": {}, "reward": {}}
    blocks = {"initial": stated.initial, "transitions": stated.transitions, "rewards": stated.rewards}
    written = dict[str, object]()
    for block, entries in blocks.items():
        kind: Kind = "reward" if block == "rewards" else "transition"
        find = _finder(structure, kind)
        for name, entry in entries.items():
            with document.at("tables", block, name):
                table = find(name)
                if written.setdefault(table.signature, entry) != entry:
                    raise InputError(
                        f"class {table.name!r}, which {name!r} belongs to, has another table above"
                    )
                tables[kind][table.signature] = _entry(table, entry)
    context = {}
    for name, entry in stated.context.items():
        with document.at("tables", "context", name):
            context[name] = (
                _distribution(*resolved(entry, "distribution", FAMILIES), ())
                if isinstance(entry, Mapping)
                else entry
            )
    given = tables["transition"], tables["reward"]
    with document.at("tables"):
        if isinstance(structure, FactoredStructure):
            return FactoredMDP(structure, *given, reward_noise=stated.reward_noise, context=context)
        return DAMDP(structure, *given, reward_noise=stated.reward_noise, context=context)


def _finder(structure: Network, kind: Kind) -> Callable[[str], TableClass]:
    """Return what finds a class by its name, its signature or a member, in any case and spacing."""
    tables = [table for table in structure.layout.classes.values() if table.kind == kind]
    written = [
        *dict.fromkeys(text(n) for table in tables for n in (table.name, table.signature, *table.members))
    ]
    known = Names(written)
    return lambda name: structure.find(name if (at := known.find(name)) is None else written[at], kind)


def _entry(table: TableClass, stated: object) -> object:
    """Return what a model takes for a class."""
    if not isinstance(stated, Mapping) or not (table.kind == "reward" or table.axes[-1].real):
        return stated if is_function(table, stated) else checked_table(table, stated)
    family, given = resolved(stated, "distribution", FAMILIES | {"Polynomial": Polynomial})
    if family is not Polynomial:
        alike = table.kind == "transition" or (table.real and all(map(np.isscalar, given.values())))
        return _distribution(family, given, () if alike else table.declared_shape)
    if not isinstance(given["mean"], Mapping):
        raise InputError("its mean must give the coefficient of each term, as in {1: 0.5, state*action: 2}")
    mean = {
        term: float(arrays.numbers(one, f"the coefficient of {term}", ()))
        for term, one in given["mean"].items()
    }
    if (sd := float(arrays.numbers(given.get("sd", 0), "its sd", ()))) < 0:
        raise InputError(f"its sd must not be negative, but is {sd:g}")
    polynomial = Polynomial(mean, sd)
    KnownChild(polynomial, 0).distribution(table, table.at(np.zeros(1, int)))  # refuses an unknown input
    return polynomial


def _distribution(
    family: type[Distribution], given: Mapping[str, object], shape: tuple[int, ...]
) -> Distribution:
    """Return a distribution with its parameters broadcast to ``shape``."""
    parameters = {}
    for name, value in given.items():
        array = arrays.numbers(value, f"its {name}")
        try:
            own = array.shape[-1:] if family is Discrete else ()
            parameters[name] = array if name == "values" else np.broadcast_to(array, (*shape, *own))
        except ValueError:
            whole = f" or have shape {shape}" if shape else ""
            raise InputError(f"its {name} must be a number{whole}, not {array.shape}") from None
    try:
        built = family(**parameters, validate_args=True)
        built.mean  # noqa: B018 (fails if the parameters do not fit together)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(str(error)) from error
    return built


def state_tables(model: Tables[Any]) -> dict[str, Any]:
    """Undo `read_tables`."""
    stated: dict[str, Any] = {"transitions": {}, "rewards": {}}
    for table in model.structure.layout.classes.values():
        stated[f"{table.kind}s"][table.name] = _stated_entry(model, table)
    context = {
        name: as_rows(np.asarray(one.probs)) if isinstance(one, dist.CategoricalProbs) else _stated(one, ())
        for name, one in zip(model.structure.context, model.context_distributions, strict=False)
    }
    optional = {"context": context, "reward_noise": model.reward_noise}
    return stated | {key: value for key, value in optional.items() if value}


def _stated_entry(model: Tables[Any], table: TableClass) -> object:
    declared = tuple(map(slice, table.declared_shape))  # terminal states add to a table
    if table.name in model.functions:
        match model.functions[table.name]:
            case KnownChild(Polynomial(mean, sd)):
                return {
                    "type": "Polynomial",
                    "mean": {str(k): float(v) for k, v in mean.items()},
                    "sd": float(sd),
                }
            case KnownChild(Distribution() as child):
                return _stated(child, ())
            case KnownChild(float() | int() as number):
                return number
        raise InputError(
            f"class {table.name!r} is given by code, which a file cannot state: use a Polynomial"
        )
    if table.name in model.distributions:
        return _stated(model.distributions[table.name], declared)
    return as_rows(model.structure.layout.table(model.vector, table.signature)[declared])


def _stated(built: Distribution, part: tuple[slice, ...]) -> dict[str, object]:
    """Return a distribution's type, and a ``part`` of each of its parameters that has the table's axes."""
    for name, family in FAMILIES.items():
        if type(built) is family:
            values = {field: np.asarray(getattr(built, field)) for field in parameters_of(family)}
            return {"type": name} | {
                field: as_rows(one[part]) if one.ndim >= max(len(part), 1) else one.tolist()
                for field, one in values.items()
            }
    raise InputError(f"a file cannot state a {type(built).__name__}, only {', '.join(FAMILIES)}")


def as_rows(values: np.ndarray) -> Sequence[object]:
    """Return an array for `write_document`, which keeps a tuple on one line. Rounding errors are left off."""
    if values.ndim == 1:
        return tuple(float(f"{one:.15g}") if isinstance(one, float) else one for one in values.tolist())
    rows = [as_rows(row) for row in values]
    return tuple(rows) if values.size < LINE and len(str(rows)) <= LINE else rows
