"""What every kind of data can do. To add a kind, subclass one of these, and list it in __init__.py."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from common.data.encoding import Encoding, Shape
from common.data.index import RowIndex
from common.data.problems import Problems
from common.data.profile import Draft, Profile
from common.data.reading import Reading
from common.data.rows import Rows
from common.data.table_files import Table
from common.settings import DataSettings

Inputs = tuple[Sequence[Any], "np.ndarray | Iterator[np.ndarray | str]"]
"""Ids with their rows. Rows that are decoded come one at a time, with the reason in place of one that cannot be."""


class Preview(NamedTuple):
    """What a reviewer sees of a row."""

    picture: bytes | None = None
    """A JPEG or PNG thumbnail."""
    cells: Mapping[str, str] | None = None
    texts: Mapping[str, str] | None = None
    """By column, whole enough to judge the label by."""


class OnnxInputs(NamedTuple):
    """The part of an exported graph that turns what a user has at hand into stored rows."""

    inputs: list[Any]
    nodes: list[Any]
    constants: dict[str, np.ndarray]
    sample: np.ndarray
    """Some stored rows, to check the export on."""
    feed: dict[str, np.ndarray]
    """The same rows as the graph's inputs."""
    any_width: bool = False
    """Whether the rows may be longer or shorter than the sample's."""


class Preprocessing(nn.Module):
    """From stored rows to a network's inputs. Its state is the run's scaling."""

    shape: Shape
    """What an architecture is built for."""
    widths: list[int]
    """How many inputs there are of each sort. Splines have three sorts, and texts are a last one."""

    def blend(self, inputs: Tensor, others: Tensor, share: float) -> Tensor:
        """Mixup: move each row of inputs so far towards the other's."""
        return inputs.lerp(others, share)


class Augmentation(Protocol):
    def draw(self, count: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        """Draw a change for each of so many rows."""

    def apply(self, rows: Tensor, changes: Tensor) -> Tensor: ...


class Kind(Protocol):
    """It has no state: whatever differs between runs is in their `Encoding`."""

    def describes(self, encoding: Encoding) -> bool: ...

    def preprocessing(self, encoding: Encoding) -> Preprocessing: ...

    def spline_features(self, encoding: Encoding) -> Preprocessing | None:
        return None

    def standardised(self, encoding: Encoding) -> list[bool]:
        """For each place on a row's last axis, whether statistics of all sites' rows scale it."""

    def image_side(self, encoding: Encoding) -> int:
        """Return the shorter side that a convolution would slide along; 0 if the rows have none."""
        return 0

    def coarsen(self, inputs: Tensor, encoding: Encoding) -> Tensor:
        """Turn a network's inputs into short vectors, for a method's own small perceptron."""
        return inputs

    def augmentation(self, max_shift: int) -> Augmentation | None:
        return None

    def distort(self, rows: Tensor, preprocess: Preprocessing, noise: float) -> Tensor:
        """Return a second view of stored rows, as a network's inputs. `noise` is in standard deviations."""

    def damage(self, rows: np.ndarray, encoding: Encoding, rate: float, rng: np.random.Generator) -> np.ndarray:
        """Add attribute noise in place, and return which rows changed."""

    def previews(
        self, rows: Rows, ids: Sequence[str], encoding: Encoding, source: Path | None, data: DataSettings, site: str
    ) -> list[Preview]:
        """`source` is the file or the folder that the rows came from."""

    def read_inputs(self, source: Any, encoding: Encoding, reading: Reading) -> Inputs:
        """Read what was handed to `predict`, as the training data was read. A path is one that exists."""

    def onnx_inputs(self, encoding: Encoding, scaling: Mapping[str, Tensor], rows_name: str) -> OnnxInputs: ...

    def write_rows(self, stem: Path, rows: Rows, classes: Sequence[str], encoding: Encoding) -> tuple[Path, list[str]]:
        """Write rows as a site would keep them. Return their path and their ids."""

    def written_settings(self, encoding: Encoding) -> dict[str, Any]:
        """Return the `data` keys by which the files of `write_rows` are read."""


class FileKind(Kind, Protocol):
    """A kind that sites keep in files of their own, and that `data=NAME` chooses."""

    name: str
    noun: str
    """What a site hands to `--data`."""
    needed_keys: tuple[str, ...]
    """The `data` keys without which nothing can be read, beside the classes."""
    is_one_file: bool
    """Whether a single file holds the rows with their labels and ids."""

    def encoding(self, data: DataSettings) -> Encoding: ...

    def index(self, path: Path, data: DataSettings, site: str, problems: Problems) -> RowIndex: ...

    def load(self, index: RowIndex, data: DataSettings, labels: np.ndarray) -> tuple[Rows, dict[int, str]]:
        """Return all the rows of an index, and why some cannot be used. A negative label marks an unused row."""

    def check(self, rows: Rows, ids: Sequence[str], encoding: Encoding, problems: Problems) -> None:
        """Add what `fedlnl check` should point out, beyond the problems of reading."""
        return

    def claims(self, path: Path, table: Table | None) -> bool:
        """Whether a path holds this kind. `table` is the file itself, or the one that lists the folder's files."""

    def profile(self, path: Path, table: Table | None, reading: Reading) -> Profile: ...

    def draft_data(self, sites: Sequence[Profile], draft: Draft) -> None:
        """Add the kind's own `data` keys."""

    def draft_model(self, rows: int, data: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], bool]:
        """Return the `model` keys, the `train` keys, and whether that model is small enough to solve from sums."""

    def guesses(self, data: Mapping[str, Any]) -> dict[str, str]:
        """Return what `init` shows of the drafted keys, by heading."""
