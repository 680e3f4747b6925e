"""Node names and the labels of states and actions: their text, order and stored form."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Set
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.intervals import Grid, Interval

type Label = Hashable
type Space = tuple[Label, ...]

MAX_LABELS = 1_000_000
ENDED = "[ended]"
"""The last state of a node that can follow a terminal state, and what a signal then carries."""


def text(label: Label) -> str:
    """Return the text that identifies a label; ``1``, ``1.0`` and ``"1"`` have the same."""
    if type(label) in (str, int):
        return str(label)
    label = _plain(label)
    if isinstance(label, tuple):
        return f"({', '.join(map(text, label))})"
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(label)


def loosely(written: str) -> str:
    """Return a label's text without what people vary in writing it: case, spaces, and ``.0`` after digits."""
    folded = " ".join(unicodedata.normalize("NFKC", written).casefold().split())
    folded = re.sub(r" ?([(,)]) ?", r"\1", folded.replace("\N{MINUS SIGN}", "-"))
    if folded.startswith("("):  # Python, and so pandas, writes a tuple as ('a', 1) or (1,)
        folded = re.sub(r"(?<=[(,])['\"]|['\"](?=[,)])|,(?=\))", "", folded)
    if number := re.fullmatch(r"\+?(-?\d+)(?:[.,](\d*))?", folded):
        return f"{number[1]}.{number[2] or ''}".rstrip("0").removesuffix(".")
    return folded


class Names:
    """Finds labels by their exact text or, where only one fits, as `loosely` reads it or float32 holds it."""

    def __init__(self, labels: Iterable[Label]) -> None:
        self.exact = {text(label): at for at, label in enumerate(labels)}
        self._by_reading: dict[Callable[[str], Hashable], dict[Hashable, int | None]] = {}

    def find(self, written: str) -> int | None:
        """Return a label's position, or None."""
        if written in self.exact:
            return self.exact[written]
        for read in loosely, _narrowed:
            if read not in self._by_reading:
                found = self._by_reading[read] = {}
                for name, at in self.exact.items():
                    key = read(name)
                    found[key] = None if key in found else at
            if (key := read(written)) in self._by_reading[read]:
                return self._by_reading[read][key]
        return None


def _narrowed(written: str) -> Hashable:
    """Return a decimal fraction as float32 rounds it, and other text as it is."""
    fraction = re.fullmatch(r"-?\d{1,6}(\.\d+|(\.\d+)?e-\d\d?)", spelt := loosely(written))
    return np.float32(spelt) if fraction else spelt


def by_name[Value](
    given: Mapping[Any, Value], names: Collection[Label], what: str, where: str, every: bool = True
) -> dict[Label, Value]:
    """Return a mapping in the order of ``names``, whose keys may be any labels written the same."""
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a mapping by {what}, not {type(given).__name__}")
    written, known = {text(name): value for name, value in given.items()}, {text(n): n for n in names}
    for name in written.keys() - known.keys():
        raise unknown(what, name, known, where)
    if every and len(written) < len(known):
        missing = next(name for spelt, name in known.items() if spelt not in written)
        raise InputError(f"{where}: {what} {missing!r} is missing")
    return {name: written[spelt] for spelt, name in known.items() if spelt in written}


def natural_order(label: Label) -> tuple[tuple[Any, ...], str]:
    """Return a sort key that puts ``n2`` before ``n10`` whatever the label's type."""
    name = text(label)
    parts = re.split(r"(\d{1,18})", name)
    return tuple(int(part) if position % 2 else part for position, part in enumerate(parts)), name


def is_number(label: Label) -> bool:
    """Return whether a label is written as a plain number, so that a reading could be taken for it."""
    return re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text(label)) is not None


def is_count(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


@lru_cache(maxsize=256)
def counted(size: int) -> Space:
    """Return the labels 0 to ``size - 1``."""
    return tuple(range(size))


def space(value: Any, where: str, points: int = 0) -> Space:
    """Return the labels that a count or a sequence stands for or, given ``points``, an `Interval`'s grid."""
    if points and isinstance(value, Mapping) and list(value) == ["interval"]:
        value = Interval(*arrays.numbers(value["interval"], f"the interval of {where}", (2,)))
    if points and isinstance(value, Interval):
        return value.grid(points)
    if is_count(value):
        if not 1 <= value <= MAX_LABELS:
            raise InputError(f"{where} must number from 1 to {MAX_LABELS:,}, not {value}")
        return counted(int(value))
    if isinstance(value, str | bytes | Set | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{where} must be a count or an ordered list of labels, not {value!r}")
    labels = tuple(map(from_json, value))
    if not labels:
        raise InputError(f"{where} must have at least one label")
    if not all(isinstance(label, Hashable) and label is not None and label == label for label in labels):
        raise InputError(f"{where} must be hashable labels other than None and NaN")
    if min(len(set(labels)), len(set(map(text, labels)))) < len(labels):
        raise InputError(f"{where} repeat a label")
    if ENDED in labels:
        raise InputError(f"{where} cannot include {ENDED!r}, which stands for what follows a terminal state")
    return labels


def stated(labels: Space) -> int | Space | Interval:
    """Undo `space`."""
    if isinstance(labels, Grid):
        return labels.interval
    numbered = labels == counted(len(labels)) and all(type(label) is int for label in labels)
    return len(labels) if numbered else labels


def declared(labels: Space) -> Space:
    """Return the labels that the user gave: all but `ENDED`."""
    return labels[:-1] if labels[-1] == ENDED else labels


def digest(*parts: object) -> str:
    """Return a hash of plain values and arrays that is the same in every process."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return state.hexdigest()


def spell(labels: Space) -> str:
    """Return a short name for a space: its size, its labels, or its size and a hash of them."""
    if isinstance(labels, Grid):
        return str(labels.interval)
    if labels is counted(len(labels)):
        return str(len(labels))
    names = [text(label) for label in labels]
    if names == [str(number) for number in range(len(names))]:
        return str(len(names))
    listed = ",".join(names)
    if len(listed) <= 24 and all(re.fullmatch(r"[\w.+-]+", name) for name in names):
        return f"{{{listed}}}"
    return f"{len(names)}#{digest(names)[:8]}"


def to_json(label: Label) -> Any:
    """Return a label in a form that JSON keeps; one of any other type is kept as its text."""
    label = _plain(label)
    if isinstance(label, Interval):
        return {"interval": [label.low, label.high]}
    if isinstance(label, tuple):
        return [to_json(part) for part in label]
    return label if isinstance(label, str | int | float) else text(label)


def from_json(value: Any) -> Label:
    """Undo `to_json`."""
    return tuple(map(from_json, value)) if isinstance(value, list | np.ndarray) else _plain(value)


def _plain(label: Any) -> Any:
    """Return a NumPy scalar as Python's. A float32 is the decimal that it prints as, so 0.1 stays 0.1."""
    if not isinstance(label, np.generic):
        return label
    return float(str(label)) if isinstance(label, np.floating) and not label.is_integer() else label.item()
