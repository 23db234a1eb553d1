"""The texts that `predict` takes beside tables: files, or a list."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from common.data.encoding import Encoding
from common.data.folders import file_id, list_files
from common.data.names import fold_column
from common.data.reading import Reading
from common.errors import InputError
from common.kinds.base import Inputs
from common.kinds.text.files import TEXT_FILES, read_file, text_column


def read_lone_texts(source: Any, encoding: Encoding, reading: Reading) -> Inputs | None:
    """Return None for a table."""
    if isinstance(source, pd.DataFrame) or (isinstance(source, Path) and _is_table(source, encoding, reading)):
        return None
    if encoding.input_shape != (1,):
        raise InputError("This model reads several columns. Give a data frame, or a table with the same columns.")
    if isinstance(source, Path):
        folder, files = (source, list_files(source)) if source.is_dir() else (source.parent, [source.name])
        if not (files := list(filter(TEXT_FILES.names, files))):
            raise InputError(f"{source} holds no .txt file. Check the path.")
        return list(map(file_id, files)), text_column(read_file(folder / file, reading.encoding) for file in files)
    texts = pd.Series(source, dtype=object) if np.ndim(np.array(source, object)) == 1 else None
    if texts is None or not all(isinstance(text, str) for text in texts.dropna()):
        raise InputError("This model was trained on text. Give a list of texts, a table, or a folder of .txt files.")
    return texts.index.tolist(), text_column(texts.fillna(""))


def _is_table(path: Path, encoding: Encoding, reading: Reading) -> bool:
    """A .txt file is one text, unless its first line names the model's column."""
    if path.is_dir() or not TEXT_FILES.names(path.name):
        return not path.is_dir()
    first_line = read_file(path, reading.encoding).lstrip().partition("\n")[0]
    cells = first_line.translate(str.maketrans(",;|", "\t\t\t", '"')).split("\t")
    return fold_column(encoding.texts[0]) in map(fold_column, cells)
