"""The one way that the package writes a file."""

import os
import uuid
from pathlib import Path

from bayes_damdp.errors import InputError


def write_bytes(path: str | os.PathLike[str], content: bytes | memoryview) -> None:
    """Write a file whole or not at all: an existing one is replaced only once the new one is on disk."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder: give the name of a file")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
