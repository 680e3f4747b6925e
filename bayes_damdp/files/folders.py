"""Output folders. Each keeps a record of what was written in it, by which command and from what.

A command replaces or removes a file only if the same command wrote it and nobody has changed it since.
"""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from bayes_damdp.errors import InputError
from bayes_damdp.files.atomic import replacing, write_bytes

RECORD = "bayes-damdp-files.json"
SUBFOLDER = "folder"
"""What the record has in place of a subfolder's checksum."""


class Entry(NamedTuple):
    """What the record says of one file. It has two checksums while the file is being replaced."""

    command: str
    source: dict[str, object]
    sha256: list[str]


class OutputFolder:
    """A folder that a command is about to write in. Making one writes nothing, and refuses an unfit folder.

    Parameters
    ----------
    path
        The folder, which need not exist.
    command
        Who writes, such as ``"fit"``.
    names
        The files that the command must be free to write.
    source
        What they are made from, as plain values.
    supersedes
        Given the source of what the command wrote there earlier, whether that may go. By default it may.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        command: str,
        names: Iterable[str],
        source: Mapping[str, object],
        supersedes: Callable[[dict[str, object]], bool] = lambda earlier: True,
    ) -> None:
        self.path, self.command, self.names, self.supersedes = Path(path), command, list(names), supersedes
        self.source: dict[str, object] = json.loads(json.dumps(source, default=str))
        self.written: list[Path] = []
        """Those of ``names`` that `writing` wrote."""
        if not next(
            one for one in (self.path, *self.path.absolute().parents) if os.path.lexists(one)
        ).is_dir():
            raise InputError(f"{path} is not a folder")
        self._checked()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder to write in. If nothing fails, its files replace the command's earlier ones.

        One that is not among ``names``, such as a figure, is left out where its name is taken.
        """
        with self._locked():
            shutil.rmtree(draft := self.path / f".{RECORD}.partial", ignore_errors=True)
            draft.mkdir()
            try:
                yield draft
                self._publish({path.name: path for path in sorted(draft.iterdir()) if _is_output(path)})
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def subfolder(self, name: str) -> Path:
        """Return one of ``names`` as a folder whose whole content is the command's own to manage."""
        if not (self.path / name).is_dir() or name not in read_record(self.path):
            with self._locked():
                self._store(self._checked() | {name: Entry(self.command, self.source, [SUBFOLDER])})
                (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    def _publish(self, drafts: dict[str, Path]) -> None:
        """Record each file before it moves in, so that a kill at any moment leaves none unaccounted for."""
        record = self._checked()
        for name in list(drafts):
            if obstacle := self._obstacle(name, record):
                warnings.warn(f"{self.path / name} {obstacle}, so it is left as it is", stacklevel=2)
                del drafts[name]
        new = {name: Entry(self.command, self.source, [checksum(path)]) for name, path in drafts.items()}
        either = {n: e._replace(sha256=e.sha256 + record[n].sha256) for n, e in new.items() if n in record}
        self._store(record | new | either)
        for name, path in drafts.items():
            with replacing(self.path / name) as temporary:
                shutil.move(path, temporary)
        for path in list(self.path.iterdir()):  # what is left of an earlier time would pass for new
            stale = path.name in record and path.name not in new and path.is_file()
            if stale and not self._obstacle(path.name, record):
                path.unlink()
        self._store({name: entry for name, entry in (record | new).items() if (self.path / name).exists()})
        self.written = [self.path / name for name in self.names if name in new]

    def _checked(self) -> dict[str, Entry]:
        """Return the record, unless one of ``names`` is taken."""
        record = read_record(self.path)
        for name in self.names:
            if obstacle := self._obstacle(name, record):
                raise InputError(f"{self.path / name} {obstacle}: move it away, or choose another folder")
        return record

    def _obstacle(self, name: str, record: Mapping[str, Entry]) -> str | None:
        """Return why a name is taken, if it is."""
        path, entry = self.path / name, record.get(name)
        if not path.exists():
            return None
        if entry is None:
            return "is not on record as written by this package (version 0.1 kept no record)"
        if entry.command != self.command:
            return f"was written by {entry.command}, not by {self.command}"
        if (checksum(path) if path.is_file() else SUBFOLDER) not in entry.sha256:
            return f"has changed since {entry.command} wrote it"
        return None if self.supersedes(entry.source) else "was made from other settings or files"

    def _locked(self) -> filelock.BaseFileLock:
        self.path.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.path / f".{RECORD}.lock")

    def _store(self, record: Mapping[str, Entry]) -> None:
        files = {name: entry._asdict() for name, entry in record.items()}
        write_bytes(self.path / RECORD, json.dumps({"files": files}, indent=1).encode())


def read_record(folder: Path) -> dict[str, Entry]:
    """Return what a folder's record says of each file, by name."""
    if not (path := folder / RECORD).exists():
        return {}
    try:
        return {
            name: Entry(str(entry["command"]), dict(entry["source"]), list(entry["sha256"]))
            for name, entry in json.loads(path.read_bytes())["files"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path} is damaged or is not a folder's record: choose another folder") from None


def checksum(path: Path) -> str:
    """Return a file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_output(path: Path) -> bool:
    """Leave out the record that one writer, such as a report's, keeps inside another's draft."""
    return RECORD not in path.name
