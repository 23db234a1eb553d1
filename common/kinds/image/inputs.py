"""The images that `predict` takes: files, Pillow's images or arrays."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from common.data.encoding import Encoding
from common.data.folders import file_id, list_files
from common.data.index import ColumnFinder
from common.data.listing import list_manifest
from common.data.problems import Problems
from common.data.reading import Reading
from common.data.table_files import read_table
from common.errors import InputError
from common.kinds.arrays.files import check_inputs, is_array_file, numbered, read_array
from common.kinds.base import Inputs
from common.kinds.image.decoding import IMAGES, Decoded, decode
from common.kinds.image.remarks import remark_messages
from common.settings import DataSettings
from common.work import in_batches

logger = logging.getLogger("fedlnl")

_REMEDY = "Save them in the units of the images that the model was trained on."


def read_images(source: Any, encoding: Encoding, reading: Reading) -> Inputs:
    if is_array_file(source):
        return _from_array(read_array(source), str(source), encoding)
    if isinstance(source, Path):
        folder, names, files = _files_at(source, reading)
        if not files:
            raise InputError(f"{source} holds no image. Check the path: only {IMAGES.formats} files are read.")
        return names, _decode([folder / file for file in files], names, encoding)
    source = [source] if isinstance(source, Image.Image) else source
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike | Image.Image):
        ids = [number if isinstance(each, Image.Image) else str(each) for number, each in enumerate(source)]
        return ids, _decode(source, ids, encoding)
    return _from_array(np.asarray(source), "The array", encoding)


def _files_at(path: Path, reading: Reading) -> tuple[Path, list[str], list[str]]:
    """Return the folder, the ids and the files."""
    if path.is_dir():
        files = IMAGES.among(path, list_files(path))
        return path, [file_id(file) for file in files], files
    if IMAGES.among(path.parent, [path.name]):
        return path.parent, [file_id(path.name)], [path.name]
    finder = ColumnFinder(read_table(path, list(filter(None, [reading.id])), reading.encoding), {}, Problems())
    index = list_manifest(finder, path.parent, DataSettings(name="images", id=reading.id), IMAGES, labelled=False)
    finder.problems.raise_first()
    for problem in finder.problems.found:
        logger.warning("%s", problem.message)
    return path.parent, index.ids.tolist(), index.files or []


def _decode(sources: Sequence[Any], ids: Sequence[Any], encoding: Encoding) -> Iterator[np.ndarray | str]:
    def read(each: Any) -> Decoded | str:
        return decode(each if isinstance(each, Image.Image) else Path(each), encoding.input_shape, encoding.pixel_range)

    remarks, faults = [], dict[str, Any]()
    results = in_batches(lambda part: list(map(read, part)), sources, 32, "Predicting")
    for name, result in zip(ids, results, strict=True):
        if isinstance(result, str):
            faults.setdefault(result, name)
        remarks.append(0 if isinstance(result, str) else result.remarks.value)
        yield result if isinstance(result, str) else result.pixels
    for fault, name in faults.items():
        logger.warning("%s: %s.", name, fault)
    for message in remark_messages(remarks, ids, encoding.pixel_range, _REMEDY).values():
        logger.warning("%s", message)


def _from_array(values: np.ndarray, source: str, encoding: Encoding) -> Inputs:
    shape = encoding.input_shape
    is_one_colour_image = values.ndim == 3 and values.shape[2] == 3 == shape[2]
    rows = check_inputs(values[None] if is_one_colour_image else values, source)
    if rows.shape[1:] != shape and rows.ndim == 4 and rows.shape[3] <= 4:
        images = [Image.fromarray(row[..., 0] if row.shape[2] == 1 else row) for row in rows]
        return range(len(rows)), _decode(images, range(len(rows)), encoding)
    return numbered(rows, source, shape)
