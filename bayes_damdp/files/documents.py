"""The one reader and the one writer of YAML and JSON documents.

In YAML, only what JSON would also read as a number, ``true``, ``false`` or ``null`` is one. So ``no``,
``on``, ``NA`` and ``007`` stay text, and so does every key. Tags are refused: loading runs no code.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic
import yaml

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files.atomic import write_bytes
from bayes_damdp.files.text import PathLike, read_text

MAX_BYTES = 2**24
MAX_DEPTH = 64
MAX_YAML_ENTRIES = 500_000
"""Lines and commas in a YAML file. JSON, which parses far faster, has only the limit on bytes."""
MAX_ALIASED = 2_000_000
"""Values that a file's aliases may stand for in all."""

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class Numeral(float):
    """A number that keeps its ``spelling``, since as a label ``1.10`` is not ``1.1``."""

    spelling: str


class Schema(pydantic.BaseModel):
    """A mapping in a document. Its keys may be in any case, and an unknown one is an error."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        names, found = [about.alias or name for name, about in cls.model_fields.items()], {}
        for key, value in given.items():
            name = key if key in names else _folded(key)
            if name in found:
                raise _BadKey(key, f"the key {name!r} is given twice")
            if name not in names and cls.model_config["extra"] == "forbid":
                raise _BadKey(key, str(unknown("key", key, names)))
            found[name] = value
        return found


class _BadKey(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class Document:
    """A file's ``value`` as dicts, lists, text and numbers, with the means to point at a line of it."""

    source: str
    value: Any
    text: str = field(repr=False)

    def where(self, *path: str | int) -> str:
        """Return the file and the line of the value that these keys and positions lead to."""
        try:
            line = _line(_events(self.text), path)
        except yaml.YAMLError:  # the little of JSON that is not YAML
            return self.source
        return f"{self.source}, line {line}"

    def validate[Model: pydantic.BaseModel](self, model: type[Model]) -> Model:
        """Return the value as a pydantic model, best a `Schema`, or name the first thing that is wrong."""
        try:
            return model.model_validate(self.value)
        except pydantic.ValidationError as errors:
            error = max(errors.errors(include_url=False), key=lambda error: len(error["loc"]))
        path, cause = error["loc"], error.get("ctx", {}).get("error")
        message = (
            "this must be a mapping of keys to values" if error["type"] == "model_type" else error["msg"]
        )
        if error["type"] == "missing":
            path, message = path[:-1], f"the key {path[-1]!r} is missing"
        where = self.where(*path, *([cause.key] if isinstance(cause, _BadKey) else []))
        inside = ".".join(map(str, path)) + ": " if path else ""
        raise InputError(f"{where}: {inside}{cause or message}")


def read_document(path: PathLike) -> Document:
    """Read a file as JSON if its name ends in ``.json``, and otherwise as YAML."""
    text = read_text(path, MAX_BYTES)
    try:
        value = _from_json(text) if Path(path).suffix.lower() == ".json" else _from_yaml(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not JSON ({error.msg})") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem} {error.context or ''}".strip()) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    return Document(str(path), value, text)


def write_document(value: Any, path: PathLike) -> None:
    """Write plain values whole or not at all, as JSON if the name ends in ``.json`` and otherwise YAML."""
    if Path(path).suffix.lower() == ".json":
        text = json.dumps(value, ensure_ascii=False) + "\n"
    else:
        text = yaml.dump(
            value, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
        )
        if _entries(text) > MAX_YAML_ENTRIES:
            raise InputError(f"{path} would pass the limit of {MAX_YAML_ENTRIES:,} entries: write JSON")
    if len(content := text.encode()) > MAX_BYTES:
        raise InputError(f"{path} would pass the limit of {MAX_BYTES:,} bytes for a document")
    write_bytes(path, content)


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as ``1e3``, which is a number here though not in YAML 1.1."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(_NUMBER.pattern + "$"), "-0123456789")


def _from_json(text: str) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value:
                raise InputError(f"the key {key!r} is given twice")
        return found

    too_deep = InputError(f"it nests deeper than the limit of {MAX_DEPTH} levels")
    try:
        value = json.loads(text, object_pairs_hook=mapping)
    except RecursionError:
        raise too_deep from None
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        level = [item for item in inner if type(item) in (dict, list)]
    if level:
        raise too_deep
    return value


def _entries(text: str) -> int:
    return text.count(",") + text.count("\n")


def _events(text: str) -> Iterator[Any]:
    framing = yaml.StreamStartEvent, yaml.StreamEndEvent, yaml.DocumentStartEvent, yaml.DocumentEndEvent
    return (event for event in yaml.parse(text, _LOADER) if not isinstance(event, framing))


def _from_yaml(text: str) -> Any:
    if _entries(text) > MAX_YAML_ENTRIES:
        raise InputError(f"it has more than the limit of {MAX_YAML_ENTRIES:,} lines and commas: use JSON")
    builder = _Builder(_events(text))
    values = (builder.build(event, 0) for event in builder.events)
    value = next(values, None)
    if any(other is not None for other in values):
        raise InputError("it holds several YAML documents: keep one")
    return value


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
            value = _scalar(event.value) if event.implicit[0] else event.value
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
            if key.value in own:
                raise _refusal(key, f"the key {key.value!r} is given twice")
            value = self.build(next(self.events), depth + 1)
            if key.value != "<<" or not key.implicit[0]:
                own[key.value] = value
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
    if not (found := _NUMBER.fullmatch(written)):
        return _WORDS.get(written, written)
    if not (found[2] or found[3]):
        return int(written)
    if repr(float(written)) == written:
        return float(written)
    number = Numeral(written)
    number.spelling = written
    return number


def _folded(key: object) -> str:
    return "_".join(str(key).casefold().replace("-", " ").split())


def _line(events: Iterator[Any], path: Sequence[str | int]) -> int:
    """Return the line that as much of ``path`` as exists leads to."""
    event = next(events, None)
    line = event.start_mark.line if event else 0
    for step in path:
        if not isinstance(event, yaml.CollectionStartEvent):
            break
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        for position, first in enumerate(_inside(events)):
            event = next(events) if is_mapping else first
            if _folded(first.value if is_mapping else position) == _folded(step):
                line = first.start_mark.line
                break
            _skip(event, events)
        else:
            break
    return line + 1


def _skip(event: Any, events: Iterator[Any]) -> None:
    if isinstance(event, yaml.CollectionStartEvent):
        for inner in _inside(events):
            _skip(inner, events)
