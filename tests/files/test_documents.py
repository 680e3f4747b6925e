import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_damdp.errors import InputError
from bayes_damdp.files.documents import read_document, write_document
from bayes_damdp.files.schema import Schema


def read(folder, text, name="d.yaml"):
    (folder / name).write_text(text)
    return read_document(folder / name)


def test_labels_stay_what_they_are(tmp_path):
    value = read(tmp_path, "no: [NA, no, on, 007, 1:30, 2024-01-01, '1', 1, 1e-3, 1.10, true]").value
    assert value == {"no": ["NA", "no", "on", "007", "1:30", "2024-01-01", "1", 1, 0.001, 1.1, True]}
    assert value["no"][-2].spelling == "1.10"


def test_numbers_and_booleans_as_python_writes_them(tmp_path):
    value = read(tmp_path, "[.5, -.5e1, +2, 3., True, False, ., +]").value
    assert value == [0.5, -5, 2, 3, True, False, ".", "+"]
    assert value[2].spelling == "+2"


def test_aliases_and_merges(tmp_path):
    assert read(tmp_path, "a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}").value["b"] == {"x": 1, "y": 3}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.yaml", LAUGHS, "aliases stand for more"),
        ("d.yaml", CHAIN, "nests deeper"),
        ("d.yaml", "[" * 100_000, "nest"),
        ("d.json", "[" * 100_000, "nests deeper"),
        ("d.json", "[" * 70 + "]" * 70, "nests deeper"),
        ("d.yaml", "[" + "0," * 600_000 + "]", "lines and commas"),
        ("d.yaml", "a: &a [*a]", "nests deeper"),
        ("d.yaml", "a: 1\nb: *a", "line 2: found undefined alias"),
        ("d.yaml", "a: 1\n[b]: 2", "line 2: a key must be text"),
        ("d.yaml", "a: 1\nb: !!python/name:len", "line 2: the tag"),
        ("d.yaml", "a: 1\na: 2", "line 2: the key 'a' is given twice"),
        ("d.json", '{"a": 1, "a": 2}', "given twice"),
        ("d.json", '{\n"a": }', "line 2"),
        ("d.yaml", "a:\n\tb: 2", r"line 2: .*'\\tb: 2'"),
        ("d.yaml", "a: 1\n---\nb: 2", "several"),
    ],
    ids=lambda value: value[:12],
)
def test_refusals(name, text, message, tmp_path):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, text, name)


class Part(Schema):
    size: float


class Whole(Schema):
    parts: list[Part]


@pytest.mark.parametrize(
    ("part", "message"),
    [("sise: 1", "unknown key 'sise'; the nearest is 'size'"), ("size: x", "number"), ("{}", "missing")],
)
def test_a_schema_names_the_line(part, message, tmp_path):
    with pytest.raises(InputError, match=rf"d.yaml, line 3: parts.1.*{message}"):
        read(tmp_path, f"Parts:\n- size: 1\n- {part}").validate(Whole)


LEAVES = st.none() | st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | st.text("01e.+-no~<é: ")
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text("1a<"), inner), max_leaves=8
)


@given(value=VALUES, name=st.sampled_from(["d.yaml", "d.json"]))
def test_what_is_written_is_read_back(tmp_path, value, name):
    write_document(value, tmp_path / name)
    assert read_document(tmp_path / name).value == value


@given(text=st.text('[]{}:,-?&*!<a1"\n \t\x01'), name=st.sampled_from(["d.yaml", "d.json"]))
def test_any_text_gives_a_value_or_an_input_error(tmp_path, text, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, text, name).validate(Whole)
