"""Settings for a process that is the command's own. Importing the package makes none of them."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_YOUNG_OBJECTS = 100_000
"""New objects between collections, in the command's own process."""


def prepare() -> None:
    """Make the command start and end sooner, unless JAX is in use, and so this is someone else's process."""
    if "jax" in sys.modules:
        return
    keep_compiled_code()
    os.environ["MPLBACKEND"] = "agg"  # figures go to files, so no window system need be tried
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)


@contextmanager
def importing() -> Iterator[None]:
    """Keep the collector from walking what the libraries imported inside create, which never dies."""
    if gc.get_threshold()[0] != _YOUNG_OBJECTS:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_compiled_code() -> None:
    """Give JAX a cache between runs, unless it has been given one."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError, RuntimeError):  # with no home to write to, code is compiled each time
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bayes-damdp", "jax")
            folder.mkdir(parents=True, exist_ok=True)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
