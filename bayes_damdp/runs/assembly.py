"""From finished trials to a result. A plain run is a grid with no axes."""

import json
import platform
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, cast
from urllib.parse import quote

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from bayes_damdp.errors import InputError
from bayes_damdp.files import netcdf
from bayes_damdp.model import Episode, Tables
from bayes_damdp.runs.concentration import Concentration
from bayes_damdp.runs.trial import GridPoint, Trial, recorded_times, stack

type TrialsByAgent = dict[str, list[Trial]]
"""The trials of each agent that finished them all, in one cell."""

_NEARLY_REACHABLE = {
    "episode": "reachable if each node's parents were independent",
    "step": "read in some state, reachable or not",
}
DECISIVE = "bayes-damdp", "jax", "jaxlib", "numpyro"
"""What must have one version in all of a run, wherever and whenever its parts are played."""
_COLUMNS = {"episode": "node", "step": "{}_column"}


@cache
def versions() -> dict[str, str]:
    """Return the versions that a result's numbers depend on."""
    libraries = "bayes-damdp", "jax", "jaxlib", "numpy", "numpyro", "scipy", "networkx"
    return {"python": platform.python_version()} | {name: version(name) for name in libraries}


def agent_group(agent: str) -> str:
    """Return a group name that no agent's name can make illegal, or equal to a dimension's."""
    return f"agent={quote(agent, safe='')}"


def assemble(
    cells: Sequence[GridPoint], seeds: Sequence[int], length: int, settings: Mapping[str, Any]
) -> xr.DataTree:
    """Return the result of a grid's cells, given with the last axis varying fastest."""
    finished = [_finished(cell) for cell in cells]
    failures = [
        (cell, name, error) for cell in cells for name in cell.trials if (error := _error(cell, name))
    ]
    if not any(finished):
        raise failures[0][2]
    frame = _Frame(cells, finished, seeds, length)
    kinds = [{name: row[0].environment.regret_kind for name, row in rows.items()} for rows in finished]
    attrs = netcdf.header("result") | {
        "time": frame.unit,
        "grid": json.dumps(list(frame.axes)),
        "settings": json.dumps(settings),
        "versions": json.dumps(versions() | {"device": jax.default_backend()}),
        "approximations": _approximations(finished),
        "failures": json.dumps([_describe(*failure) for failure in failures]),
    }
    groups = {"/": _traces(frame).assign_attrs(attrs), "concentration": _concentration(frame)}
    for number, rows in enumerate(finished):
        if rows:
            place = f"cells/{number}/" if frame.axes else "/"
            environments = [trial.environment for trial in next(iter(rows.values()))]
            groups.setdefault(place, xr.Dataset()).attrs |= {
                "structure": json.dumps(environments[0].structure.to_json()),
                "regret_kind": _in_words(kinds[number]),
                "approximations": _approximations([rows]),
                "fresh_truths": int(environments[0] is not environments[-1]),
            }
            groups |= {place + path: group for path, group in _cell_groups(frame, rows).items()}
    root = groups["/"]
    root.attrs["regret_kind"] = _in_words(
        {_name(c, n): k for c, ks in zip(cells, kinds, strict=True) for n, k in ks.items()}
    )
    if "regret" in root:
        root["regret"].attrs["regret_kind"] = root.attrs["regret_kind"]
    return xr.DataTree.from_dict(groups)


class _Frame:
    """The dimensions that a result's variables share."""

    def __init__(
        self, cells: Sequence[GridPoint], finished: Sequence[TrialsByAgent], seeds: Sequence[int], length: int
    ) -> None:
        self.finished, self.seeds, self.length = finished, list(seeds), length
        self.axes = {
            axis: list(dict.fromkeys(cell.labels[axis] for cell in cells)) for axis in cells[0].labels
        }
        self.agents = list(cells[0].trials)
        self.trials = [trial for rows in finished for row in rows.values() for trial in row]
        self.unit, self.recorded = self.trials[0].environment.structure.unit, recorded_times(length)

    def variable(
        self, dimensions: Mapping[str, int], dtype: DTypeLike, values: Callable[[Trial], ArrayLike | None]
    ) -> xr.Variable:
        """Return each trial's values, which are NaN where they are None or it failed."""
        trailing = len(self.agents), len(self.seeds), *dimensions.values()
        array = np.full((len(self.finished), *trailing), np.nan, dtype)
        for cell, rows in enumerate(self.finished):
            for name, row in rows.items():
                for seed, trial in enumerate(row):
                    if (found := values(trial)) is not None:
                        array[cell, self.agents.index(name), seed] = found
        shape = *map(len, self.axes.values()), *trailing
        return xr.Variable((*self.axes, "agent", "seed", *dimensions), array.reshape(shape))


def _traces(frame: _Frame) -> xr.Dataset:
    def rows(name: str) -> xr.Variable:
        return frame.variable(
            {frame.unit: frame.length},
            np.result_type(*{p[name].dtype for t in frame.trials for p in t.pieces if name in p}),
            lambda trial: trial.joined(name) if name in trial.pieces[0] else None,
        )

    variables = {"reward": rows("reward")}
    if any(trial.environment.optimum is not None for trial in frame.trials):
        optima = frame.variable({}, float, lambda trial: trial.environment.optimum)
        optimum = optima.reduce(np.fmax.reduce, "agent")
        variables = {"regret": rows("regret"), **variables, "optimal_value": optimum}
    variables["seconds"] = frame.variable({}, float, lambda trial: trial.joined("seconds").sum())
    time = np.arange(1, frame.length + 1)
    return xr.Dataset(variables, frame.axes | {"agent": frame.agents, "seed": frame.seeds, frame.unit: time})


def _concentration(frame: _Frame) -> xr.Dataset:
    learners = {trial: trial.setup.prior.structure for trial in frame.trials if trial.setup.prior}
    kinds = {table.name: table.kind for s in dict.fromkeys(learners.values()) for table in s.classes.values()}
    columns = {key: column for column, key in enumerate(kinds)}

    def measured(trial: Trial) -> np.ndarray | None:
        if trial not in learners:
            return None
        values = np.full((len(Concentration._fields), len(frame.recorded), len(kinds)), np.nan)
        values[..., [columns[table.name] for table in learners[trial].classes.values()]] = trial.records(
            frame.recorded
        )[1]
        return values

    time = f"recorded_{frame.unit}"
    sizes = {"measure": len(Concentration._fields), time: len(frame.recorded), "class": len(kinds)}
    values = frame.variable(sizes, float, measured)
    exact = all(t.environment.truth_on(structure)[1].exact for t, structure in learners.items())
    return xr.Dataset(
        {name: values.isel(measure=at) for at, name in enumerate(Concentration._fields)},
        coords={
            time: frame.recorded,
            "class": np.array(list(kinds), str),
            "kind": ("class", np.array(list(kinds.values()), str)),
        },
        attrs={"cells": "reachable" if exact else _NEARLY_REACHABLE[frame.unit]},
    )


def _cell_groups(frame: _Frame, rows: TrialsByAgent) -> dict[str, xr.Dataset]:
    groups = _truths(next(iter(rows.values())))
    for name, row in rows.items():
        if row[0].setup.prior:
            groups |= _posteriors(frame, f"posteriors/{agent_group(name)}", row)
        if kept := [field for field in (*Episode._fields, "following") if field in row[0].pieces[0]]:
            if len({trial.environment.structure for trial in row}) > 1:
                raise InputError("keep_episodes needs every seed's problem to have the same structure")
            wider = ["readings"] * row[0].environment.structure.real
            groups[f"episodes/{agent_group(name)}"] = xr.Dataset(
                {
                    f: (
                        ("seed", frame.unit, _COLUMNS["step" if f in wider else frame.unit].format(f)),
                        np.stack([t.joined(f) for t in row]),
                    )
                    for f in kept
                }
            )
    return groups


def _truths(row: Sequence[Trial]) -> dict[str, xr.Dataset]:
    """Return the true vector once or per seed; where the structure varies too, in a group per seed."""
    environments = [trial.environment for trial in row]
    if environments[0].model is None:
        return {}
    vectors = [cast(Tables, one.model).vector for one in environments]
    if environments[0] is environments[-1]:
        return {"truth": xr.Dataset({"vector": ("model_cell", vectors[0])})}
    if len({environment.structure for environment in environments}) == 1:
        return {"truth": xr.Dataset({"vector": (("seed", "model_cell"), vectors)})}
    return {
        f"truth/seed={trial.seed}": xr.Dataset(
            {"vector": ("model_cell", vector)},
            attrs={"structure": json.dumps(environment.structure.to_json())},
        )
        for trial, environment, vector in zip(row, environments, vectors, strict=True)
    }


def _posteriors(frame: _Frame, path: str, row: Sequence[Trial]) -> dict[str, xr.Dataset]:
    """Return one group for the agent or, where its tables' shapes vary with the truth, one per seed."""
    time = f"recorded_{frame.unit}"

    def group(posterior: Any, statistics: Any, *leading: str) -> xr.Dataset:
        dataset = posterior.to_dataset(statistics, (*leading, time))
        return dataset.assign_coords({time: frame.recorded})

    if len({trial.setup.prior.structure for trial in row if trial.setup.prior}) == 1:
        return {
            path: group(
                row[0].setup.prior, stack([trial.records(frame.recorded)[0] for trial in row]), "seed"
            )
        }
    return {
        f"{path}/seed={trial.seed}": group(trial.setup.prior, trial.records(frame.recorded)[0])
        for trial in row
    }


def _finished(cell: GridPoint) -> TrialsByAgent:
    return {
        name: row for name, row in cell.trials.items() if isinstance(row, list) and not _error(cell, name)
    }


def _error(cell: GridPoint, agent: str) -> Exception | None:
    """Return why an agent has no result in a cell. A mean over only the seeds that survived would mislead."""
    row = cell.trials[agent]
    return row if isinstance(row, Exception) else next((t.error for t in row if t.error is not None), None)


def _describe(cell: GridPoint, agent: str, error: Exception) -> dict[str, Any]:
    row = cell.trials[agent]
    seeds = [] if isinstance(row, Exception) else [trial.seed for trial in row if trial.error is not None]
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return {"cell": cell.labels, "agent": agent, "seeds": seeds, "error": message}


def _approximations(cells: Sequence[TrialsByAgent]) -> str:
    """Return, as JSON, what each agent that approximates anything does in any of the cells."""
    remarks: dict[str, dict[str, None]] = {}
    for rows in cells:
        for name, row in rows.items():
            remarks.setdefault(name, {}).update({trial.setup.approximation: None for trial in row})
    return json.dumps({name: "; ".join(filter(None, said)) for name, said in remarks.items() if any(said)})


def _name(cell: GridPoint, agent: str) -> str:
    return " ".join([agent, *(f"{axis}={label}" for axis, label in cell.labels.items())])


def _in_words(kinds: Mapping[str, str]) -> str:
    """Return the one kind of regret, or each kind with the agents that it applies to."""
    users = {kind: [name for name in kinds if kinds[name] == kind] for kind in kinds.values()}
    return "; ".join(kind if len(users) == 1 else f"{kind} for {', '.join(users[kind])}" for kind in users)
