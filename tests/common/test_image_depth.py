import io
import json
import re
import struct
import zlib

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.encaps import encapsulate
from pydicom.uid import ExplicitVRLittleEndian, JPEGLosslessSV1, RLELossless, SecondaryCaptureImageStorage
from support import draft

import fedlnl
from client.data.labelled import read_labelled
from common.data.problems import Problems
from common.data.reading import Reading
from common.errors import InputError
from common.kinds import FILE_KINDS, describe, encoding_of
from common.kinds.image import files as image_files
from common.kinds.image.decoding import decode
from common.kinds.image.levels import Remark
from common.settings import DataSettings
from fedlnl.config.draft import draft_data
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_words
from fedlnl.deploy.provision import provision
from fedlnl.transport.address import Address

RAMP = np.arange(64).reshape(8, 8)
SHAPE = (8, 8, 3)


def write_image(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix not in (".png", ".tif"):
        return write_dicom(path, values)
    if values.ndim == 2:
        Image.fromarray(values).save(path)
    else:
        path.write_bytes((deep_colour_png if path.suffix == ".png" else plain_tiff)(values))
    return path


def deep_colour_png(values):
    def chunk(name, content):
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in values))
    header = struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")


def plain_tiff(values, deflated=False):
    """Pillow cannot write most of these."""
    order, channels = ">" if values.dtype.byteorder == ">" else "<", values.size // 64
    content = zlib.compress(values.tobytes()) if deflated else values.tobytes()
    tags = {256: 8, 257: 8, 258: 8 * values.itemsize, 259: 8 if deflated else 1, 262: 1 if channels == 1 else 2}
    tags |= {273: 8, 277: channels, 278: 8, 279: len(content), 339: " uif".index(values.dtype.kind)}
    entries = b"".join(struct.pack(order + "HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    start = (b"MM" if order == ">" else b"II") + struct.pack(order + "HI", 42, 8 + len(content))
    return start + content + struct.pack(order + "H", len(tags)) + entries + bytes(4)


def write_dicom(path, values, colours="MONOCHROME2", syntax=None, **fields):
    scan = pydicom.Dataset()
    scan.file_meta = pydicom.dataset.FileMetaDataset()
    scan.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    scan.SOPClassUID, scan.PatientName = SecondaryCaptureImageStorage, "SECRET"
    scan.set_pixel_data(values, colours, 8 * values.itemsize)
    if syntax == RLELossless:
        scan.compress(syntax)
    elif syntax:
        scan.file_meta.TransferSyntaxUID, scan.PixelData = syntax, encapsulate([b"\xff\xd8 unknown"])
    scan.update(fields)
    scan.save_as(path, enforce_file_format=True)
    return path


def write_site(folder, suffix, convert):
    """Only brightness tells the classes apart."""
    for number in range(10):
        write_image(
            folder / ("dark", "light")[number % 2] / f"{number}{suffix}", convert(RAMP + number + number % 2 * 30)
        )
    return folder


def read(path, **keys):
    problems = Problems()
    data = DataSettings(**{"name": "images", "classes": ["dark", "light"], "image_size": 8} | keys)
    labelled = read_labelled(path, data, "a", problems)
    FILE_KINDS["images"].check(labelled.rows, labelled.ids, encoding_of(data), problems)
    return labelled, {problem.kind: problem.message for problem in problems.found}


def grey(path, pixel_range=None):
    return decode(path, SHAPE, pixel_range).pixels[..., 0]


@pytest.mark.parametrize(
    ("suffix", "convert"),
    [
        (".tif", np.float32),
        (".tif", lambda values: np.float32(values * 1e-6)),
        (".tif", lambda values: np.float32(values / 50 - 1)),
        (".tif", lambda values: np.int32(values * 10**6)),
        (".png", np.uint16),
        (".png", lambda values: np.uint16(values * 40)),
        (".png", lambda values: np.uint16(values + 30000)),
        (".png", lambda values: np.uint16(np.dstack([values] * 3))),
        (".tif", lambda values: np.uint16(np.dstack([values * 40] * 3))),
        (".dcm", lambda values: np.int16(values * 10 - 1000)),
        (".1234", np.uint16),
    ],
)
def test_the_drafted_range_keeps_contrast_and_brightness(tmp_path, suffix, convert):
    profile = describe(write_site(tmp_path, suffix, convert), Reading())
    assert "SECRET" not in repr(profile)
    labelled, warnings = read(tmp_path, **draft_data([profile]).data)
    means = labelled.rows.inputs.mean((1, 2, 3))
    assert warnings == {}
    assert labelled.rows.inputs.std((1, 2, 3)).min() > 25
    assert len(set(means)) == 10
    assert means[:5].max() + 30 < means[5:].min()


@pytest.mark.parametrize(
    ("suffix", "convert"), [(".png", lambda each: np.uint16(each * 257)), (".tif", lambda each: np.float32(each / 255))]
)
def test_images_that_fill_their_format_need_no_range(tmp_path, suffix, convert):
    data = draft_data([describe(write_site(tmp_path, suffix, convert), Reading())]).data
    assert "pixel_range" not in data
    np.testing.assert_array_equal(read(tmp_path, **data)[0].rows.inputs[0, ..., 0], RAMP)


@pytest.mark.parametrize("deflated", [False, True])
@pytest.mark.parametrize(
    "dtype", ["<u2", ">u2", "<i2", ">i2", "<u4", "<i4", ">i4", "<f4", ">f4", "colour<u2", "colour>u2"]
)
def test_every_tiff_gives_its_own_values(tmp_path, dtype, deflated):
    scale, offset = (2**26, 0) if "u4" in dtype else (3, 0 if "u" in dtype else -100)
    values = np.dstack([RAMP] * 3) if "colour" in dtype else RAMP
    (tmp_path / "a.tif").write_bytes(plain_tiff((values * scale + offset).astype(dtype[-3:]), deflated))
    np.testing.assert_array_equal(grey(tmp_path / "a.tif", (offset, offset + 255 * scale)), RAMP)


@pytest.mark.parametrize(
    ("convert", "pixel_range", "kind"),
    [
        (np.float32, None, "image_rescaled"),
        (lambda values: np.float32(values - 90), None, "image_stretched"),
        (lambda values: np.float32(values / 20), None, "image_stretched"),
        (lambda values: np.uint16(values * 40), None, "image_flat"),
        (np.float32, (0, 10), "image_clipped"),
        (lambda values: np.float32(np.where(RAMP == 5, np.nan, values)), (0, 110), "image_not_finite"),
    ],
)
def test_a_doubtful_scaling_is_reported_also_from_the_cache(tmp_path, convert, pixel_range, kind):
    write_site(tmp_path, ".tif", convert)
    first, second = (read(tmp_path, pixel_range=pixel_range)[1] for _ in range(2))
    assert "10 images" in first[kind]
    assert first == second
    assert ("blank_image" in first) == (kind == "image_clipped")


def test_sites_in_unlike_units_are_scaled_image_by_image(tmp_path):
    converters = {"a": np.float32, "b": lambda values: np.uint16(values * 500)}
    drafted = draft_data(
        [describe(write_site(tmp_path / name, ".tif", each), Reading()) for name, each in converters.items()]
    )
    assert "loses how bright" in drafted.notes[0]
    own, others = (read(tmp_path / name, **drafted.data)[0].rows.inputs for name in converters)
    np.testing.assert_array_equal(own, others)
    assert (own.min(), own.max()) == (0, 255)


def test_pixels_cached_by_an_earlier_decoding_are_not_served(tmp_path, monkeypatch):
    write_site(tmp_path, ".tif", np.float32)
    with monkeypatch.context() as earlier:
        earlier.setattr(image_files, "_DECODING_VERSION", 1)
        earlier.setattr(image_files, "decode", lambda path, shape, _: decode(path, shape, (-1, 0)))
        assert "blank_image" in read(tmp_path)[1]
    assert "blank_image" not in read(tmp_path)[1]


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp", ".dcm"])
def test_further_pages_are_reported(tmp_path, suffix):
    pages, path = np.uint8([RAMP, RAMP + 100]), tmp_path / f"a{suffix}"
    if suffix == ".dcm":
        write_dicom(path, pages)
    else:
        Image.fromarray(pages[0]).save(path, save_all=True, append_images=[Image.fromarray(pages[1])], lossless=True)
    assert decode(path, SHAPE).remarks == Remark.PAGES
    np.testing.assert_array_equal(grey(path), RAMP)


def test_dicom_is_shown_as_a_viewer_shows_it(tmp_path):
    path, stored = tmp_path / "a.dcm", np.uint16(RAMP + 500)
    window = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [128, 40], "WindowWidth": [256, 80]}
    np.testing.assert_array_equal(grey(write_dicom(path, stored, **window)), 2 * RAMP)
    np.testing.assert_array_equal(grey(path, (0, 510)), RAMP)
    np.testing.assert_array_equal(grey(write_dicom(path, stored, "MONOCHROME1", RLELossless, **window)), 255 - 2 * RAMP)
    np.testing.assert_array_equal(grey(path, (0, 510)), 255 - RAMP)
    np.testing.assert_array_equal(grey(write_dicom(path, stored, WindowCenter=0, WindowWidth=0), (500, 755)), RAMP)
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [64, 500, 8])
    table.add_new("LUTData", "US", list(range(63, -1, -1)))
    np.testing.assert_array_equal(grey(write_dicom(path, stored, VOILUTSequence=[table])), 63 - RAMP)


def test_dicom_in_colour(tmp_path):
    path, colours = tmp_path / "a.dcm", np.uint8(np.dstack([RAMP, 2 * RAMP, 3 * RAMP]))
    np.testing.assert_array_equal(decode(write_dicom(path, colours, "RGB"), SHAPE).pixels, colours)
    palette = {}
    for place, name in enumerate(("Red", "Green", "Blue")):
        palette[f"{name}PaletteColorLookupTableDescriptor"] = [64, 0, 16]
        palette[f"{name}PaletteColorLookupTableData"] = (colours[..., place].astype("<u2") * 257).tobytes()
    write_dicom(path, np.uint8(RAMP), "PALETTE COLOR", **palette)
    np.testing.assert_array_equal(decode(path, SHAPE).pixels, colours)


def test_dicom_that_cannot_be_read(tmp_path):
    path = tmp_path / "a.dcm"
    assert "pip install pylibjpeg" in decode(write_dicom(path, np.uint16(RAMP), syntax=JPEGLosslessSV1), SHAPE)
    path.write_bytes(write_dicom(path, np.uint16(RAMP)).read_bytes()[:-20])
    assert "not a whole" in decode(path, SHAPE)
    with pytest.raises(InputError, match="more than 64,000,000 pixels"):
        decode(write_dicom(path, np.uint16(RAMP), Rows=9000, Columns=9000), SHAPE)


def test_previews_are_scaled_as_the_rows_are(tmp_path):
    data = DataSettings(name="images", image_size=8, pixel_range=(0, 128))
    labelled = read(write_site(tmp_path, ".dcm", np.uint16), pixel_range=data.pixel_range)[0]
    previews = FILE_KINDS["images"].previews(labelled.rows, labelled.ids, encoding_of(data), tmp_path, data, "a")
    np.testing.assert_array_equal([Image.open(io.BytesIO(each.picture)) for each in previews], labelled.rows.inputs)


def test_a_model_keeps_its_range_and_warns_of_images_outside_it(tmp_path, caplog):
    site = write_site(tmp_path / "site", ".tif", np.float32)
    settings = {"model": "mlp", "method": "fedavg", "federation.rounds": 1, "runtime.workers": 0}
    fedlnl.train(config=draft(tmp_path, site), out=tmp_path / "run", **settings)
    model, rows = fedlnl.load(tmp_path / "run"), read(site, pixel_range=(0, 112))[0].rows.inputs
    np.testing.assert_array_equal(model.predict(site).confidence, model.predict(np.array(rows)).confidence)
    model.predict(write_image(tmp_path / "new.png", np.uint16(RAMP * 60)))
    assert "1 image with most pixels outside the pixel range 0 to 112" in caplog.text


def test_one_file_without_a_window_does_not_override_the_others(tmp_path):
    for name in ("dark", "light"):
        (tmp_path / name).mkdir()
        write_dicom(tmp_path / name / "IM0001", np.uint16(RAMP), WindowCenter=128, WindowWidth=256)
    write_dicom(tmp_path / "dark" / "IM0002", np.uint16(RAMP * 900))
    profile = describe(tmp_path, Reading())
    assert (profile.rows, profile.pixel_ranges) == (3, [])


def test_the_range_as_typed_and_as_provisioned(tmp_path):
    config = draft(tmp_path, *(write_site(tmp_path / name, ".tif", np.float32) for name in ("north", "south")))
    for typed, meant in (("[-160,240]", (-160, 240)), ("0,0.5", (0, 0.5)), ("per_image", "per_image")):
        data = resolve_settings(from_words([f"data.pixel_range={typed}"]), config).data
        assert encoding_of(data).pixel_range == meant
    with pytest.raises(InputError, match="low below high"):
        resolve_settings(from_words(["data.pixel_range=[3,1]"]), config)
    config.write_text(re.sub(r"model:\n(  .*\n)+", "model: {name: mlp}\n", config.read_text()))
    provision(config, Address("localhost", 8443), [], tmp_path / "bundles", None)
    at_site = resolve_settings({}, tmp_path / "bundles/north/config.yaml").data
    at_server = json.loads((tmp_path / "bundles/server/bundle.json").read_text())["data"]
    assert at_site.pixel_range == at_server["pixel_range"] == [0, 112]
