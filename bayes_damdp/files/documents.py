"""The one reader and the one writer of YAML and JSON documents."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic
import yaml

from bayes_damdp.errors import InputError, located
from bayes_damdp.files.atomic import write_bytes
from bayes_damdp.files.schema import BadKey
from bayes_damdp.files.text import PathLike, folded, read_text
from bayes_damdp.files.yaml_text import MAX_DEPTH, TOO_DEEP, Plain, from_yaml, line_of, to_yaml

MAX_BYTES = 2**24


@dataclass(frozen=True)
class Document:
    """A file's ``value`` as dicts, lists, text and numbers, with the means to point at a line of it."""

    source: str
    value: Any
    text: str = field(repr=False)

    def keys(self) -> set[str]:
        """Return the keys at the top, as a `Schema` reads them."""
        return set(map(folded, self.value)) if isinstance(self.value, dict) else set()

    def is_generated(self) -> bool:
        """Return whether the text is just what `write_document` makes of the value: nobody typed it."""
        try:
            return self.text.splitlines() == _written(self.value, self.source).splitlines()
        except yaml.representer.RepresenterError:  # a `Numeral`, which only a person writes
            return False

    def at(self, *path: str | int) -> AbstractContextManager[None]:
        """Put `where` before the message of an `InputError` raised inside."""
        return located(lambda: self.where(*path))

    def where(self, *path: str | int) -> str:
        """Return the file and the line of the value that these keys and positions lead to."""
        try:
            line = line_of(self.text, path)
        except yaml.YAMLError:  # the little of JSON that is not YAML
            return self.source
        return f"{self.source}, line {line}"

    def validate[Model: pydantic.BaseModel](self, model: type[Model], *within: str) -> Model:
        """Return the value as a pydantic model, best a `Schema`, or name the first thing that is wrong.

        ``within`` are the keys that lead to the value, where it is only a part of the text.
        """
        try:
            return model.model_validate(self.value)
        except pydantic.ValidationError as errors:
            error = max(errors.errors(include_url=False), key=lambda error: len(error["loc"]))
        path, cause = (*within, *error["loc"]), error.get("ctx", {}).get("error")
        message = (
            "this must be a mapping of keys to values" if error["type"] == "model_type" else error["msg"]
        )
        if error["type"] == "missing":
            path, message = path[:-1], f"the key {path[-1]!r} is missing"
        where = self.where(*path, *([cause.key] if isinstance(cause, BadKey) else []))
        inside = ".".join(map(str, path)) + ": " if path else ""
        raise InputError(f"{where}: {inside}{cause or message}")


def read_document(path: PathLike) -> Document:
    """Read a file as JSON if its name ends in ``.json``, and otherwise as YAML."""
    text = read_text(path, MAX_BYTES)
    try:
        value = _from_json(text) if Path(path).suffix.lower() == ".json" else from_yaml(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not JSON ({error.msg})") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"{error.problem} {error.context or ''}".strip()
        if isinstance(error, yaml.scanner.ScannerError):  # shows a tab or a no-break space for what it is
            problem += f", in {''.join(text.splitlines()[line - 1 : line])!r:.80}"
        raise InputError(f"{path}, line {line}: {problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    return Document(str(path), value, text)


def write_document(value: object, path: PathLike) -> None:
    """Write plain values whole or not at all, as JSON if the name ends in ``.json`` and otherwise YAML."""
    if len(content := _written(value, path).encode()) > MAX_BYTES:
        raise InputError(f"{path} would pass the limit of {MAX_BYTES:,} bytes for a document")
    write_bytes(path, content)


def _written(value: object, path: PathLike) -> str:
    if Path(path).suffix.lower() == ".json":
        return json.dumps(value, ensure_ascii=False) + "\n"
    with located(path):
        return to_yaml(value)


def _from_json(text: str) -> Plain:
    def mapping(pairs: list[tuple[str, Plain]]) -> dict[str, Plain]:
        found: dict[str, Plain] = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value:
                raise InputError(f"the key {key!r} is given twice")
        return found

    try:
        value = json.loads(text, object_pairs_hook=mapping)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        level = [item for item in inner if type(item) in (dict, list)]
    if level:
        raise InputError(TOO_DEEP)
    return value
