"""JSON Lines, Parquet and xlsx: formats that store numbers, dates and formulas as such."""

import datetime
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest

from common.data.index import ColumnFinder
from common.data.names import NameIndex
from common.data.problems import Problems
from common.data.reading import Reading
from common.data.table_files import from_frame, read_table
from common.errors import InputError
from common.kinds import describe


def workbook(path, rows, replacements=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {
            name: archive.read(name).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
            for name in archive.namelist()
        }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            for old, new in replacements:
                content = content.replace(old, new)
            archive.writestr(name, content)
    return path


def problems_of(table, *columns):
    finder = ColumnFinder(table, {}, Problems())
    for name in columns:
        finder.get(name)
    return [(problem.severity, problem.kind) for problem in finder.problems.found]


def test_typed_cells_are_alike_from_every_format(tmp_path):
    frame = pd.DataFrame(
        {
            "id": [12345678901234.0, 7.0],
            "dose": [Decimal("1.234"), Decimal("2.125")],
            "day": [datetime.date(2024, 1, 2), datetime.date(2024, 12, 31)],
            "moment": [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 2, 10, 30, 0, 500_000)],
            "hour": [datetime.time(9, 5), datetime.time(23, 0)],
            "label": ["1.5", "b"],
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    workbook(tmp_path / "a.xlsx", [list(frame), *frame.to_numpy().tolist()])
    for table in (from_frame(frame, "a"), read_table(tmp_path / "a.parquet"), read_table(tmp_path / "a.xlsx")):
        assert table.cells.to_numpy().tolist() == [
            ["12345678901234", "1.234", "2024-01-02", "2024-01-02", "09:05:00", "1.5"],
            ["7", "2.125", "2024-12-31", "2024-01-02T10:30:00.5", "23:00:00", "b"],
        ]
        assert [bool(table.typed_cells(name).any()) for name in frame] == [True] * 5 + [False]


def test_each_cell_of_a_mixed_column_has_its_own_type(tmp_path):
    workbook(tmp_path / "a.xlsx", [["x", "label"], [1.234, "a"], ["1.234", "b"]])
    (tmp_path / "a.jsonl").write_text('{"x": 1.234}\n{"x": "1.234"}\n')
    frame = from_frame(pd.DataFrame({"x": [1.234, "1.234"]}), "a")
    for table in (read_table(tmp_path / "a.xlsx"), read_table(tmp_path / "a.jsonl"), frame):
        assert (table.cells["x"].tolist(), table.typed_cells("x").tolist()) == (["1.234"] * 2, [True, False])


def test_earlier_spellings_of_ids_and_categories_still_match():
    index = NameIndex(["1.2345678901234e+13", "2024-01-02 00:00:00", "2024-01-02 10:30:00.000000"])
    assert [index.find(text) for text in ("12345678901234", "2024-01-02", "2024-01-02T10:30:00")] == [0, 1, 2]
    assert NameIndex(["12000000000000"]).find("1.2E+13") is None


def test_ids_that_floating_point_has_rounded_are_pointed_out(tmp_path):
    pd.DataFrame({"id": [2.0**60, 1.0], "whole": [2**60 + 1, 1]}).to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert table.cells.iloc[0].tolist() == [str(2**60), str(2**60 + 1)]
    assert (problems_of(table, "id"), problems_of(table, "whole")) == ([("warning", "rounded_number")], [])


@pytest.mark.parametrize("replacements", [(), [(b"<v/>", b"<v>0</v>")]])
def test_formulas_without_stored_values_stop_whoever_uses_them(tmp_path, replacements):
    path = workbook(tmp_path / "a.xlsx", [["x", "twice", "label"], [1, "=A2*2", "a"], [2, "=A3*2", "b"]], replacements)
    table = read_table(path)
    assert (problems_of(table, "twice"), problems_of(table, "x", "label")) == ([("error", "uncomputed_formula")], [])
    with pytest.raises(InputError, match=r'row 2: column "twice" has 2 cells with a formula .* save it again'):
        describe(path, Reading())


def test_stored_results_are_read_and_error_values_are_named(tmp_path):
    stored = [(b"A2*2</f><v/>", b"A2*2</f><v>2</v>"), (b'"B3"><f>', b'"B3" t="str"><f>')]
    rows = [["x", "twice", "label"], [1, "=A2*2", "a"], [2, '=""', "b"], ["#N/A", 6, "a"]]
    table = read_table(workbook(tmp_path / "a.xlsx", rows, stored))
    assert table.cells["twice"].tolist() == ["2", "", "6"]
    assert problems_of(table, "x", "twice") == [("warning", "error_value")]


def test_json_lines_as_tools_write_them(tmp_path):
    lines = [
        '\ufeff{"id": 123456789012345678901, "text": "a\\nb\u2028c \\ud83d", "label": ["pos"], "meta": {"n": 2.0}}',
        "",
        '{"label": [], "id": 2, "seen": true, "text": null, "tags": ["a", "é"]}',
    ]
    (tmp_path / "a.ndjson").write_bytes("\r\n".join(lines).encode())
    table = read_table(tmp_path / "a.ndjson")
    assert table.cells.to_dict("list") == {
        "id": ["123456789012345678901", "2"],
        "text": ["a\nb\u2028c ?", ""],
        "label": ["pos", ""],
        "meta.n": ["2", ""],
        "seen": ["", "true"],
        "tags": ["", '["a", "é"]'],
    }
    assert table.where(1).endswith("row 3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": ', "line 2"),
        ('[{"a": 1}]', "line 1: it is not an object"),
        ("\n", "is empty"),
        ('{"a":' * 10**5, "too deep"),
    ],
    ids=["cut", "array", "empty", "deep"],
)
def test_wrong_json_lines_are_explained(tmp_path, text, message):
    (tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.jsonl")
