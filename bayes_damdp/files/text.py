"""The one way that the package reads a user's file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from bayes_damdp.errors import InputError

type PathLike = str | os.PathLike[str]

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def existing(path: PathLike, limit: int) -> Path:
    """Return the path of an ordinary file of at most ``limit`` bytes."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, not {type(path).__name__}")
    if os.path.isdir(path):  # noqa: PTH112 (Path's own tests raise on a name that is too long)
        raise InputError(f"{path} is a folder, not a file")
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"{path}: no such file")
    size = Path(path).stat().st_size
    if size > limit:
        raise InputError(f"{path} has {size:,} bytes, and the limit for such a file is {limit:,}")
    return Path(path)


def read_text(path: PathLike, limit: int) -> str:
    """Return a file's text, from any encoding that Excel or Notepad saves."""
    content = existing(path, limit).read_bytes()
    # Labels and numbers are no natural language, so these settings judge only by what decodes.
    found = from_bytes(
        content, steps=1, chunk_size=1, threshold=10, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if found is None or "\0" in str(found):
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: "
            "save it as UTF-8, or unpack it if it is compressed"
        )
    return str(found)


def folded(key: object) -> str:
    """Return a key or a heading without what people vary: ``Reward range`` becomes ``reward_range``."""
    return "_".join(str(key).casefold().replace("-", " ").split())


@contextmanager
def damaged(path: PathLike, kind: str) -> Iterator[None]:
    """Blame a file for whatever its parser raises inside."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # a damaged file makes these parsers raise almost anything
        raise InputError(f"{path} is damaged or is not {kind} ({error})") from error
