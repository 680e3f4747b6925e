"""Experiment files: problems, agents, priors and a grid over their settings."""

import inspect
import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from bayes_damdp import problems
from bayes_damdp.agents import PSRL
from bayes_damdp.agents.catalogue import AGENTS
from bayes_damdp.agents.factored import FlatPSRL
from bayes_damdp.environments import Environment
from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files.documents import Document, read_document
from bayes_damdp.priors import Priors
from bayes_damdp.problems.prior_blocks import PriorsBlock
from bayes_damdp.problems.reading import DOCUMENTS
from bayes_damdp.runs import grid
from bayes_damdp.runs.catalogue import check_settings, find_agent, find_problem
from bayes_damdp.runs.experiment import environments_of, list_seeds, trials_of
from bayes_damdp.runs.job import Job
from bayes_damdp.runs.schema import ExperimentDocument
from bayes_damdp.runs.trial import GridPoint, Trial

MAX_TRIALS = 1_000_000


def run_experiment(
    target: str | os.PathLike[str],
    *,
    instance: str | os.PathLike[str] | None = None,
    agents: Sequence[str] | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    seeds: int | Sequence[int] | None = None,
    keep_episodes: bool = False,
    out: str | os.PathLike[str] | None = None,
    client: Any = None,
    batch: int | None = None,
    progress: bool | None = None,
) -> xr.DataTree:
    """Run an experiment file, a problem file or a built-in problem's name, as the command line does.

    In an experiment file, an agent that fails in one cell leaves NaN there and is listed in the result's
    attribute ``failures``.

    Parameters
    ----------
    target
        The file's path, or the name.
    instance
        The instance's file, where ``target`` is an RDDL domain.
    agents
        Names of the file's agents or of built-in ones. By default, all the file's.
    episodes, steps, seeds
        What to use in place of the file's.
    keep_episodes, out, client, batch, progress
        As for `run`.

    Returns
    -------
    xarray.DataTree
        As from `run`, with the grid's axes as the first dimensions. See `cell_of`.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> bd.runs.run_experiment("chain", agents=["random"], episodes=5, seeds=2)["regret"].shape
    (1, 2, 5)
    """
    document = _experiment(str(target))
    if document and instance:
        raise InputError(f"{target} is an experiment file: give the instance in its 'problem'")
    problem = {"name": str(target), "instance": str(instance)} if instance else str(target)
    experiment = _Experiment(document or Document(str(target), {"problem": problem}, ""), bool(document))
    stated = experiment.document.validate(ExperimentDocument).plain()
    given = {"episodes": episodes, "steps": steps, "seeds": seeds, "keep_episodes": keep_episodes or None}
    stated |= {name: value for name, value in given.items() if value is not None}
    stated["title"] = stated["title"] or Path(instance or target).stem
    return experiment.job(stated, agents).run(out=out, client=client, batch=batch, progress=progress)


def _experiment(target: str) -> Document | None:
    """Return the document of an experiment file, or None for any other target."""
    if Path(target).suffix.lower() not in DOCUMENTS:
        return None
    document = read_document(target)
    return document if document.keys() & {"problem", "agents", "grid"} else None


class _Experiment:
    """Builds a document's cells. A misspelling is an error; what cannot be built fails only its own cell."""

    def __init__(self, document: Document, in_file: bool) -> None:
        self.document, self.in_file = document, in_file
        self.folder = Path(document.source).parent if in_file else Path()
        self._problems: dict[str, tuple[list[Environment] | Exception, Priors | None]] = {}
        self._rows: dict[str, list[Trial] | Exception] = {}

    def job(self, stated: dict[str, Any], chosen: Sequence[str] | None) -> Job:
        with self._at("seeds"):
            self.seeds = stated["seeds"] = list_seeds(stated["seeds"])
        axes = self.axes = list[grid.GridAxis]()
        for path, values in stated["grid"].items():
            with self._at("grid", path):
                axes.append(grid.axis(path, values, stated))
        with self._at("grid"):
            points = list(grid.points(axes, stated))
            if len(points) * len(self.seeds) * len(chosen or stated["agents"] or [0]) > MAX_TRIALS:
                raise InputError(f"its cells, agents and seeds pass the limit of {MAX_TRIALS:,} trials")
        cells = [
            (labels, replace(self.document, value=value).validate(ExperimentDocument))
            for labels, value in points
        ]
        built = [self._problem(cell) for _, cell in cells]
        working = [environments[0] for environments, _ in built if isinstance(environments, list)]
        if not working:
            raise next(error for error, _ in built if isinstance(error, Exception))
        names = chosen or stated["agents"] or list(AGENTS[working[0].structure.unit])[:2]
        rows = [
            GridPoint(labels, {name: self._trials(labels, name, cell, *problem) for name in names})
            for (labels, cell), problem in zip(cells, built, strict=True)
        ]
        self._check_priors_are_used([cell for _, cell in cells])
        if not self.in_file:
            _drop_or_raise(rows[0], asked=bool(chosen))
        stated["agents"] = {name: (stated["agents"] or {}).get(name, {}) for name in rows[0].trials}
        lengths = {"episode": stated["episodes"], "step": stated["steps"]}
        return Job(rows, self.seeds, lengths, stated["keep_episodes"], stated, keep_going=self.in_file)

    def _problem(self, cell: ExperimentDocument) -> tuple[list[Environment] | Exception, Priors | None]:
        """Return each seed's environment, which cells with one problem share, and the problem's priors."""
        truth = None if cell.truth is None else self._priors(cell, cell.truth, "truth")
        key = json.dumps([cell.problem, cell.truth and dict(cell.priors[cell.truth])])
        if key not in self._problems:
            settings = dict(cell.problem)
            with self._at("problem"):
                if not isinstance(name := settings.pop("name", None), str):
                    raise InputError("the problem needs a name: a built-in one's, or a file's")
                make, priors = find_problem(name, self.folder, needs_truth=truth is None)
                check_settings(inspect.signature(make).parameters, settings)

            def environments() -> list[Environment]:
                problem = make(**settings)
                return environments_of(
                    problems.from_prior(problem.structure, truth) if truth else problem, self.seeds
                )

            self._problems[key] = self._attempt(environments, "problem"), truth or priors
        return self._problems[key]

    def _trials(
        self,
        labels: Mapping[str, Any],
        name: str,
        cell: ExperimentDocument,
        environments: list[Environment] | Exception,
        priors: Priors | None,
    ) -> list[Trial] | Exception:
        if isinstance(environments, Exception):
            return environments
        settings = dict((cell.agents or {}).get(name, {}))
        # Cells that differ only in what this agent never reads share its trials.
        read = [
            ("problem",),
            ("truth",),
            ("agents", name),
            *(("priors", block) for block in _blocks(cell, [name])),
        ]
        own = {
            dimension: label
            for (dimension, label), axis in zip(labels.items(), self.axes, strict=True)
            if axis.path[:1] in read or axis.path[:2] in read
        }
        if (key := json.dumps([name, own])) not in self._rows:
            make = self._agent(name, settings, cell, environments[0], priors)
            self._rows[key] = self._attempt(
                lambda: trials_of(own, name, make(), environments, self.seeds), "agents", name
            )
        return self._rows[key]

    def _agent(
        self,
        name: str,
        settings: dict[str, Any],
        cell: ExperimentDocument,
        environment: Environment,
        priors: Priors | None,
    ) -> Callable[[], Any]:
        """Return the function that builds an agent, once the names in its settings are checked."""
        with self._at("agents", name):
            make = find_agent(str(settings.pop("type", name)), environment.structure.unit)
            known = {"share" if key == "structure" else key for key in inspect.signature(make).parameters}
            check_settings(sorted(known), settings)
            if (share := settings.pop("share", "declared")) not in ("declared", "none"):
                raise unknown("value", share, ["declared", "none"], "share")
        if share == "none":
            settings["structure"] = environment.structure.unshare(environment.structure.classes)
        if "priors" in settings:
            settings["priors"] = self._priors(cell, settings["priors"], "agents", name, "priors")
        elif "priors" in known and make not in (PSRL, FlatPSRL):
            settings["priors"] = priors  # a flat agent has other classes than the problem's
        return partial(make, **settings)

    def _priors(self, cell: ExperimentDocument, stated: Any, *path: str) -> Priors:
        """Return the priors that are stated in place, or by the name of a block."""
        if isinstance(stated, Mapping):
            block = replace(self.document, value=stated).validate(PriorsBlock, *path)
        else:
            with self._at(*path):
                if str(stated) not in cell.priors:
                    raise unknown("name in priors", stated, cell.priors)
            block, path = cell.priors[str(stated)], ("priors", str(stated))
        with self._at(*path):
            return block.build()

    def _check_priors_are_used(self, cells: Sequence[ExperimentDocument]) -> None:
        used = {block for cell in cells for block in _blocks(cell, cell.agents or ())}
        for block in cells[0].priors.keys() - used:
            with self._at("priors", block):
                raise InputError(f"nothing uses the priors {block!r}: give an agent 'priors: {block}'")

    def _attempt[Built](self, build: Callable[[], Built], *path: str) -> Built | Exception:
        try:
            with self._at(*path):
                try:
                    return build()
                except (AttributeError, LookupError, TypeError, ValueError) as error:
                    raise InputError(str(error)) from error  # a setting of the wrong kind
        except Exception as error:
            return error

    def _at(self, *path: str) -> Any:
        return self.document.at(*path) if self.in_file else nullcontext()


def _blocks(cell: ExperimentDocument, agents: Iterable[str]) -> set[str]:
    """Return the names of the blocks of priors that the truth and some agents use."""
    stated = [cell.truth, *((cell.agents or {}).get(name, {}).get("priors") for name in agents)]
    return {str(one) for one in stated} & cell.priors.keys()


def _drop_or_raise(cell: GridPoint, asked: bool) -> None:
    """Raise an agent's error, unless it is only the default baseline that does not fit the problem."""
    for position, (name, row) in enumerate(list(cell.trials.items())):
        if isinstance(row, Exception):
            if asked or not position:
                raise row
            warnings.warn(f"{name} is left out: {row}", stacklevel=2)
            del cell.trials[name]
