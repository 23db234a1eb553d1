"""Columns of plain numbers are read all at once, with the same result as one by one."""

import numpy as np
import pandas as pd
import pytest

from common.data.encoding import Column
from common.data.index import ColumnFinder
from common.data.plain_numbers import plain_columns
from common.data.problems import Problems
from common.data.reading import Reading
from common.data.table import Table
from common.data.table_files import from_frame, read_table
from common.kinds.table.cells import encode_table
from common.kinds.table.profile import profile_table

ROWS = 60


def test_by_hand():
    cells = {
        "point": ["1.5", "NA", "-1.234", "2e3"],
        "comma": ["1,234", "0,125", "", "7"],
        "whole": ["1", "0", "?", "12"],
        "padded": ["01", "2", "3", "4"],
        "both": ["1.5", "1,5", "1", "1"],
        "huge": ["1e39", "1", "1", "1"],
        "empty": ["", "", "-", ""],
    }
    found = plain_columns(pd.DataFrame(cells, dtype="str"), {})
    assert {name: each.style for name, each in found.items()} == {"point": "point", "comma": "comma", "whole": None}
    np.testing.assert_array_equal(found["point"].values, [1.5, np.nan, -1.234, 2000])
    np.testing.assert_array_equal(found["comma"].values, [1.234, 0.125, np.nan, 7])
    assert [found["comma"].proving.tolist(), found["comma"].ambiguous.tolist()] == [[0, 1, 0, 0], [1, 0, 0, 0]]


def columns(rng):
    people = np.repeat(np.arange(1, ROWS // 2 + 1), 2)
    return {
        "dose": rng.normal(size=ROWS).round(2),
        "thousands": 1 + rng.integers(1, 10, ROWS) * 0.111,
        "tiny": rng.random(ROWS) * 1e-7,
        "change": rng.integers(-50, 50, ROWS),
        "flag": rng.integers(2, size=ROWS),
        "count": rng.poisson(3, ROWS),
        "running": np.arange(ROWS) + 1,
        "who": people + 100,
        "few": np.repeat(np.arange(1, 7), ROWS // 6),
        "patient": np.repeat(np.arange(501, 507), ROWS // 6),
        "zip code": rng.choice([10115, 80331], ROWS),
        "icd": rng.choice([250.1, 401.9], ROWS),
        "day": rng.choice([20240131, 20240201], ROWS),
        "sample id": rng.permutation(ROWS) + 0.5,
        "word": rng.choice(["a", "b"], ROWS),
    }


@pytest.mark.parametrize("seed", range(18))
def test_profiles_and_rows_are_as_without_the_short_cut(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {name: each for name, each in columns(rng).items() if rng.random() < 0.4 or name == "thousands"}
    )
    frame = frame.round(10).mask(rng.random(frame.shape) < 0.05 * (seed % 2)).convert_dtypes()
    frame["label"] = frame.get("flag", pd.Series(np.arange(ROWS) % 2)).fillna(0) if seed % 4 else ["ill", "well"] * 30
    path, reading = tmp_path / "north.csv", Reading(decimal=["auto", "auto", "auto", "point", "comma"][seed % 5])
    frame.to_csv(path, index=False, **[{}, {"sep": ";", "decimal": ","}, {"decimal": ","}][seed % 3])
    used, listed = rng.random(ROWS) < 0.8, [Column(name=name) for name in frame.columns[:-1]]

    def outcome():
        table, problems = from_frame(frame, "north") if seed > 14 else read_table(path), Problems()
        rows = encode_table(ColumnFinder(table, {}, problems), listed, reading, used)
        return len(table.plain), profile_table(path, table, reading), rows.tobytes(), problems.found

    plain, *at_once = outcome()
    monkeypatch.setattr(Table, "plain", {})
    assert plain
    assert outcome() == (0, *at_once)
