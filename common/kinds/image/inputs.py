"""The images that `predict` takes: files, Pillow's images or arrays."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from common.data.encoding import Encoding, Shape
from common.data.folders import file_id, list_files
from common.data.index import ColumnFinder
from common.data.listing import list_manifest
from common.data.problems import Problems
from common.data.reading import Reading
from common.data.table_files import read_table
from common.errors import InputError
from common.kinds.arrays.files import check_inputs, is_array_file, numbered, read_array
from common.kinds.base import Inputs
from common.kinds.image.files import IMAGES, decode, is_image_name, to_pixels, to_rgb
from common.settings import DataSettings
from common.work import in_batches


def read_images(source: Any, encoding: Encoding, reading: Reading) -> Inputs:
    shape = encoding.input_shape
    if is_array_file(source):
        return _from_array(read_array(source), str(source), shape)
    if isinstance(source, Path):
        folder, files = _files_at(source, reading.id)
        if not files:
            raise InputError(f"{source} holds no JPEG, PNG, WebP, TIFF or BMP image. Check the path.")
        return [file_id(file) for file in files], _decode([folder / file for file in files], shape)
    source = [source] if isinstance(source, Image.Image) else source
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike | Image.Image):
        ids = [number if isinstance(each, Image.Image) else str(each) for number, each in enumerate(source)]
        return ids, _decode(source, shape)
    return _from_array(np.asarray(source), "The array", shape)


def _files_at(path: Path, id_column: str | None) -> tuple[Path, list[str]]:
    if path.is_dir():
        return path, [file for file in list_files(path) if is_image_name(file)]
    if is_image_name(path.name):
        return path.parent, [path.name]
    finder = ColumnFinder(read_table(path, list(filter(None, [id_column]))), {}, Problems())
    index = list_manifest(finder, path.parent, DataSettings(name="images", id=id_column), IMAGES, labelled=False)
    finder.problems.raise_first()
    return path.parent, index.files or []


def _decode(sources: Sequence[Any], shape: Shape) -> Iterator[np.ndarray | str]:
    def pixels(each: Any) -> np.ndarray | str:
        if isinstance(each, Image.Image):
            return to_pixels(to_rgb(ImageOps.exif_transpose(each)), shape)
        return decode(Path(each), shape)

    return in_batches(lambda part: [pixels(each) for each in part], sources, 32, "Predicting")


def _from_array(values: np.ndarray, source: str, shape: Shape) -> Inputs:
    is_one_colour_image = values.ndim == 3 and values.shape[2] == 3 == shape[2]
    rows = check_inputs(values[None] if is_one_colour_image else values, source)
    if rows.shape[1:] != shape and rows.ndim == 4 and rows.shape[3] <= 4:
        images = [Image.fromarray(row[..., 0] if row.shape[2] == 1 else row) for row in rows]
        return range(len(rows)), _decode(images, shape)
    return numbered(rows, source, shape)
