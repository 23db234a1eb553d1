"""What can be handed to `predict`, read as the model's training data was."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from common.data import images
from common.data.arrays import check_inputs, read_archive
from common.data.listing import list_manifest, table_ids
from common.data.problems import Problems
from common.data.table_files import Table, from_frame, read_table
from common.data.tables import ColumnFinder, encode_table
from common.errors import InputError
from common.files import reading
from common.saved_model import SavedModel
from common.settings import DataSettings
from common.work import in_batches

logger = logging.getLogger("fedlnl")

Inputs = tuple[Sequence[Any], "np.ndarray | Iterator[np.ndarray | str]"]
"""Ids with their rows. Images come one at a time, with the reason in place of one that cannot be read."""


def read_inputs(source: Any, model: SavedModel, decimal: str) -> Inputs:
    if isinstance(source, str | os.PathLike):
        return _read_path(Path(source), model, decimal)
    if model.encoding.columns:
        if not isinstance(source, pd.DataFrame):
            raise InputError("This model was trained on a table. Give a data frame or a file with the same columns.")
        table = from_frame(source, "The data frame")
        ids, rows = _from_table(table, model, decimal)
        return (
            ids if ColumnFinder(table, {}, Problems()).get(model.id_column) is not None else list(source.index)
        ), rows
    if isinstance(source, Image.Image):
        source = [source]
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike | Image.Image):
        ids = [number if isinstance(each, Image.Image) else str(each) for number, each in enumerate(source)]
        return ids, _decode(source, model)
    return _from_array(np.asarray(source), "The array", model)


def _read_path(path: Path, model: SavedModel, decimal: str) -> Inputs:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.suffix.lower() in (".npz", ".npy") and not model.encoding.columns:
        return _from_array(_read_array(path), str(path), model)
    wants_images, has_images = len(model.encoding.input_shape) == 3, path.is_dir() or images.is_image_name(path.name)
    if model.encoding.columns and not has_images:
        return _from_table(read_table(path, [column.name for column in model.encoding.columns]), model, decimal)
    if not wants_images:
        kind = "a table with the same columns" if model.encoding.columns else "an .npy file, or an .npz with x_test"
        raise InputError(f"This model cannot take {path}. Give {kind}.")
    if path.is_dir():
        folder, files = path, [file for file in images.list_files(path) if images.is_image_name(file)]
    elif has_images:
        folder, files = path.parent, [path.name]
    else:
        finder = ColumnFinder(read_table(path, list(filter(None, [model.id_column]))), {}, Problems())
        found = list_manifest(finder, path.parent, DataSettings(name="images", id=model.id_column), labelled=False)
        finder.problems.raise_first()
        folder, files = path.parent, found.files or []
    if not files:
        raise InputError(f"{path} holds no JPEG, PNG, WebP, TIFF or BMP image. Check the path.")
    return [images.image_id(file) for file in files], _decode([folder / file for file in files], model)


def _read_array(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npz":
        return read_archive(path, ["x_test"])["x_test"]
    try:
        with reading(path):
            return np.asarray(np.load(path))
    except (ValueError, EOFError):
        raise InputError(f"{path} is not a whole .npy file of numbers. Write it with numpy.save.") from None


def _decode(sources: Sequence[Any], model: SavedModel) -> Iterator[np.ndarray | str]:
    shape = model.encoding.input_shape
    if len(shape) != 3:
        raise InputError("This model was trained on features, not on images. Give an array of them.")

    def decode(each: Any) -> np.ndarray | str:
        if isinstance(each, Image.Image):
            return images.to_pixels(images.to_rgb(ImageOps.exif_transpose(each)), shape)
        return images.decode(Path(each), shape)

    return in_batches(lambda part: [decode(each) for each in part], sources, 32, "Predicting")


def _from_table(table: Table, model: SavedModel, decimal: str) -> Inputs:
    problems = Problems()
    finder = ColumnFinder(table, {}, problems)
    rows = encode_table(finder, model.encoding.columns, decimal, np.ones(len(table), bool))
    problems.raise_first()
    for problem in problems.found:
        logger.warning("%s", problem.message)
    return table_ids(finder, model.id_column if finder.get(model.id_column) is not None else None).tolist(), rows


def _from_array(values: np.ndarray, source: str, model: SavedModel) -> Inputs:
    shape = model.encoding.input_shape
    one_colour_image = len(shape) == values.ndim == 3 and values.shape[2] == 3 == shape[2]
    rows = check_inputs(values[None] if one_colour_image else values, source)
    if rows.shape[1:] == shape:
        return range(len(rows)), rows
    if rows.ndim == 4 and len(shape) == 3 and rows.shape[3] <= 4:
        pictures = [Image.fromarray(row[..., 0] if row.shape[2] == 1 else row) for row in rows]
        return range(len(rows)), _decode(pictures, model)
    raise InputError(f"{source} has rows of shape {rows.shape[1:]}, but the model takes {shape}. Check the input.")
