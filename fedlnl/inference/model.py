"""A trained model, for use without a server."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import torch

from common.data.reading import Reading
from common.data.rows import Rows
from common.devices import choose_device
from common.errors import InputError, count, printable, short_list
from common.kinds import input_kind
from common.models.features import extractor_for
from common.models.saved_model import SavedModel
from common.settings import DateOrder, Decimal, Precision

logger = logging.getLogger("fedlnl")

_ROWS_AT_ONCE = 256


class Model:
    """Predicts the true class. The transition matrix is for training only."""

    def __init__(self, saved: SavedModel, device: torch.device, precision: Precision = "fp32") -> None:
        self._saved = saved
        self._classifier = saved.classifier(choose_device(str(device), in_float64=bool(saved.encoding.columns)))
        self._extractor = extractor_for(saved.encoding, saved.frozen_weights, device, precision)

    @property
    def classes(self) -> list[str]:
        return list(self._saved.classes)

    @property
    def training(self) -> dict[str, Any] | None:
        """The method, date, sites, versions, scores and privacy of the run. None for a model of fedlnl 0.1."""
        return self._saved.card.model_dump() if self._saved.card else None

    def predict(
        self,
        inputs: Any,
        probabilities: bool = False,
        decimal: Decimal = "auto",
        date_order: DateOrder = "auto",
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Return the columns id, predicted_label and confidence, in the order of the inputs.

        Args:
            inputs: For a model of images: a folder, an image, a table of file names, a list of paths or Pillow
                images, or a uint8 array. For a table: a file or a data frame. For text: those, a folder of
                .txt files, or a list of texts. For features: an array.
            probabilities: Whether to add a column `probability_<class>` for each class.
            decimal: A table's decimal mark, in place of the one that the model was trained with.
            date_order: The same for the order of day and month.
            encoding: The same for the files' encoding.

        An image that cannot be read keeps its row, with no label.
        """
        if isinstance(inputs, str | os.PathLike) and not os.path.exists(inputs := Path(inputs)):  # noqa: PTH110 (Path's raises on a long text)
            hint = " To predict on a text itself, put it in a list." * bool(self._saved.encoding.texts)
            raise InputError(f"{printable(inputs)} does not exist. Check the path.{hint}")
        given = {"decimal": decimal, "date_order": date_order, "encoding": encoding or "auto"}
        reading = Reading(
            **self._saved.reading.model_dump() | {key: each for key, each in given.items() if each != "auto"}
        )
        ids, rows = input_kind(self._saved.encoding).read_inputs(inputs, self._saved.encoding, reading)
        probs = self._probabilities(rows) if isinstance(rows, np.ndarray) else self._of_stream(ids, rows)
        labels = pd.Series(np.array(self.classes, object)[np.nan_to_num(probs).argmax(1)], dtype="str")
        columns = {"id": list(ids), "predicted_label": labels.mask(np.isnan(probs[:, 0])), "confidence": probs.max(1)}
        if probabilities:
            columns |= {f"probability_{name}": probs[:, place] for place, name in enumerate(self.classes)}
        return pd.DataFrame(columns)

    def _probabilities(self, rows: np.ndarray) -> np.ndarray:
        if self._extractor and len(rows):
            rows = self._extractor.transform(rows)
        parts = [probs.numpy() for _, probs in self._classifier.predict(Rows.of(rows))]
        return np.concatenate([np.zeros((0, len(self.classes)), np.float32), *parts])

    def _of_stream(self, ids: Sequence[Any], rows: Iterator[np.ndarray | str]) -> np.ndarray:
        probs, numbered = np.full((len(ids), len(self.classes)), np.nan, np.float32), enumerate(rows)
        while chunk := list(islice(numbered, _ROWS_AT_ONCE)):
            if readable := {number: row for number, row in chunk if isinstance(row, np.ndarray)}:
                probs[list(readable)] = self._probabilities(np.stack(list(readable.values())))
        if unread := [ids[row] for row in np.flatnonzero(np.isnan(probs[:, 0])).tolist()]:
            logger.warning("%s could not be read, and got no label: %s", count(len(unread), "file"), short_list(unread))
        return probs


def load(run: str | os.PathLike[str], device: str = "auto", precision: Precision = "fp32") -> Model:
    """Load the model of a finished run, from the run folder or from the model folder in it.

    Args:
        run: The folder.
        device: As the setting `device`.
        precision: That of a frozen encoder. `auto` is faster on many rows, and `fp32` agrees with an exported model.
    """
    if precision not in get_args(Precision):
        raise InputError(f'precision={precision} is not valid. Use "fp32", "auto" or "bf16".')
    return Model(SavedModel.load(Path(run)), choose_device(device), precision)
