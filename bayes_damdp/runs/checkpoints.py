"""A run's folder: the checkpoints of its trials, and the settings that they belong to.

A trial has one file per piece and one for its state, which says how many pieces count. Each is written
whole or not at all, the state last, so a run can be killed at any moment.
"""

import io
import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import xarray as xr

from bayes_damdp.errors import InputError
from bayes_damdp.files import netcdf, seal
from bayes_damdp.files.atomic import write_bytes
from bayes_damdp.files.folders import OutputFolder
from bayes_damdp.runs.trial import Trial

RESULT = "result.nc"


class Checkpoints:
    """The checkpoints in a folder."""

    def __init__(self, folder: str | os.PathLike[str], source: Mapping[str, Any]) -> None:
        self._output = OutputFolder(folder, "run", [RESULT, "checkpoints"], source)
        self.folder = self._output.path
        self._inside = self.folder / "checkpoints"
        self._manifest = self._inside / "settings.json"
        self._declared: dict[str, Any] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out of the folder. The lock ends with the process, however that ends."""
        if (self.folder / RESULT).exists() and not self._manifest.exists():
            raise self._refusal(f"{RESULT} is there without its checkpoints")
        self._output.subfolder(self._inside.name)
        try:
            held = filelock.FileLock(self._inside / "lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another run is using {self.folder}: wait for it, or choose another folder"
            ) from None
        with held:
            yield

    def restore(self, trials: Sequence[Trial], settings: Mapping[str, Any], length: int) -> None:
        """Give the trials what is stored of them, or refuse if anything stored is not part of this run."""
        stored = {path.stem for path in self._inside.glob("*.state")}
        fingerprints = {trial.name: trial.setup.fingerprint for trial in trials}
        corrected: set[str] = set()
        if stored or (self.folder / RESULT).exists():
            corrected = self._compare(settings, {name: fingerprints.get(name) for name in stored})
        for trial in trials:
            if trial.name in stored and trial.name not in corrected:
                self._load(trial)
            if trial.done > length:
                raise self._refusal(
                    f"it is longer, with {trial.done:,} {trial.environment.structure.unit}s done"
                )
        for path in [*self._inside.glob(".*.partial"), *(self._inside / f"{n}.state" for n in corrected)]:
            path.unlink()
        self._declared = {"settings": settings, "trials": fingerprints}
        self.mark_failed([])

    def mark_failed(self, trials: Sequence[Trial]) -> None:
        """Note the trials that gave no result. They resume like any other, or start again if corrected."""
        failed = [trial.name for trial in trials]
        write_bytes(self._manifest, json.dumps(self._declared | {"failed": failed}).encode())

    def save(self, trial: Trial) -> None:
        """Store a trial's newest piece and its state."""
        _write(self._inside / f"{trial.name}.{len(trial.pieces) - 1}", **trial.pieces[-1])
        progress = np.array([trial.done, len(trial.pieces)])
        loop = trial.setup.host_loop
        memory = loop.environment.memory_of(trial.simulator) if loop and trial.simulator else ""
        _write(self._inside / f"{trial.name}.state", *trial.state or (), progress=progress, memory=memory)

    def finish(self, result: xr.DataTree) -> None:
        """Store the result."""
        with self._output.writing() as draft:
            netcdf.save(result, draft / RESULT)

    def _compare(self, settings: Mapping[str, Any], fingerprints: Mapping[str, str | None]) -> set[str]:
        """Refuse any difference, except in trials that failed; return the names of those that differ."""
        try:
            manifest = json.loads(self._manifest.read_bytes())
            earlier, known, failed = (
                dict(manifest["settings"]),
                dict(manifest["trials"]),
                set(manifest["failed"]),
            )
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise self._refusal(f"{self._manifest.name} is missing or damaged") from None
        for name, value in settings.items():
            if earlier.get(name) != value:
                raise self._refusal(f"{name}: {earlier.get(name)!s:.200}, not {value!s:.200}")
        if None in fingerprints.values():
            raise self._refusal("it has trials that this run lacks, such as more seeds or cells")
        changed = {name for name, fingerprint in fingerprints.items() if known.get(name) != fingerprint}
        if changed - failed:
            raise self._refusal("the problem or simulator, an agent, its priors or the precision differ")
        return changed

    def _load(self, trial: Trial) -> None:
        path = self._inside / f"{trial.name}.state"
        try:
            state = _read(path)
            (done, count), memory = state.pop("progress").tolist(), state.pop("memory").item()
            pieces = [_read(self._inside / f"{trial.name}.{number}") for number in range(count)]
            if sum(len(piece.get("reward", ())) for piece in pieces) != done:
                raise ValueError("its pieces do not add up")
        except (FileNotFoundError, ValueError, KeyError) as error:
            warnings.warn(f"the checkpoint {path} is damaged ({error}): its trial starts again", stacklevel=2)
            path.unlink()
        else:
            trial.done, trial.state, trial.pieces, trial.memory = done, list(state.values()), pieces, memory

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{self.folder} holds a run with other settings ({reason}): choose another folder")


def _write(path: Path, *listed: Any, **named: Any) -> None:
    np.savez(content := io.BytesIO(), *listed, **named)
    write_bytes(path, seal.sealed(content.getbuffer()))


def _read(path: Path) -> dict[str, np.ndarray]:
    if not seal.is_intact(content := path.read_bytes()):
        raise ValueError(f"{path.name} differs from what was saved")
    with np.lib.npyio.NpzFile(io.BytesIO(content)) as arrays:
        return dict(arrays)
