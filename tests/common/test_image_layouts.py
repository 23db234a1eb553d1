import re

import numpy as np
import pytest
from PIL import Image
from support import write_table

from client.data.labelled import read_labelled
from common.data.encoding import Encoding
from common.data.problems import Problems
from common.data.reading import Reading
from common.errors import InputError
from common.kinds import FILE_KINDS, describe
from common.settings import DataSettings
from fedlnl.config.draft import draft_data

TREES = ["elm", "oak"] * 3
SHADES = {"ash": 120, "elm": 40, "oak": 200}


def put(folder, pattern, labels=TREES):
    """Write an image for each label, in that label's shade."""
    for number, label in enumerate(labels):
        path = folder / pattern.format(n=number, label=label)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), SHADES[label]).save(path)


def listed(path, pattern, header=("file", "label"), labels=TREES):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [[pattern.format(n=number, label=label), label] for number, label in enumerate(labels)]
    return write_table(path, [header, *rows])


def read(path, **keys):
    problems = Problems()
    data = DataSettings(**{"name": "images", "classes": ["elm", "oak"], "image_size": 8} | keys)
    labelled = read_labelled(path, data, "a", problems)
    problems.raise_first()
    return labelled, {problem.kind: problem.message for problem in problems.found}


def read_as_drafted(path, rows=6, **options):
    """Return the ids and the warnings, having made sure that each image has its own label."""
    data = draft_data([describe(path, Reading(**options))]).data
    assert data["name"] == "images"
    labelled, warnings = read(path, **data)
    assert labelled.rows.inputs[:, 0, 0, 0].tolist() == [SHADES[data["classes"][each]] for each in labelled.rows.labels]
    assert len(labelled.ids) == rows
    return labelled.ids, warnings


def test_a_table_of_boxes_leaves_the_labels_to_the_folders(tmp_path):
    put(tmp_path, "{label}/{n}.png")
    boxes = [[f"{label}/{n}.png", n, n % 3, 4, 5] for n, label in enumerate(TREES)]
    write_table(tmp_path / "boxes.csv", [["file", "x", "y", "w", "h"], *boxes])
    assert "boxes.csv is ignored" in read_as_drafted(tmp_path)[1]["unread_table"]


def test_a_lone_folder_of_images_asks_for_their_table(tmp_path):
    put(tmp_path, "scans/{n}.png")
    with pytest.raises(InputError, match=r'only class folder is "scans"\. If a table holds the labels, give its path'):
        draft_data([describe(tmp_path, Reading())])


@pytest.mark.parametrize(
    "parts",
    [
        ("train", "val", "test"),
        ("Training", "Testing"),
        ("seg_train", "seg_test", "seg_pred"),
        ("xray/TRAIN", "xray/valid"),
        ("train2017", "val2017"),
    ],
)
def test_the_parts_of_a_split_are_never_classes(tmp_path, parts):
    for part in parts:
        put(tmp_path / part, "{label}/{n}.png")
    remedy = re.escape(f"Give {tmp_path / parts[0]} as the data")
    with pytest.raises(InputError, match=remedy):
        describe(tmp_path, Reading())
    with pytest.raises(InputError, match=remedy):
        read(tmp_path, classes=list(parts))
    read_as_drafted(tmp_path / parts[0])


def test_one_part_beside_unlabelled_images_is_no_class(tmp_path):
    put(tmp_path, "train/{label}/{n}.png")
    put(tmp_path, "new/{n}.png")
    with pytest.raises(InputError, match="is split into new, train"):
        describe(tmp_path, Reading())


@pytest.mark.parametrize(
    "classes", [("bus", "train"), ("invalid", "valid"), ("bullet_train", "cat", "dog", "elm", "test_tube")]
)
def test_classes_may_be_named_like_a_part(tmp_path, classes):
    for name in classes:
        put(tmp_path / name, "{n}/{n}.png")
    assert tuple(describe(tmp_path, Reading()).labels) == classes


@pytest.mark.parametrize("wrapper", ["train", "PetImages", "trees/trees"])
def test_a_folder_around_all_classes_is_no_class(tmp_path, wrapper):
    put(tmp_path / wrapper, "{label}/{n}.png")
    assert read_as_drafted(tmp_path)[0][0] == f"{wrapper}/elm/0.png"


def test_a_site_may_hold_one_class_in_subfolders(tmp_path):
    put(tmp_path, "oak/{n}/{n}.png", ["oak"] * 3)
    assert read(tmp_path)[0].rows.labels.tolist() == [1, 1, 1]


def test_subfolders_that_repeat_are_pointed_out(tmp_path):
    for part in ("train", "test"):
        put(tmp_path, "{label}/" + part + "/{n}.png")
    read_as_drafted(tmp_path, 12)
    assert "subfolders (test, train)" in describe(tmp_path, Reading()).notes[0]


@pytest.mark.parametrize("name", ["{n}.png", "{n}"])
def test_kaggles_layout_takes_the_training_table_and_its_images(tmp_path, name):
    put(tmp_path, "train_images/{n}.png")
    put(tmp_path, "test_images/{n}.png", ["ash"] * 7)
    listed(tmp_path / "train.csv", name, ("image_id", "label"), [*TREES, "elm"])
    listed(tmp_path / "sample_submission.csv", name, ("image_id", "label"), ["elm"] * 7)
    write_table(tmp_path / "test.csv", [["image_id"], *([name.format(n=number)] for number in range(7))])
    ids, warnings = read_as_drafted(tmp_path)
    assert ids[0] == "train_images/0.png"
    assert set(warnings) == {"skipped", "unread_table"}


@pytest.mark.parametrize("home", ["", "train"])
def test_a_metadata_table_beside_several_folders(tmp_path, home):
    put(tmp_path / home, "cam{n}/p{n}.png")
    listed(tmp_path / home / "metadata.csv", "cam{n}/p{n}.png", ("file_name", "label"))
    assert read_as_drafted(tmp_path) == ([f"cam{number}/p{number}.png" for number in range(6)], {})
    assert "not from the folders (cam0" in describe(tmp_path, Reading()).notes[0]


def test_a_metadata_table_in_json_lines(tmp_path):
    put(tmp_path, "p{n}.png")
    lines = [f'{{"file_name": "p{number}.png", "label": "{label}"}}' for number, label in enumerate(TREES)]
    (tmp_path / "metadata.jsonl").write_text("\n".join(lines))
    read_as_drafted(tmp_path)


def test_class_folders_keep_their_labels_beside_a_table_unless_it_is_asked_for(tmp_path):
    put(tmp_path, "{label}/p{n}.png")
    write_table(
        tmp_path / "sheet.csv", [["file", "season", "tree"], *([f"p{n}.png", "ab"[n // 3], n] for n in range(5))]
    )
    assert "sheet.csv is ignored" in read_as_drafted(tmp_path)[1]["unread_table"]
    profile = describe(tmp_path, Reading(label="Season", group="tree"))
    assert (profile.labels, profile.group_column) == ({"a": 3, "b": 2}, "tree")
    assert "does not list 1 image" in profile.notes[0]


def test_a_table_that_repeats_the_class_folders_loses_no_image(tmp_path):
    put(tmp_path, "{label}/p{n}.png")
    write_table(tmp_path / "sheet.csv", [["file", "label"], *([f"p{n}.png", n % 2] for n in range(4))])
    read_as_drafted(tmp_path)


def test_options_that_cannot_apply_are_not_passed_over(tmp_path):
    put(tmp_path, "{label}/p{n}.png")
    assert 'column "species"' in describe(tmp_path, Reading(label="species")).notes[0]
    assert "unused_column" in read(tmp_path, label="species", sites={"a": tmp_path})[1]
    with pytest.raises(InputError, match="--group names a column"):
        describe(tmp_path, Reading(group="patient"))
    listed(tmp_path / "labels.csv", "p{n}.png")
    with pytest.raises(InputError, match=r'no column "species" \(--label\)'):
        describe(tmp_path, Reading(label="species"))
    with pytest.raises(InputError, match='column "label", such as "elm", were not found'):
        describe(tmp_path, Reading(id="label"))


def test_two_label_tables_are_a_question(tmp_path):
    put(tmp_path, "{n}/p{n}.png")
    for name in ("first.csv", "second.csv"):
        listed(tmp_path / name, "p{n}.png")
    with pytest.raises(InputError, match=r"several tables: first\.csv, second\.csv"):
        describe(tmp_path, Reading())


@pytest.mark.parametrize("through", ["", "sheet.csv"])
@pytest.mark.parametrize(
    ("stored", "written"),
    [
        ("images/p{n}.png", "p{n}"),
        ("images/v1.{n}.PNG", "v1.{n}"),
        ("images/p{n}.png", "images/p{n}"),
        ("images/00{n}.png", "{n}"),
        ("{n}.png", "{n}.0"),
        ("images/{label}/{n}.png", "C:\\Users\\someone\\{label}\\{n}.png"),
        ("images/p{n}.png", "\\\\nas\\share\\p{n}.png"),
        ("images/p{n}.png", "../input/trees/p{n}.png"),
        ("images/é {n}.png", "https://example.org/trees/%C3%A9%20{n}.png?signature=a/b"),
        ("é {n}.png", "file:///D:/trees/%C3%A9%20{n}.png"),
        ("p{n}.png", "s3://bucket/p{n}.png"),
        ("p{n}.png", "/data/upload/3/0a1b2c3{n}-p{n}.png"),
        ("0a1b2c3{n}-p.png", "/data/upload/3/0a1b2c3{n}-p.png"),
        ("trees/p{n}.png", "/data/local-files/?d=home%5Ctrees%5Cp{n}.png"),
    ],
)
def test_names_as_other_machines_and_tools_write_them(tmp_path, stored, written, through):
    put(tmp_path, stored)
    table = listed(tmp_path / "sheet.csv", written, ("id", "label"))
    ids, warnings = read_as_drafted(tmp_path / through)
    assert (set(ids), warnings) == ({stored.format(n=n, label=label) for n, label in enumerate(TREES)}, {})
    names, rows = FILE_KINDS["images"].read_inputs(table, Encoding(input_shape=(8, 8, 3)), Reading(id="id"))
    assert (sorted(names), [row[0, 0, 0] for row in rows]) == (ids, [SHADES[label] for label in TREES])


@pytest.mark.parametrize("missing", ["oak/0.png", "D:/trees/oak/0.png", "20240102-0.png"])
def test_a_missing_file_does_not_take_a_namesakes_picture(tmp_path, missing):
    put(tmp_path, "{label}/{n}.png")
    put(tmp_path, "20240101-{n}.png", ["ash"])
    write_table(tmp_path / "labels.csv", [["file", "label"], ["D:/trees/elm/0.png", "elm"], [missing, "oak"]])
    problems = Problems()
    data = DataSettings(name="images", classes=["elm", "oak"], image_size=8)
    assert read_labelled(tmp_path, data, "a", problems, thorough=True).ids == ["elm/0.png"]


def test_a_file_outside_the_folder_is_neither_read_nor_replaced_by_a_namesake(tmp_path):
    put(tmp_path / "other", "p{n}.png", ["ash"] * 6)
    put(tmp_path / "site", "p{n}.png")
    listed(tmp_path / "site" / "labels.csv", "../other/p{n}.png")
    problems = Problems()
    data = DataSettings(name="images", classes=["elm", "oak"], image_size=8)
    assert read_labelled(tmp_path / "site", data, "a", problems, thorough=True).ids == []
    assert "outside_folder" in [problem.kind for problem in problems.of("error")]
    put(tmp_path / "other", "p{n}.png")
    read_as_drafted(tmp_path / "site")


def test_ids_that_fit_several_files_are_a_question(tmp_path):
    put(tmp_path, "images/p{n}.png")
    put(tmp_path, "masks/p{n}.png")
    listed(tmp_path / "labels.csv", "p{n}")
    with pytest.raises(InputError, match=r'"p0" could be any of images/p0\.png, masks/p0\.png'):
        describe(tmp_path, Reading())


def test_an_export_without_its_images_is_no_table_of_features(tmp_path):
    rows = [[number, label, f"/data/upload/1/p{number}.png", 4.5] for number, label in enumerate(TREES)]
    table = write_table(tmp_path / "export.csv", [["id", "choice", "image", "lead_time"], *rows])
    with pytest.raises(InputError, match=r"images .* were not found"):
        describe(table, Reading())
    put(tmp_path, "p{n}.png")
    read_as_drafted(table)


@pytest.mark.parametrize("header", [["id", "age", "height", "label"], ["age", "height", "label"]])
def test_a_table_of_features_stays_one_beside_numbered_images(tmp_path, header):
    put(tmp_path, "scans/{n}.png")
    table = write_table(tmp_path / "t.csv", [header, *([n] * (len(header) - 1) + [TREES[n]] for n in range(6))])
    assert describe(table, Reading()).kind == "table"


@pytest.mark.parametrize(("on", "off"), [(1, 0), ("1.0", "0.0"), ("TRUE", "FALSE"), (1, "")])
def test_one_hot_labels(tmp_path, on, off):
    labels = ["ash", "elm", "oak"] * 2 + ["elm"] * 2
    put(tmp_path, "input/p{n}.png", labels)
    rows = [[f"p{n}", *(on if name == label else off for name in SHADES), off] for n, label in enumerate(labels)]
    rows[6][1:], rows[7][1:] = [off, off, off, on], [on, on, off, off]
    table = write_table(tmp_path / "truth.csv", [["image", *SHADES, "Unlabeled"], *rows])
    write_table(tmp_path / "metadata.csv", [["image", "age", "sex"], *([f"p{n}", n, "f"] for n in range(8))])
    for path in (table, tmp_path):
        warnings = read_as_drafted(path)[1]
        assert "1 row with several marks (row 9)" in warnings["several_labels"]
        assert "input/p6.png, input/p7.png" in warnings["skipped"]
    assert len(read(table, classes=list(SHADES), label="species")[0].ids) == 6


def test_several_findings_for_each_image_are_refused_unless_one_is_chosen(tmp_path):
    put(tmp_path, "p{n}.png")
    marks = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0]] * 2).tolist()
    write_table(tmp_path / "t.csv", [["file", "a", "b", "c"], *([f"p{n}.png", *marks[n]] for n in range(6))])
    with pytest.raises(InputError, match=r"one-hot labels \(a, b, c\), but 4 rows .* --label"):
        describe(tmp_path, Reading())
    assert describe(tmp_path, Reading(label="c")).labels == {"0": 4, "1": 2}
