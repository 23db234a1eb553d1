"""Ordinary tables that resemble faulty ones, and small sites whose people resemble categories."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support import draft

import fedlnl
from common.data.table_files import read_table
from common.errors import InputError
from fedlnl.onboarding.init import write_profile

ROWS = 36
RANDOM = np.random.default_rng(0)
ROW = np.arange(ROWS)
LABEL, CRP = np.array(["no", "yes"])[ROW % 2], RANDOM.normal(5, 1, ROWS).round(2)
THINGS = ["card", "parcel", "printer", "invoice", "router", "phone"]


def drafted(folder, *sites):
    paths = [folder / f"site{number}.csv" for number in range(len(sites))]
    for path, columns in zip(paths, sites, strict=True):
        pd.DataFrame(columns).to_csv(path, index=False)
    return yaml.safe_load(draft(folder, *paths).read_text())["data"]


@pytest.mark.parametrize(
    "features",
    [
        {"x": ROW},
        {"crp": CRP, "calls": ROW + 1},
        {"weight": 50 + ROW, "x": 150 + 2 * ROW},
        {"fever": np.where(ROW % 7, LABEL, "no"), "cough": np.where(ROW % 9, LABEL, "yes")},
        {"dx": (CRP - 5).round(2), "code_lines": RANDOM.integers(900, size=ROWS)},
        {"power": 60 + ROW % 12 * 37 % 200, "doors": 2 + ROW % 3, "cylinders": 2 + ROW % 4},
        {"customer": np.resize(["new", "old", "trade", "staff", "guest"], ROWS), "household": 1 + ROW % 7},
        {"crp": CRP, "period": [f"FY{2019 + n % 6}" for n in ROW]},
    ],
)
def test_features_that_resemble_ids_people_or_raters_stay(tmp_path, features):
    data = drafted(tmp_path, features | {"label": LABEL})
    assert (set(data["columns"]), data.get("id"), data.get("group")) == (set(features), None, None)


@pytest.mark.parametrize("columns", [{"x": ROW + 1, "crp": CRP}, {"crp": CRP, "Sr. No.": ROW + 1}])
def test_a_short_files_row_numbers_are_known_by_their_place_or_name(tmp_path, columns):
    assert drafted(tmp_path, columns | {"label": LABEL})["columns"] == {"crp": "number"}


@pytest.mark.parametrize("labels", [ROW // 3, np.where(ROW % 2, "Patient was sent home.", "Patient stayed with us.")])
def test_the_last_column_is_the_label_though_it_is_sorted_or_worded(tmp_path, labels):
    assert drafted(tmp_path, {"crp": CRP, "stage": ROW % 5, "result": labels})["label"] == "result"


def test_a_last_column_of_labels_or_of_people_is_asked_about(tmp_path):
    with pytest.raises(InputError, match=r'"kod" may hold the labels, or people.*--label'):
        drafted(tmp_path, {"crp": CRP, "ill": LABEL, "kod": [f"n0144{n % 12:04}" for n in ROW]})
    assert drafted(tmp_path, {"crp": CRP, "ill": LABEL, "patient": [f"P{n % 12}" for n in ROW]})["label"] == "ill"


@pytest.mark.parametrize("header", [list(range(65)), [400.5, 410.2, 420.1, 435, 450, 500, 550, 600, "fruit"]])
def test_a_header_may_be_a_long_or_uneven_series(tmp_path, header):
    values = RANDOM.integers(0, 2 * header[-2], (ROWS, len(header) - 1))
    pd.DataFrame(np.column_stack([values, ROW % 2]), columns=header).to_csv(tmp_path / "a.csv", index=False)
    assert len(read_table(tmp_path / "a.csv")) == ROWS


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("patient", ["Ana Silva", "Bo Chen", "Cy Young", "Di Marco", "Ed Stone", "Flo Rida"]),
        ("patient", [f"P{n}" for n in range(6)]),
        ("fall", [f"K-{10234 + 977 * n}" for n in range(6)]),
        ("dob", [f"19{50 + 7 * n}-03-1{n}" for n in range(6)]),
    ],
)
def test_a_small_sites_few_people_are_not_named(tmp_path, name, keys):
    data = drafted(tmp_path, {name: np.array(keys)[ROW // 6], "crp": CRP, "label": LABEL})
    write_profile(tmp_path / "site0.csv", None, None, tmp_path / "profile.yaml")
    assert (data["group"], data["columns"]) == (name, {"crp": "number"})
    assert keys[0] not in (tmp_path / "profile.yaml").read_text()


def test_the_label_spelled_out_is_no_feature(tmp_path):
    columns = {"crp": CRP, "colour": np.where(ROW % 2, "red", "blue"), "label": ROW % 2, "label_text": LABEL}
    assert list(drafted(tmp_path, columns)["columns"]) == ["colour", "crp"]


def test_a_tiny_site_does_not_turn_categories_into_text(tmp_path):
    schools = np.resize(["Some college but no degree", "Left school at sixteen", "Bachelor of arts"], ROWS)
    columns = {"school": schools, "crp": CRP, "label": LABEL}
    data = drafted(tmp_path, columns, {name: cells[:12] for name, cells in columns.items()})
    assert data["columns"]["school"] == sorted(set(schools))


def test_subjects_that_repeat_are_texts_and_no_people(tmp_path):
    subjects = [f"{THINGS[n % 6]} came {['late', 'broken'][n // 6 % 2]} again" for n in ROW]
    data = drafted(tmp_path, {"subject": subjects, "crp": CRP, "label": LABEL})
    assert (data["columns"]["subject"], data.get("group")) == ("text", None)


@pytest.mark.parametrize("form", ["{} {}", "New {} For Old {}"])
def test_the_only_column_to_learn_from_is_text_however_it_looks(tmp_path, form):
    cells = [form.format(THINGS[n % 6], THINGS[n // 6]).title() for n in ROW]
    assert drafted(tmp_path, {"x": cells, "label": LABEL})["columns"] == {"x": "text"}


@pytest.mark.parametrize(("first", "warnings"), [("r0", 1), ("Total", 0)])
def test_a_row_of_totals_is_pointed_out(tmp_path, first, warnings):
    (tmp_path / "a.csv").write_text(f"kind,x,label\n{first},1,0\nr1,2,1\nr2,4,1\nTotal,7,2\n")
    found = [each.message for each in read_table(tmp_path / "a.csv").problems]
    assert sum("row 5 looks like a row of totals" in each for each in found) == warnings


def test_predict_names_the_rows_that_it_leaves_out(tmp_path, caplog):
    pd.DataFrame({"crp": CRP, "label": LABEL}).to_csv(tmp_path / "a.csv", index=False)
    fedlnl.train("runtime.workers=0", "threads=1", config=draft(tmp_path, tmp_path / "a.csv"), out=tmp_path / "run")
    (tmp_path / "new.csv").write_text("crp,label\n4.5,no\ncrp,label\n5.5,no\n")
    assert len(fedlnl.load(tmp_path / "run").predict(tmp_path / "new.csv")) == 2
    assert "the header comes again in 1 row" in caplog.text


def test_ids_and_labels_alone_may_be_a_list_of_files(tmp_path):
    with pytest.raises(InputError, match="If the table lists files, give their folder"):
        drafted(tmp_path, {"id": ROW, "label": LABEL})
