import numpy as np
import pytest
from PIL import Image
from support import COLOURS, write_photos, write_table

from client.data.labelled import read_checked
from common.errors import InputError
from common.kinds.image import files as image_files
from common.settings import DataSettings

# Dark on the left, light on the right.
GREY = np.repeat(np.repeat(np.uint8([[40, 220]]), 16, 0), 8, 1)


def read(path, **keys):
    return read_checked(path, DataSettings(name="images", classes=list(COLOURS), image_size=16, **keys), "a")


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return Image.fromarray(GREY).rotate(90), {"exif": exif, "quality": 100}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("grey.png", Image.fromarray(GREY), {}),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257), {}),
        ("deep.tif", Image.fromarray(GREY.astype(np.uint16) * 257), {}),
        ("float.tiff", Image.fromarray(GREY.astype(np.float32) / 255), {}),
        ("palette.png", Image.fromarray(GREY).convert("RGB").quantize(2), {}),
        ("alpha.png", Image.merge("LA", [Image.new("L", (16, 16), 0), Image.fromarray(255 - GREY)]), {}),
        ("print.JPG", Image.fromarray(GREY).convert("CMYK"), {"quality": 100}),
        ("a.webp", Image.fromarray(GREY), {"lossless": True}),
        ("a.bmp", Image.fromarray(GREY), {}),
        ("turned.jpeg", *turned()),
        ("turned.tif", turned()[0], {"exif": turned()[1]["exif"]}),
    ],
)
def test_every_kind_of_image_gives_the_same_pixels(tmp_path, name, image, options):
    image.save(tmp_path / name, **options)
    np.testing.assert_allclose(image_files.decode(tmp_path / name, (16, 16, 3)).pixels, np.dstack([GREY] * 3), atol=2)


def test_class_folders(tmp_path):
    write_photos(tmp_path, 2, classes=("red", "blue"))
    (tmp_path / "red").rename(tmp_path / " RED")
    (tmp_path / "blue" / "May").mkdir()
    for name in ("blue/May/é.png", "blue/.hidden.png", "loose.png"):
        Image.fromarray(GREY).save(tmp_path / name)
    for name in ("blue/broken.jpg", "blue/Thumbs.db", "blue/._secret-001.png", "notes.txt"):
        (tmp_path / name).write_text("no image")
    labelled = read(tmp_path)
    assert labelled.ids == [" RED/secret-000.png", "blue/May/é.png", "blue/secret-001.png"]
    assert labelled.rows.labels.tolist() == [2, 0, 0]
    assert labelled.rows.inputs.mean((1, 2)).argmax(1).tolist() == [0, 0, 2]
    assert sorted(labelled.review.skipped) == ["blue/broken.jpg", "loose.png"]


@pytest.mark.parametrize("through", ["", "labels.csv"])
def test_a_manifest_as_people_type_it(tmp_path, through):
    write_photos(tmp_path, 4)
    listed = [
        "blue\\secret-000.png",
        "./GREEN/Secret-001.PNG",
        "secret-002.png",
        tmp_path / "blue/secret-003.png",
        "gone.png",
    ]
    write_table(tmp_path / "labels.csv", [["Class", "File name"], *(["red", name] for name in listed)], delimiter=";")
    labelled = read(tmp_path / through)
    assert labelled.ids == ["blue/secret-000.png", "blue/secret-003.png", "green/secret-001.png", "red/secret-002.png"]
    assert set(labelled.rows.labels) == {2}
    assert labelled.review.skipped == {"gone.png": "the file does not exist"}


@pytest.mark.parametrize(
    ("line", "message"),
    [(["../other.png", "red"], "row 3: .* is outside"), (["./blue/secret-000.png", "red"], "row 3: .* already used")],
)
def test_a_wrong_manifest_is_explained(tmp_path, line, message):
    write_photos(tmp_path, 1)
    with pytest.raises(InputError, match=message):
        read(write_table(tmp_path / "list.csv", [["file", "label"], ["blue/secret-000.png", "blue"], line]))


def test_an_unknown_folder_is_named(tmp_path):
    write_photos(tmp_path, 3)
    (tmp_path / "green").rename(tmp_path / "gren")
    with pytest.raises(InputError, match=r'gren/secret-001.png: the label "gren" .* Did you mean "green"'):
        read(tmp_path)


def test_too_many_pixels_are_refused_before_decoding(tmp_path):
    write_photos(tmp_path, 1)
    Image.new("1", (9000, 9000)).save(tmp_path / "blue" / "huge.png")
    with pytest.raises(InputError, match=r"huge\.png has more than 64,000,000 pixels"):
        read(tmp_path)


def test_only_new_and_changed_files_are_decoded_again(tmp_path, monkeypatch):
    write_photos(tmp_path, 6)
    before = read(tmp_path).rows.inputs
    decoded, decode = [], image_files.decode
    monkeypatch.setattr(image_files, "decode", lambda path, *how: decoded.append(path.name) or decode(path, *how))
    np.testing.assert_array_equal(read(tmp_path).rows.inputs, before)
    assert decoded == []
    (tmp_path / "blue" / "secret-000.png").unlink()
    Image.fromarray(GREY).save(tmp_path / "red" / "secret-005.png")
    after = read(tmp_path).rows.inputs
    assert decoded == ["secret-005.png"]
    np.testing.assert_array_equal(after, [*before[1:5], np.dstack([GREY] * 3)])
