from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import draft

from common.data.reading import Reading
from common.data.table_files import from_frame
from common.kinds.table.profile import profile_table
from fedlnl.config.draft import draft_data
from fedlnl.config.resolve import resolve_settings
from fedlnl.onboarding.check import check_site
from fedlnl.onboarding.init import write_profile

ROWS, PEOPLE = 180, 30
RANDOM = np.random.default_rng(0)
PERSON = np.arange(ROWS) // 6
LABEL = RANDOM.choice(["no", "yes"], ROWS)
BIRTHS = (np.datetime64("1935-01-01") + RANDOM.integers(0, 20_000, PEOPLE)).astype(str)
NAMES = [f"{first}a {last}son" for first in ("An", "Ev", "Id", "Ol", "Un") for last in "BDGKLM"]


def drawn(*values, p=None):
    return np.random.default_rng(len(values)).choice(values, ROWS, p=p)


def table(label=LABEL, **columns):
    return pd.DataFrame({"weight": np.random.default_rng(1).normal(70, 9, ROWS).round(2), **columns, "label": label})


def profiled(frame, site="a", **reading):
    return profile_table(Path(site), from_frame(frame.astype(str), site), Reading(**reading))


def drafted(*frames):
    found = draft_data([profiled(frame, f"site{number}") for number, frame in enumerate(frames)])
    return found.data, " ".join(found.notes)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", drawn("none", "parent", p=[0.93, 0.07]), ["none", "parent"]),
        ("x", drawn("none", *map(str, range(20)), p=[0.8] + [0.01] * 20), "number"),
        ("x", drawn("0", "1", "2", "3+", p=[0.4, 0.3, 0.23, 0.07]), ["0", "1", "2", "3+"]),
        ("x", drawn("1", "2", ">2"), ["1", "2", ">2"]),
        ("x", drawn("<50", ">=50"), ["<50", ">=50"]),
        ("x", drawn(*(f"{n:02}" for n in range(1, 20))), "number"),
        ("x", drawn(*(f"{n:03}" for n in range(1, 900, 7))), "number"),
        ("x", drawn(*(f"${n:,}" for n in range(900, 9000, 7))), "number"),
        ("x", drawn(*(f"{n},50 €" for n in range(99))), "number"),
        ("x", np.where(PERSON % 3, RANDOM.uniform(1, 9, ROWS).round(2), "<0.5"), "number"),
        ("x", drawn("038.9", "250.01", "428"), ["038.9", "250.01", "428"]),
        ("x", drawn("250.01", "428", "V45.1", p=[0.5, 0.44, 0.06]), ["250.01", "428", "V45.1"]),
        ("x", drawn("01067", "80331"), ["01067", "80331"]),
        ("ZipCode", drawn("10115", "80331"), ["10115", "80331"]),
        ("x", drawn("AA", "Aa", "aa"), ["AA", "Aa", "aa"]),
        ("x", drawn("No", "no", "NO", "Maybe", p=[0.5, 0.1, 0.1, 0.3]), ["Maybe", "No"]),
        ("x", drawn("+", "-", ""), ["+", "-"]),
        ("x", drawn("EU", "NA", "AS"), ["AS", "EU", "NA"]),
        ("x", drawn(*pd.date_range("2024-01-01", periods=200).strftime("%d %b %Y")), "date"),
        ("x", drawn(*pd.date_range("2024-01-01", periods=200).strftime("%Y%m%d")), "date"),
        ("x", pd.date_range("2024-01-01", periods=ROWS, freq="7h").strftime("%Y-%m-%dT%H:%M:%SZ"), "date"),
        ("x", pd.date_range("2024-01-01", periods=PEOPLE).astype(str)[PERSON], "date"),
        ("x", drawn("yes", "no", "no"), ["no", "yes"]),
        ("x", np.sort(RANDOM.integers(18, 50, ROWS)), "number"),
        ("x", 10**9 + np.random.default_rng(4).normal(0, 15, ROWS).astype(int), "number"),
        ("year", np.arange(1800, 1800 + ROWS), "number"),
        ("x", np.arange(1, ROWS + 1), None),
        ("x", RANDOM.permutation(ROWS), None),
        ("x", np.sort(RANDOM.choice(600, ROWS, replace=False)), None),
        ("Ticket No", RANDOM.choice(10**6, ROWS, replace=False), None),
        ("rater 2", np.where(RANDOM.random(ROWS) < 0.6, LABEL, "no"), None),
        ("annotator", drawn("p", "q"), None),
    ],
)
def test_a_column_is_drafted_as_what_it_holds_and_check_accepts_it(tmp_path, name, cells, kind):
    table(**{name: cells}).to_csv(tmp_path / "a.csv", index=False)
    settings = resolve_settings({}, draft(tmp_path, tmp_path / "a.csv"))
    assert (settings.data.columns.get(name), settings.data.id, settings.data.group) == (kind, None, None)
    assert check_site(tmp_path / "a.csv", settings, None)["ok"]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (drawn("Red", "red", "blue", p=[0.6, 0.1, 0.3]), '"Red" = "red"'),
        (drawn("left", "right", "-"), '"-" counts as missing'),
        (["rare", *drawn("left", "right")[1:]], 'count as "other"'),
        (np.where(PERSON % 3, RANDOM.uniform(1, 9, ROWS).round(2), "pending"), 'cells such as "pending"'),
        (drawn(*(f"{n} kg" for n in range(99))), ' kg"'),
    ],
)
def test_what_is_merged_or_dropped_is_reported(cells, said):
    assert said in drafted(table(x=cells))[1]


def test_sites_that_write_codes_differently_share_one_list():
    data, notes = drafted(table(x=drawn("038.9", "428")), table(x=drawn("250.01", "428")), table(x="none"))
    assert (data["columns"]["x"], "site1 listed none" in notes) == (["038.9", "428", "none"], True)
    data, notes = drafted(table(zip=drawn("01067", "80331")), table(zip=drawn("1067.0", "80331.0")))
    assert (len(data["columns"]["zip"]), '"01067" = "1067.0"' in notes) == (2, True)


@pytest.mark.parametrize(
    ("classes", "names"), [(["no", "yes"], ["dr_p", "dr_q"]), (["elm", "oak"], "p"), ([0, 1], ["label2"])]
)
def test_other_raters_labels_are_left_out(classes, names):
    random = np.random.default_rng(2)
    label = random.choice(classes, ROWS)
    others = {name: np.where(random.random(ROWS) < 0.8, label, classes[0]) for name in names}
    data, notes = drafted(table(label, **others))
    assert (data["columns"], "raters" in notes) == ({"weight": "number"}, True)


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("Patientennummer", np.arange(PEOPLE)),
        ("kod", [f"MRN-{7000 + n}" for n in range(PEOPLE)]),
        ("kod", [f"P{n:02}" for n in range(PEOPLE)]),
        ("kod", RANDOM.integers(10**6, 10**7, PEOPLE)),
        ("kod", np.arange(1, PEOPLE + 1)),
        ("kod", [RANDOM.bytes(8).hex() for _ in range(PEOPLE)]),
        ("kod", NAMES),
    ],
)
def test_people_are_counted_and_not_named(name, keys, is_shuffled):
    own = {
        name: keys,
        "d": BIRTHS,
        "age": 2024 - BIRTHS.astype("datetime64[Y]").astype(int) - 1970,
        "sex": np.random.default_rng(3).choice(["f", "m"], PEOPLE),
        "job": ["astronaut", *np.resize(["clerk", "nurse"], PEOPLE - 1)],
    }
    seen = np.datetime64("2024-01-01") + RANDOM.integers(0, 500, ROWS)
    frame = table(**{key: np.array(values)[PERSON] for key, values in own.items()}, seen=seen)
    profile = profiled(frame.sample(frac=1, random_state=0) if is_shuffled else frame)
    assert profile.group_column == name
    assert draft_data([profile]).data["columns"] == {
        "age": "number",
        "job": ["clerk", "nurse"],
        "seen": "date",
        "sex": ["f", "m"],
        "weight": "number",
    }
    assert sum(profile.columns["sex"].values.values()) == PEOPLE


def test_a_birth_date_alone_marks_people(tmp_path):
    table(np.where(PERSON == 0, "rare", LABEL), d=BIRTHS[PERSON]).to_csv(tmp_path / "a.csv", index=False)
    write_profile(tmp_path / "a.csv", None, None, tmp_path / "a.yaml")
    profile = yaml.safe_load((tmp_path / "a.yaml").read_text())
    assert (profile["group_column"], profile["columns"]["d"]) == ("d", {"kind": "identifier"})
    assert ([*profile["labels"]], profile["rows_with_hidden_labels"]) == (["no", "yes"], 6)


def test_a_plain_number_beside_a_birth_date_is_the_group():
    frame = table(kod=PERSON + 17, d=BIRTHS[PERSON]).sample(frac=1, random_state=0)
    assert (profiled(frame).group_column, drafted(frame)[0]["columns"]) == ("kod", {"weight": "number"})


def test_a_category_that_settles_another_is_no_person():
    town = RANDOM.permutation(ROWS) % 18
    frame = table(town=np.array([f"{each}ton" for each in "ABCDEFGHIJKLMNOPQR"])[town], region=town % 3, rank=town)
    assert list(drafted(frame)[0]["columns"]) == ["rank", "region", "town", "weight"]


def test_a_guessed_id_that_repeats_is_the_group():
    profile = profiled(table(Id=[7, *range(1, ROWS)]))
    assert (profile.id_column, profile.group_column) == (None, "Id")


@pytest.mark.parametrize("form", ["{:06}", "{}A", "r{}"])
def test_unique_codes_are_the_id_whatever_their_name(form):
    assert profiled(table(x=[*map(form.format, range(ROWS))])).id_column == "x"


def test_a_named_group_is_counted():
    profile = profiled(table(home=PERSON // 5, pet=np.where(PERSON < 5, "yak", "cat")), group="home")
    assert (profile.group_column, profile.columns["pet"].values) == ("home", {"cat": 5})


DAYS = pd.date_range("2024-01-01", periods=ROWS)
BY_DAY, BY_MONTH, OPEN = DAYS.strftime("%d/%m/%Y"), DAYS.strftime("%m/%d/%Y"), drawn("01/02/2024", "03/04/2024")
POINTED, COMMAED = drawn("1,250", "3.5", "7"), drawn("1,250", "3,5", "7")


@pytest.mark.parametrize(
    ("sites", "written"),
    [
        ([BY_DAY, DAYS.astype(str)], {"date_order": "day_first"}),
        ([BY_DAY, BY_MONTH], {}),
        ([BY_MONTH, OPEN], {}),
        ([POINTED, POINTED], {"decimal": "point"}),
        ([COMMAED], {"decimal": "comma"}),
        ([POINTED, COMMAED], {}),
        ([drawn("1.250", "3.5")], {}),
    ],
)
def test_what_every_site_proves_is_written_down(sites, written):
    data, _ = drafted(*(table(x=cells) for cells in sites))
    assert {key: data[key] for key in ("decimal", "date_order") if key in data} == written
