"""YAML text to plain values and back, by PyYAML.

Only what is plainly a number, ``true``, ``false`` or ``null`` is one. So ``no``, ``on``, ``NA`` and ``007``
stay text, and so does every key. Only quotes keep the spaces around text. Tags are refused: loading
runs no code.
"""

import re
from collections.abc import Sequence
from typing import ClassVar

import yaml

from bayes_damdp.errors import InputError
from bayes_damdp.files.text import folded

type Plain = dict[str, Plain] | list[Plain] | str | float | bool | None
"""What a document holds."""

MAX_DEPTH = 64
MAX_YAML_ENTRIES = 500_000
"""Lines and commas in a YAML file. JSON, which parses far faster, has only the limit on bytes."""
MAX_VALUES = 2_000_000
"""Values in a file with each alias written out."""
TOO_DEEP = f"it nests deeper than the limit of {MAX_DEPTH} levels"

_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "~": None, "": None}
_TAG = "tag:yaml.org,2002:"


class Numeral(float):
    """A number that keeps its ``spelling``, since as a label ``1.10`` is not ``1.1``."""

    spelling: str


def from_yaml(text: str) -> Plain:
    """Return the value of one YAML document. Raise `yaml.YAMLError` or `InputError` if it has none."""
    _check_entries(text)
    first, *others = [*yaml.load_all(text, _Loader)] or [None]
    if any(other is not None for other in others):
        raise InputError("it holds several YAML documents: keep one")
    return first


def to_yaml(value: object) -> str:
    """Return the text that `from_yaml` reads as this value. A tuple is a list that is kept on one line."""
    text = yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )
    _check_entries(text)
    return text


def line_of(text: str, path: Sequence[str | int]) -> int:
    """Return the line that as much of ``path`` as exists leads to."""
    start = node = next(yaml.compose_all(text, _Loader), None)
    for step in map(folded, path):
        if not isinstance(node, yaml.CollectionNode):
            break
        pairs = node.value if isinstance(node, yaml.MappingNode) else [(item, item) for item in node.value]
        names = [key.value for key, _ in pairs] if isinstance(node, yaml.MappingNode) else range(len(pairs))
        start, node = dict(zip(map(folded, names), pairs, strict=True)).get(step, (start, None))
    return start.start_mark.line + 1 if start else 1


class _Loader(yaml.CSafeLoader):
    """The safe loader with plainer scalars, text for keys, and limits."""

    depth = 0
    yaml_constructors: ClassVar = {
        _TAG + "str": yaml.CSafeLoader.construct_scalar,
        _TAG + "seq": yaml.CSafeLoader.construct_sequence,
        _TAG + "map": lambda loader, node: loader.construct_mapping(node),
        None: lambda _, node: _refuse(node, f"the tag {node.tag} is not allowed"),
    }

    def resolve(self, kind: type, value: str | None, implicit: tuple[bool, bool]) -> str:  # type: ignore[override]
        if kind is yaml.ScalarNode:
            return "plain" if implicit[0] else _TAG + "str"
        return _TAG + ("seq" if kind is yaml.SequenceNode else "map")

    def descend_resolver(self, parent: yaml.Node | None, index: object) -> None:
        """Count levels as they open, since the composer recurses in C."""
        if parent and self.depth > MAX_DEPTH:
            _refuse(parent, TOO_DEEP)
        self.depth += 1

    def ascend_resolver(self) -> None:
        self.depth -= 1

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Plain:
        """Spare the numbers in a table the bookkeeping that only lists and mappings need."""
        plain = node.tag == "plain" and isinstance(node, yaml.ScalarNode)
        return _scalar(node.value) if plain else super().construct_object(node, deep)

    def construct_document(self, node: yaml.Node) -> Plain:
        if isinstance(node, yaml.CollectionNode):
            _extent(node, 0, {})
        return super().construct_document(node)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Make the keys text before ``<<`` is merged. Merged keys may repeat, so do it once."""
        if node.flow_style == "flat":
            return
        node.flow_style, seen = "flat", set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                _refuse(key, "a key must be text")
            if key.tag == "plain":
                key.value, key.tag = key.value.strip(), _TAG + ("merge" if key.value == "<<" else "str")
            if key.value in seen and key.tag != _TAG + "merge":
                _refuse(key, f"the key {key.value!r} is given twice")
            seen.add(key.value)
        super().flatten_mapping(node)


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as ``1e3``, which is a number here though not in YAML 1.1."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Double quotes escape what other styles would lose: outer spaces of any kind, and line breaks.
        bare = data == data.strip() and data.isprintable()
        return self.represent_scalar(_TAG + "str", data, None if bare else '"')


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(tuple, lambda dumper, row: dumper.represent_sequence(_TAG + "seq", row, True))
_Dumper.add_implicit_resolver(_TAG + "float", re.compile(_NUMBER.pattern + "$"), "+-.0123456789")


def _check_entries(text: str) -> None:
    if text.count(",") + text.count("\n") > MAX_YAML_ENTRIES:
        raise InputError(f"it has more than the limit of {MAX_YAML_ENTRIES:,} lines and commas: use JSON")


def _extent(node: yaml.Node, depth: int, known: dict[yaml.Node, tuple[int, int]]) -> tuple[int, int]:
    """Return a node's number of values and its height with aliases written out, and refuse too much."""
    if node not in known and depth <= MAX_DEPTH:
        items = node.value if isinstance(node, yaml.SequenceNode) else [value for _, value in node.value]
        inner = [_extent(item, depth + 1, known) for item in items if isinstance(item, yaml.CollectionNode)]
        known[node] = (
            len(items) + sum(size for size, _ in inner),
            1 + max((high for _, high in inner), default=0),
        )
    if node not in known or depth + known[node][1] > MAX_DEPTH:
        _refuse(node, TOO_DEEP)
    if known[node][0] > MAX_VALUES:
        _refuse(node, f"the aliases stand for more than the limit of {MAX_VALUES:,} values")
    return known[node]


def _refuse(node: yaml.Node, problem: str) -> None:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _scalar(written: str) -> Plain:
    if not _NUMBER.fullmatch(written := written.strip()):
        return _WORDS.get(written, written)
    if written.removeprefix("-").isdigit():
        return int(written)
    if repr(float(written)) == written:
        return float(written)
    number = Numeral(written)
    number.spelling = written
    return number
