"""The one error that bad input raises."""

import difflib
import importlib
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class InputError(ValueError):
    """Input that cannot be used. The message names the node, class, file or line at fault."""


def unknown(what: str, name: object, known: Iterable[object], where: str = "") -> InputError:
    """Return the error for a name that is not among ``known``, pointing to the nearest one."""
    name = name.item() if hasattr(name, "item") else name  # NumPy scalars have noisy reprs
    options = [str(option) for option in itertools.islice(known, 20_000)]
    folded = {option.casefold()[:80]: option for option in options}
    nearest = difflib.get_close_matches(str(name).casefold()[:80], folded, n=1, cutoff=0)
    hint = f"; the nearest is {folded[nearest[0]]!r}" if nearest else ""
    if 1 < len(options) <= 8:
        hint += f" (of {', '.join(options)})"
    return InputError(f"{where + ': ' if where else ''}unknown {what} {name!r:.200}{hint}")


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put ``where``, such as a file's name, before the message of an `InputError` raised inside.

    ``where`` may be a function, which is then called only if there is an error.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{where() if callable(where) else where}: {error}") from error


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an optional extra, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {module}, which is not installed: pip install 'bayes-damdp[{extra}]'"
        ) from error
