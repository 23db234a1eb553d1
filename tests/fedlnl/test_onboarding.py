import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import command, draft, people, write_photos, write_table

from client.data.site_data import hold_out
from common.errors import InputError
from fedlnl.config.resolve import resolve_settings
from fedlnl.onboarding.check import check_site
from fedlnl.onboarding.init import write_config, write_profile


def data_of(config):
    return resolve_settings({}, config).data


@pytest.fixture
def tables(tmp_path):
    south = [row[::-1] for row in people(60, seed=1)[0]]
    return write_table(tmp_path / "north.csv", people(80)[0]), write_table(
        tmp_path / "St. Mary.tsv", south, delimiter="\t"
    )


def test_init_guesses_a_table_whatever_its_column_order(tmp_path, tables):
    said = write_config(
        [*tables, write_table(tmp_path / "test.csv", people(30)[0])], None, None, None, tmp_path / "c.yaml"
    )
    data = data_of(tmp_path / "c.yaml")
    assert (data.label, data.id, data.classes, data.test) == (
        "status",
        "record",
        ["ill", "well"],
        tmp_path / "test.csv",
    )
    assert data.sites == {"north": tables[0], "St_Mary": tables[1]}
    assert data.columns == {"colour": ["pale green", "Red"], "visits": "number", "weight": "number"}
    assert all(word in said for word in ("status", "record", "north (80 rows)", "colour (2)"))


@pytest.mark.parametrize(("classes", "rate"), [(2, 0.001), (10, 0.001), (40, 0.002), (100, 0.0032)])
def test_a_head_for_many_classes_is_drafted_a_higher_rate(tmp_path, classes, rate):
    for number in range(classes):
        (tmp_path / "north" / f"kind {number}").mkdir(parents=True)
        Image.new("L", (8, 8), number).save(tmp_path / "north" / f"kind {number}" / "one.png")
    assert resolve_settings({}, draft(tmp_path, tmp_path / "north")).train.lr == rate


def test_profiles_give_the_same_config_and_hide_what_is_rare(tmp_path, tables):
    table = [
        [*row, note] for row, note in zip(people(80)[0], ["note", *(f"call Smith {n}" for n in range(80))], strict=True)
    ]
    table[1][2], table[2][4] = "one-off-colour", "one-off-label"
    write_table(tables[0], table)
    for path, name in zip(tables, ("a.yaml", "b.json"), strict=True):
        write_profile(path, "status", None, tmp_path / name)
    sent = (tmp_path / "a.yaml").read_text()
    assert not any(secret in sent for secret in ("one-off", "Smith", "000001", table[3][1]))
    said = write_config([tmp_path / "a.yaml", tmp_path / "b.json"], None, None, None, tmp_path / "c.yaml")
    data = data_of(tmp_path / "c.yaml")
    assert data.sites == {"north": None, "St_Mary": None}
    assert (data.classes, data.columns["colour"], len(data.columns)) == (["ill", "well"], ["pale green", "Red"], 3)
    assert "1 row with labels too rare" in said


def test_odd_names_come_back_from_the_config_as_they_were(tmp_path):
    classes = ["010", "<script>", "=SUM(A1)", "a, b", "no", "None"]
    table = [
        ["id", "x.y ${z}", "kind", "label"],
        *([n, n % 5, ["null?", "[a]"][n % 2], classes[n % 6]] for n in range(60)),
    ]
    data = data_of(draft(tmp_path, write_table(tmp_path / "a.csv", table)))
    assert (data.classes, data.columns) == (classes, {"kind": ["[a]", "null?"], "x.y ${z}": "number"})


def test_init_on_images_joins_the_classes_and_drafts_a_frozen_backbone(tmp_path):
    write_photos(tmp_path / "north", 20, classes=("red", "blue"))
    write_photos(tmp_path / "south", 20, classes=("red", "green"))
    (tmp_path / "south" / "red").rename(tmp_path / "south" / "Red")
    settings = resolve_settings({}, draft(tmp_path, tmp_path / "north", tmp_path / "south"))
    assert ([name.lower() for name in settings.data.classes], settings.data.image_size) == (
        ["blue", "green", "red"],
        16,
    )
    assert (settings.model.frozen, settings.model.pretrained) == (True, True)


def test_init_keeps_an_edited_config_and_never_overwrites_data(tmp_path, tables):
    (tmp_path / "shared.yaml").write_text("seed: 5\n")
    draft(tmp_path, *tables)
    assert (tmp_path / "shared.yaml.1.bak").read_text() == "seed: 5\n"
    with pytest.raises(InputError, match="one of the inputs"):
        write_config(tables, None, None, None, tables[0])


@pytest.mark.parametrize(
    ("options", "message"), [({"label": "stats"}, 'Did you mean "status"'), ({"id": "key"}, "--id")]
)
def test_a_wrong_column_option_is_explained(tmp_path, tables, options, message):
    with pytest.raises(InputError, match=message):
        draft(tmp_path, *tables, **options)


def test_too_many_classes_are_refused(tmp_path):
    with pytest.raises(InputError, match="limit is 2,000"):
        draft(tmp_path, write_table(tmp_path / "a.csv", [["x", "label"], *([1, n] for n in range(2001))]))


def test_check_lists_every_problem_at_once(tmp_path, tables):
    config, table = draft(tmp_path, *tables), people(80)[0]
    assert check_site(tables[0], resolve_settings({}, config), None)["ok"]
    table[1][4], table[2][4], table[3][1], table[4][0] = "sick", "", "heavy", table[5][0]
    table += [["x1", *table[10][1:]], ["x2", *table[11][1:4], "ill"]]
    write_table(tables[0], table)
    done = command("check", tables[0], "--config", config, "--json")
    kinds = {problem["kind"] for problem in json.loads(done.stdout)["problems"]}
    assert kinds == {"unknown_label", "skipped", "not_a_number", "repeated_id", "duplicate", "conflicting_duplicate"}
    assert done.returncode == 1


def test_check_finds_copies_and_broken_images(tmp_path):
    write_photos(tmp_path / "north", 30)
    config = draft(tmp_path, tmp_path / "north")
    (tmp_path / "north/red/copy.png").write_bytes((tmp_path / "north/blue/secret-000.png").read_bytes())
    (tmp_path / "north/red/cut.png").write_bytes((tmp_path / "north/blue/secret-000.png").read_bytes()[:100])
    report = check_site(tmp_path / "north", resolve_settings({}, config), None)
    assert (report["ok"], report["usable_rows"]) == (True, 31)
    assert "red/cut.png" in report["problems"][0]["message"]
    assert "blue/secret-000.png = red/copy.png" in report["problems"][1]["message"]


def test_a_correction_for_no_site_is_refused(tmp_path, tables):
    config = draft(tmp_path, *tables)
    content = yaml.safe_load(config.read_text())
    content["data"]["corrections"] = {"nort": "c.csv"}
    config.write_text(yaml.safe_dump(content))
    with pytest.raises(InputError, match='Did you mean "north"'):
        resolve_settings({}, config)


@given(st.lists(st.text(max_size=3), min_size=2, max_size=40).filter(lambda keys: len(set(keys)) > 1))
def test_the_hold_out_keeps_groups_whole_and_both_sides_filled(keys):
    held = hold_out(keys, 0.1)
    assert 0 < held.sum() < len(keys)
    assert len(set(zip(keys, held, strict=True))) == len(set(keys))


def test_a_row_keeps_its_side_when_others_come():
    ids = [f"{number:06}" for number in range(5000)]
    assert hold_out(ids, 0.2)[:1000].tolist() == hold_out(ids[:1000], 0.2).tolist()
    assert hold_out(ids, 0.2).mean() == pytest.approx(0.2, abs=0.02)


def test_a_constant_last_column_is_not_taken_as_the_label_and_the_guess_is_named(tmp_path):
    header, *rows = people(40)[0]
    table = write_table(tmp_path / "north.csv", [[*header, "remarks"], *([*row, "checked"] for row in rows)])
    assert '"status" is taken as the label' in write_config([table], None, None, None, tmp_path / "shared.yaml")
