import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import limits, read_table, write_table

CLEAN = "name,size\nZürich,0.5\nNA,1234.25\n007,\n"


def read(path):
    table = read_table(path, ["name", "size"])
    return table.texts("name"), table.numbers("size")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        'Sizes, by name\n\n Name , SIZE ,note\n Zürich , 0.5,x\n,,\n\nNA, "1,234.25"\n007\n  \n'.encode(),
        CLEAN.replace("007,", "007,#DIV/0!").encode(),
        f"Größen für Zürich\n{CLEAN}".encode("utf-8-sig"),
        "sep=;\nsize;name\n50%;Zürich\n1.234,25;NA\nn/a;007".encode(),
    ],
)
def test_files_as_people_save_them(content, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    np.testing.assert_equal(read(tmp_path / "t.csv"), (["Zürich", "NA", "007"], [0.5, 1234.25, np.nan]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('Title\nname,size\n"a\nb",1\n\nc,inf\n', "line 6: the size 'inf' is not a finite"),
        ("name,size\na,1\nb,big\n", "line 3: the size 'big' is not a number"),
        ("name,size\na,0,5\n", "line 2 has 3 cells"),
        ('name,size\n"a,1\nb,2\n', "line 2 opens a quote"),
        ("name\tsize\na\t1,234\n", "line 2: .* decimal mark or a thousands"),
        ("name;size\na;950\nb;1.200\n", "line 3: .* decimal mark or a thousands"),
        ("name;size\na;0,5\nb;0.5\n", "line 3: .* another decimal mark"),
        ("name,sise\n", "no column 'size'.* has name, sise"),
        ("name,size,Size\n", "two columns"),
        ("Ort;Wert\nx;1,5\n", "line 1: there is no column 'name'.* has Ort, Wert"),
        ("", "no column 'name'"),
        ("name,size\na,1\n\0", "is not text in UTF-8"),
    ],
)
def test_a_bad_or_ambiguous_file_is_named_with_its_line(content, message, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_formulas_stay_text_and_come_back(suffix, tmp_path):
    names, path = ["=1+1", "'=x", "@a", "+b", "-30", "007", "#N/A", 'é,"', (1, 0)], tmp_path / f"t.{suffix}"
    write_table(pd.DataFrame({"name": names, "size": -np.arange(9) / 8, "=h": 0}), path)
    np.testing.assert_equal(read(path), ([*names[:-1], "(1, 0)"], -np.arange(9) / 8))
    if suffix == "xlsx":
        assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s", "n"}
    elif suffix == "csv":
        assert path.read_text("utf-8-sig").startswith("name,size,'=h\n'=1+1,")


@pytest.mark.parametrize(
    ("stored", "flag", "size"),
    [
        ('"><f>1+1</f><v>2</v>', "1", 2),
        ('"><f>1-1</f><v>0</v>', "0", 0),
        ('" t="str"><f>""</f><v></v>', "0", np.nan),
        ('"><f>1+1</f><v/>', "0", None),
        ('"><f>1+1</f><v>0</v>', "1", None),
    ],
)
def test_a_formula_counts_by_its_result_and_is_refused_without_one(stored, flag, size, tmp_path):
    write_table(pd.DataFrame({"name": ["a", "b"], "size": [1, 77]}), tmp_path / "plain.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "plain.xlsx") as plain,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w") as edited,
    ):
        for name in plain.namelist():
            part = plain.read(name).decode().replace('" t="n"><v>77</v>', stored)
            edited.writestr(name, part.replace('fullCalcOnLoad="1"', f'fullCalcOnLoad="{flag}"'))
    if size is None:
        with pytest.raises(InputError, match="cell B3: this formula has not been calculated"):
            read(tmp_path / "t.xlsx")
    else:
        np.testing.assert_equal(read(tmp_path / "t.xlsx"), (["a", "b"], [1, size]))


@pytest.mark.parametrize("kind", ["float32", "Float32", "float32[pyarrow]", "category", object])
def test_float32_labels_are_read_as_they_were_written(kind, tmp_path):
    names = pd.Series(list(np.float32([0.1, 2, np.nan])), dtype=kind)
    frame = pd.DataFrame({"name": names, "size": 1})
    frame.to_parquet(tmp_path / "t.parquet")
    write_table(frame, tmp_path / "t.xlsx")
    assert (
        read(frame)[0] == read(tmp_path / "t.parquet")[0] == read(tmp_path / "t.xlsx")[0] == ["0.1", "2", ""]
    )


@pytest.mark.parametrize("name", ["浑辉绸堪浑辉绸堪浑", "\N{MINUS SIGN}4", "°°°§§", "naïve €5", "→", "ÄÖÜ"])
def test_utf8_that_looks_like_no_language_is_still_utf8(name, tmp_path):
    (tmp_path / "t.csv").write_text("name,size\n" + f"{name},1\n" * 9, "utf-8")
    assert read(tmp_path / "t.csv")[0] == [name] * 9


def test_limits_are_met_before_the_content_is_read(tmp_path, monkeypatch):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 10_000)
    write_table(pd.DataFrame({"name": range(9), "size": 0}), tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "MAX_SHEET_BYTES", 5000)
    monkeypatch.setattr(limits, "MAX_ROWS", 8)
    for suffix in "csv", "xlsx", "parquet":
        with pytest.raises(InputError, match="limit"):
            read(tmp_path / f"t.{suffix}")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@settings(max_examples=60)
@given(
    at=st.floats(0, 1),
    cut=st.integers(0, 9),
    junk=st.binary(max_size=6) | st.text(',;"\n\r.1e-%').map(str.encode),
)
def test_any_damage_gives_a_table_or_an_input_error(tmp_path, suffix, at, cut, junk):
    whole, path = tmp_path / f"whole.{suffix}", tmp_path / f"t.{suffix}"
    if not whole.exists():
        write_table(pd.DataFrame({"name": ["a", "b"], "size": [0.5, 2]}), whole)
    content = whole.read_bytes()
    start = int(at * len(content))
    path.write_bytes(content[:start] + junk + content[start + cut :])
    try:
        names, sizes = read(path)
    except InputError:
        return
    assert len(names) == len(sizes)


HOURS = pd.date_range("2026-01-02", periods=60, freq="h")
MONTHS = pd.date_range("2024-01-01", periods=30, freq="MS")


@pytest.mark.parametrize(
    ("times", "form"),
    [
        *((HOURS.delete(5), form) for form in ("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%Y%m%d%H%M")),
        *((MONTHS, form) for form in ("%d/%m/%Y", "%m/%d/%Y", "%b %Y", "%Y%m", "%d%m%Y", "%Y-%m")),
        *((HOURS[::24], form) for form in ("%d.%m.%y", "%d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d")),
    ],
)
def test_dates_in_any_order_of_rows_and_of_day_and_month(times, form):
    cells = [*times.strftime(form)[::-1], "n/a", *times.strftime(form)]
    found = read_table(pd.DataFrame({"time": cells, "other": 0})).dates("time")
    np.testing.assert_array_equal(found, times[::-1].insert(len(times), pd.NaT).append(times))


def test_what_is_no_date_or_could_be_two_is_not_guessed():
    def dates(*cells):
        return read_table(pd.DataFrame({"time": cells})).dates("time")

    assert dates("May", "June") is dates(1, 2) is dates(*range(1_901_010_100, 1_901_010_220)) is None
    with pytest.raises(InputError, match="row 0: the time '01/02/2026' could be 02 January 2026 or 01 Feb"):
        dates("01/02/2026", "02/01/2026", "05/01/2026")
    with pytest.raises(InputError, match="row 1: the time '2026-02-30' is not a date"):
        dates("2026-02-28", "2026-02-30")
