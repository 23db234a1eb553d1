"""What the tests of the review page share."""

import csv
import io

from PIL import Image

from client.review.page import PageRow, write_review_page

CLASSES = ["bobcat", "cattle", "cat", "dog", "Émeu"]
ROWS = [PageRow(f"00{row}", "dog", "bobcat", row / 10, True) for row in range(6)]
TABLET, PHONE = {"width": 1024, "height": 768}, {"width": 390, "height": 700}


def open_page(page, path, suspects=ROWS, classes=CLASSES, site="north", earlier=None, **more):
    write_review_page(path, site, classes, suspects, 1234, 56, earlier or {}, **more)
    page.goto(path.as_uri())


def showing(preview):
    return [row._replace(preview=preview) for row in ROWS]


def picture(kind="PNG"):
    Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), kind)
    return file.getvalue()


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def save(page, name="corrections-north.csv", columns=2):
    with page.expect_download() as download:
        press(page, "s")
    assert download.value.suggested_filename == name
    text = download.value.path().read_bytes().decode()
    assert text.startswith("\ufeffid,corrected_label,queue\r\n")
    return [tuple(cells[:columns]) for cells in csv.reader(io.StringIO(text, newline=""))][1:]
