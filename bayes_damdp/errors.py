"""The one error that bad input raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message names the node, class, file or line at fault."""


def unknown(what: str, name: object, known: Iterable[object], where: str = "") -> InputError:
    """Return the error for a name that is not among ``known``, pointing to the nearest one."""
    name = name.item() if hasattr(name, "item") else name  # NumPy scalars have noisy reprs
    options = [str(option) for option in known]
    nearest = difflib.get_close_matches(str(name), options, n=1, cutoff=0)
    hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
    if 1 < len(options) <= 8:
        hint += f" (of {', '.join(options)})"
    return InputError(f"{where + ': ' if where else ''}unknown {what} {name!r}{hint}")
