from datetime import datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

from client.data.labelled import read_labelled
from common.data.encoding import DAY, Column, Encoding
from common.data.problems import Problems
from common.kinds.table.dates import parse_dates
from common.kinds.table.features import Calendar
from common.kinds.table.kind import TableKind
from common.settings import DataSettings


def seconds(*texts):
    return np.array(texts, "datetime64[s]").astype(float).tolist()


def read(path, **keys):
    data = DataSettings(name="table", classes=["a", "b"], label="label", columns={"seen": "date"}, **keys)
    rows = read_labelled(path, data, "a", problems := Problems()).rows
    return rows.inputs[:, 0].tolist(), {each.kind: each.message for each in problems.found}


def read_cells(tmp_path, cells, **keys):
    pd.DataFrame({"seen": cells, "label": "a"}).to_csv(tmp_path / "a.csv", index=False)
    return read(tmp_path / "a.csv", **keys)


SPELLINGS = {
    "2024-03-25": "2024-03-25|2024/3/25|25.03.2024|25. 3. 2024|25.03.24|03/25/24|25/3/2024|25-03-2024|20240325"
    "|25 Mar 2024|25-Mar-24|March 25, 2024|Monday, March 25th, 2024|25. März 2024|25 de marzo de 2024|25MAR2024"
    "|2024年3月25日|2024-03-25 00:00:00.000000|3/25/2024 12:00:00 AM",
    "2024-03-25T14:30": "2024-03-25T14:30|2024-03-25 14:30:00Z|2024-03-25T15:30:00+01:00|2024-03-25 09:30:00.000-0500"
    "|25.03.2024, 14:30|03/25/2024 2:30 PM|Mar 25, 2024 at 2:30\u202fp.m.|Mon, 25 Mar 2024 14:30:00 GMT"
    "|2024-03-25 14:29:59.999|25MAR2024:14:30:00|2024-03-25 15:30:00 +01",
    "1970-01-01T15:00": "15:00|15:00:00|3 PM|3:00pm|03:00:00 PM",
    "2024-03-01": "2024-03|Mar 2024|03/2024",
    "1950-12-31": "31.12.50|1950-12-31",
}


@pytest.mark.parametrize(("meant", "texts"), SPELLINGS.items())
def test_every_spelling_gives_the_same_moment(meant, texts):
    dates = parse_dates(pd.Series(texts := texts.split("|")))
    assert dict(zip(texts, np.fmin(*dates[:2]), strict=True)) == dict.fromkeys(texts, *seconds(meant))


def test_what_is_no_date_is_not_read_as_one():
    texts = ["", "2023-02-29", "13/13/2024", "25:61", "13:00 PM", "45322", "2024.5", "may", "12 March", "1-2", "a\nb"]
    assert not parse_dates(pd.Series(texts)).readable().any()


@pytest.mark.parametrize("values", [[datetime(2024, 2, 1, 14, 30), datetime(1965, 1, 2)], [time(14, 30), time(0, 5)]])
def test_csv_excel_and_parquet_agree(tmp_path, values):
    frame = pd.DataFrame({"seen": [*values, None], "label": "a"})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    for row in [("seen", "label"), *((value, "a") for value in (*values, None))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    meant = seconds(*(f"1970-01-01T{each}" if isinstance(each, time) else each for each in values))
    for name in ("a.csv", "a.xlsx", "a.parquet"):
        found, problems = read(tmp_path / name, date_order="day_first")
        np.testing.assert_array_equal(found, [*meant, np.nan])
        assert not problems


def test_an_open_order_stops_and_the_setting_settles_it(tmp_path):
    assert "data.date_order=day_first" in read_cells(tmp_path, ["01/01/2024", "01/02/2024"])[1]["ambiguous_date"]
    assert read_cells(tmp_path, ["01/02/2024"], date_order="day_first") == (seconds("2024-02-01"), {})
    assert read_cells(tmp_path, ["01/02/2024"], date_order="month_first") == (seconds("2024-01-02"), {})
    assert read_cells(tmp_path, ["01.02.2024"]) == (seconds("2024-02-01"), {})


def test_a_column_settles_its_own_order(tmp_path):
    cells, meant = ["01/02/2024", "01/31/2024"], seconds("2024-01-02", "2024-01-31")
    assert read_cells(tmp_path, cells) == (meant, {})
    found, problems = read_cells(tmp_path, cells, date_order="day_first")
    assert (found, [*problems]) == (meant, ["other_date_order"])
    assert 'row 6: "31/01/2024"' in read_cells(tmp_path, [*cells, *cells, "31/01/2024"])[1]["not_a_date"]


def test_the_calendar_knows_weekday_month_and_hour():
    moments = pd.date_range("1901-01-01", "2099-12-31", freq="967h")
    features = Calendar()(torch.tensor([*seconds(*moments.astype(str)), np.nan], dtype=torch.float64)[:, None])
    assert not features[-1].any()
    assert ((features[:-1, :7].argmax(1) + 3) % 7).tolist() == moments.day_of_week.tolist()
    assert (features[:-1, 7:19].argmax(1) + 1).tolist() == moments.month.tolist()
    np.testing.assert_allclose(features[:-1, 19], np.sin(moments.hour / 24 * 2 * np.pi), atol=1e-5)


def test_damaged_dates_stay_whole_days_and_are_written_as_dates():
    column = Column(name="seen", is_date=True)
    rows, encoding = np.arange(-50.0, 50)[:, None] * DAY, Encoding(input_shape=(1,), columns=(column,))
    assert TableKind().damage(rows, encoding, 0.5, np.random.default_rng(0)).sum() > 30
    assert not (rows % DAY).any()
    assert parse_dates(pd.Series([*map(column.as_text, rows[:, 0])])).day_first.tolist() == rows[:, 0].tolist()
    assert TableKind().written_settings(encoding)["columns"] == {"seen": "date"}
