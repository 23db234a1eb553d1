import numpy as np
import openpyxl
import pandas as pd
import pytest

from client.data.labelled import read_labelled
from common.data.numbers import parse_numbers
from common.data.problems import Problems
from common.settings import DataSettings


def read(path, kind="number", **keys):
    data = DataSettings(name="table", classes=["a", "b"], label="label", columns={"x": kind}, **keys)
    rows = read_labelled(path, data, "a", problems := Problems()).rows
    return rows.inputs[:, 0].tolist(), [each.kind for each in problems.found]


def written(tmp_path, *cells):
    pd.DataFrame({"x": cells, "label": "a"}).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


@pytest.mark.parametrize(
    ("style", "meant"),
    [
        ("point", {"$1,200.50": 1200.5, "-$5": -5, "$-5": -5, "($1,200)": -1200, "$ (5)": -5, "₹1,23,456": 123456}),
        ("point", {"CHF 1'200.50": 1200.5, "12 USD": 12, "<0.5": 0.5, ">= 90": 90, "≤.5": 0.5, "007": 7, "5 %": 0.05}),
        (
            "comma",
            {"1.200,50\u00a0€": 1200.5, "-5,00 €": -5, "R$ 1.200": 1200, "1 200 kr": 1200, "<0,5": 0.5, "7,50-": -7.5},
        ),
    ],
)
def test_money_and_limits_are_numbers(style, meant):
    assert dict(zip(meant, parse_numbers(pd.Series([*meant]), style)[0], strict=True)) == meant


def test_ranges_and_units_are_not():
    assert parse_numbers(pd.Series(["$11-$25k", "$5k", "<", "$", "12 kg", "1$2", "(5", "<=50K"]), "point")[1].all()


def test_a_decimal_comma_leaves_stored_numbers_alone(tmp_path):
    book = openpyxl.Workbook()
    for row in [("x", "label"), (1.234, "a"), ("1.234", "a"), ("2,5", "a"), (0.5, "a")]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    pd.DataFrame({"x": [1.234], "label": "a"}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.xlsx", decimal="comma") == read(tmp_path / "a.xlsx") == ([1.234, 1234, 2.5, 0.5], [])
    assert read(tmp_path / "a.parquet", decimal="comma") == ([1.234], [])


def test_a_file_with_the_other_mark_is_read_only_where_that_is_safe(tmp_path):
    assert read(written(tmp_path, "2,5", "7"), decimal="point") == ([2.5, 7], [])
    assert read(written(tmp_path, "2,5", "1,234"), decimal="point")[1] == ["ambiguous_number"]


def test_money_is_not_guessed(tmp_path):
    assert read(written(tmp_path, "€1.200", "€900"))[1] == ["ambiguous_number"]
    assert read(written(tmp_path, "€12", "$9")) == ([12, 9], ["mixed_currencies"])


def test_spellings_are_merged_with_a_warning_unless_each_is_listed(tmp_path):
    path = written(tmp_path, "AA", "Aa", "aa")
    assert read(path, ["AA"]) == ([0, 0, 0], ["merged_category"])
    found, problems = read(path, ["AA", "Aa", "aa"])
    np.testing.assert_array_equal(found, [0, 1, 2])
    assert not problems
