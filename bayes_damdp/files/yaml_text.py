"""YAML text to plain values and back.

Only what is plainly a number, ``true``, ``false`` or ``null`` is one. So ``no``, ``on``, ``NA`` and ``007``
stay text, and so does every key. Only quotes keep the spaces around text. Tags are refused: loading
runs no code.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files.text import folded

MAX_DEPTH = 64
MAX_YAML_ENTRIES = 500_000
"""Lines and commas in a YAML file. JSON, which parses far faster, has only the limit on bytes."""
MAX_ALIASED = 2_000_000
"""Values that a file's aliases may stand for in all."""

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "~": None, "": None}


class Numeral(float):
    """A number that keeps its ``spelling``, since as a label ``1.10`` is not ``1.1``."""

    spelling: str


def from_yaml(text: str) -> Any:
    """Return the value of one YAML document. Raise `yaml.YAMLError` or `InputError` if it has none."""
    _check_entries(text)
    builder = _Builder(_events(text))
    values = (builder.build(event, 0) for event in builder.events)
    value = next(values, None)
    if any(other is not None for other in values):
        raise InputError("it holds several YAML documents: keep one")
    return value


def to_yaml(value: Any) -> str:
    """Return the text that `from_yaml` reads as this value."""
    text = yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )
    _check_entries(text)
    return text


def line_of(text: str, path: Sequence[str | int]) -> int:
    """Return the line that as much of ``path`` as exists leads to."""
    events = _events(text)
    event = next(events, None)
    line = event.start_mark.line if event else 0
    for step in path:
        if not isinstance(event, yaml.CollectionStartEvent):
            break
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        for position, first in enumerate(_inside(events)):
            event = next(events) if is_mapping else first
            if folded(first.value if is_mapping else position) == folded(step):
                line = first.start_mark.line
                break
            _skip(event, events)
        else:
            break
    return line + 1


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as ``1e3``, which is a number here though not in YAML 1.1."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Double quotes escape what other styles would lose: outer spaces of any kind, and line breaks.
        bare = data == data.strip() and data.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if bare else '"')


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(_NUMBER.pattern + "$"), "+-.0123456789")


def _check_entries(text: str) -> None:
    if text.count(",") + text.count("\n") > MAX_YAML_ENTRIES:
        raise InputError(f"it has more than the limit of {MAX_YAML_ENTRIES:,} lines and commas: use JSON")


def _events(text: str) -> Iterator[Any]:
    framing = yaml.StreamStartEvent, yaml.StreamEndEvent, yaml.DocumentStartEvent, yaml.DocumentEndEvent
    return (event for event in yaml.parse(text, _LOADER) if not isinstance(event, framing))


class _Builder:
    """Builds values from the parser's events, so that each limit is met before memory or stack is taken."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events, self.values, self.aliased, self.deepest = events, 0, 0, 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}

    def build(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _refusal(event, f"the tag {event.tag} is not allowed")
        before, outer, self.deepest = self.values, self.deepest, depth
        self.values += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event.value.strip()) if event.implicit[0] else event.value
        else:
            self._reach(event, depth + 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            value = [self.build(e, depth + 1) for e in _inside(self.events)] if is_list else self._map(depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before, self.deepest - depth
        self.deepest = max(outer, self.deepest)
        return value

    def _map(self, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in _inside(self.events):
            if not isinstance(key, yaml.ScalarEvent):
                raise _refusal(key, "a key must be text")
            if (name := key.value.strip() if key.implicit[0] else key.value) in own:
                raise _refusal(key, f"the key {name!r} is given twice")
            value = self.build(next(self.events), depth + 1)
            if name != "<<" or not key.implicit[0]:
                own[name] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise _refusal(key, "<< can merge only mappings")
                merged = part | merged
        return merged | own

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise _refusal(event, str(unknown("anchor", event.anchor, self.anchors)))
        value, size, height = self.anchors[event.anchor]
        self.values, self.aliased = self.values + size, self.aliased + size
        if self.aliased > MAX_ALIASED:
            raise _refusal(event, f"the aliases stand for more than the limit of {MAX_ALIASED:,} values")
        self._reach(event, depth + height)
        return value

    def _reach(self, event: Any, depth: int) -> None:
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise _refusal(event, f"it nests deeper than the limit of {MAX_DEPTH} levels")


def _inside(events: Iterator[Any]) -> Iterator[Any]:
    """Yield the first event of each item of the open list or mapping. The caller consumes the item."""
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        yield event


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _scalar(written: str) -> Any:
    if not _NUMBER.fullmatch(written):
        return _WORDS.get(written, written)
    if written.removeprefix("-").isdigit():
        return int(written)
    if repr(float(written)) == written:
        return float(written)
    number = Numeral(written)
    number.spelling = written
    return number


def _skip(event: Any, events: Iterator[Any]) -> None:
    if isinstance(event, yaml.CollectionStartEvent):
        for inner in _inside(events):
            _skip(inner, events)
