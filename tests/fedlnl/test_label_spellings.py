"""Labels that are merged, dropped or respelled, and what `describe`, `init` and `check` say of them."""

import pytest
import yaml
from PIL import Image
from support import write_table

from client.data.labelled import read_checked
from common.errors import InputError
from fedlnl.config.resolve import resolve_settings
from fedlnl.onboarding.check import check_site, report_text
from fedlnl.onboarding.init import write_config, write_profile


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def site(tmp_path, name, labels):
    rows = ([n, n * 7 % 11 + 0.5, labels[n % len(labels)]] for n in range(6 * len(labels)))
    return write_table(tmp_path / f"{name}.csv", [["id", "x", "label"], *rows])


def init(tmp_path, *paths, test=None):
    said = write_config(paths, test, None, None, tmp_path / "c.yaml")
    return resolve_settings({}, tmp_path / "c.yaml").data, said


def check(tmp_path, path):
    return report_text(check_site(path, resolve_settings({}, tmp_path / "c.yaml"), None))


def first_labels(path, data, name, rows):
    labelled = read_checked(path, data, name)
    by_id = dict(zip(labelled.ids, labelled.rows.labels.tolist(), strict=True))
    return [data.classes[by_id[str(row)]] for row in range(rows)]


def test_a_number_is_one_label_however_it_is_written(tmp_path):
    a, b = site(tmp_path, "a", ["1", "0.5", "-1"]), site(tmp_path, "b", ["1.0", "01", "+1", "1e0", "0,50", "-1.0"])
    test = site(tmp_path, "t", ["１,0", ".50", "−1"])
    data, said = init(tmp_path, a, b, test=test)
    assert sorted(data.classes) == ["-1", "0.5", "1"]
    assert '"0.5" = ' in said
    assert first_labels(b, data, "b", 6) == ["1", "1", "1", "1", "0.5", "-1"]
    assert first_labels(test, data, "test", 3) == ["1", "0.5", "-1"]
    assert '"0,50" as "0.5" (6 rows)' in check(tmp_path, b)
    fixes = write_table(tmp_path / "fixes.csv", [["id", "corrected_label"], [0, "-1.00"]])
    assert first_labels(a, data.model_copy(update={"corrections": {"a": [fixes]}}), "a", 1) == ["-1"]


def test_merged_labels_are_reported_and_can_be_kept_apart(tmp_path):
    path = site(tmp_path, "a", ["A", "a", "1.1", "1.10"])
    data, said = init(tmp_path, path)
    assert data.classes == ["1.1", "A"]
    for text in (said, write_profile(path, None, None, tmp_path / "a.yaml")):
        assert all(words in text for words in ('"A" = "a"', '"1.1" = "1.10"', "data.classes"))
    config = yaml.safe_load((tmp_path / "c.yaml").read_text())
    config["data"]["classes"] = classes = ["A", "a", "1.1", "1.10"]
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(config))
    assert "merged" not in check(tmp_path, path)
    assert first_labels(path, resolve_settings({}, tmp_path / "c.yaml").data, "a", 4) == classes


def test_a_minus_beside_a_plus_is_a_class_even_at_another_site(tmp_path):
    a, b = site(tmp_path, "a", ["+", "++"]), site(tmp_path, "b", ["-"])
    for path in (a, b):
        write_profile(path, None, None, path.with_suffix(".yaml"))
    assert init(tmp_path, a.with_suffix(".yaml"), b.with_suffix(".yaml"))[0].classes == ["+", "++", "-"]
    assert "b has 6 usable rows" in check(tmp_path, b)


def test_what_is_taken_as_no_label_is_named(tmp_path):
    path = site(tmp_path, "a", ["EU", "AS", "NA", "-"])
    data, said = init(tmp_path, path)
    assert data.classes == ["AS", "EU"]
    for text in (said, check(tmp_path, path), write_profile(path, None, None, tmp_path / "a.yaml")):
        assert all(words in text for words in ('"NA" (6 rows)', '"-" (6 rows)', "missing label"))
    with pytest.raises(InputError, match='"null" is taken as a missing label'):
        init(tmp_path, site(tmp_path, "b", ["alternative", "null"]))


def test_every_class_folder_is_a_class_and_merged_ones_are_named(tmp_path):
    for shade, name in enumerate(["null", "A", "a"]):
        (tmp_path / "north" / name).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), shade).save(tmp_path / "north" / name / f"{shade}.png")
    data, said = init(tmp_path, tmp_path / "north")
    assert (data.classes, '"A" = "a"' in said) == (["A", "null"], True)
    assert "3 usable rows" in check(tmp_path, tmp_path / "north")


def test_a_test_set_whose_labels_end_in_a_full_stop(tmp_path):
    test = site(tmp_path, "t", ["low.", "high."])
    data, said = init(tmp_path, site(tmp_path, "a", ["low", "high"]), test=test)
    assert all(words in said for words in ("Warning", "shares no class", "low. = low"))
    assert (data.classes, first_labels(test, data, "test", 2)) == (["high", "low"], ["low", "high"])


def test_other_names_for_the_classes_are_pointed_out(tmp_path):
    a, other = site(tmp_path, "a", ["low", "high"]), site(tmp_path, "b", ["lo", "hi"])
    assert "The test set shares no class with the sites: hi, lo" in init(tmp_path, a, test=other)[1]
    assert "b shares no class with the others" in init(tmp_path, a, other)[1]


@pytest.mark.parametrize("labels", [["a", "a;b", "b;a"], ["a, b", "b,a", "c"], ['["a", "b"]', "c"]])
def test_lists_of_labels_are_refused(tmp_path, labels):
    with pytest.raises(InputError, match=r"several labels each.*not supported"):
        init(tmp_path, site(tmp_path, "a", labels))


@pytest.mark.parametrize(
    ("labels", "is_noted"),
    [
        (["a", "b", "a|b"], True),
        (["Food, drink", "Cars"], False),
        (["1", "5", "1,5", "5,1"], False),
        (["3+4", "4+3"], False),
    ],
)
def test_labels_that_only_hold_a_separator_are_classes(tmp_path, labels, is_noted):
    data, said = init(tmp_path, site(tmp_path, "a", labels))
    assert (sorted(data.classes), "several labels" in said) == (sorted(labels), is_noted)
