"""How raw data becomes a network's input. Every site of a run, and the saved model, must agree on it.

Models, bundles and checkpoints store their encoding. So the default of a new field must be what was done before it
existed, and new runs ask for anything else by name.
"""

import hashlib
from typing import Any, Literal, Self

import numpy as np

from common.sections import Section
from common.settings import Precision

DAY = 86_400
"""In seconds."""
Shape = tuple[int, ...]
"""The shape of one row: (H, W, C) for an image, (F,) for features."""
PixelRange = tuple[float, float] | Literal["per_image"]
"""The values that become black and white, in images of more than 8 bits."""
Pooling = Literal["class_token", "class_token_and_mean", "pooler"]
NO_TOKEN = -1
"""Fills a row of token ids beyond the end of its text."""


class Column(Section):
    name: str
    categories: tuple[str, ...] | None = None
    """None for numbers. A category is stored as its place in the list; then come "other" and "missing"."""
    is_date: bool = False
    """A date is stored as a number: the seconds since 1970, which only float64 holds exactly."""

    @property
    def setting(self) -> str | list[str]:
        """What `data.columns` says of this column."""
        return ("date" if self.is_date else "number") if self.categories is None else list(self.categories)

    def as_text(self, value: float) -> str:
        """Turn a stored value back into a cell. An unlisted category is lost, and shows as "(other)"."""
        if self.categories is not None:
            return (*self.categories, "(other)", "")[int(value)]
        if np.isnan(value):
            return ""
        if self.is_date:
            return str(np.datetime64(round(value), "s")).removesuffix("T00:00:00").replace("T", " ")
        return str(value)


class BackboneSpec(Section):
    """Enough to build a backbone without the network: no weights, and no path."""

    library: Literal["timm", "transformers"]
    name: str
    config: str = ""
    """For transformers, the model's configuration as JSON."""
    input_size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    features: int
    frozen: bool
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    antialias: bool = False
    pooling: Pooling = "class_token"
    """For transformers. A network without a class token always uses its pooler."""
    revision: str = ""
    """The hub's commit that the weights came from."""
    precision: Precision = "fp32"
    """Of the features that a frozen backbone computes for training."""

    def identity(self) -> dict[str, Any]:
        """Return the fields that say which backbone this is. The others are our choice of preprocessing."""
        return self.model_dump(include={"library", "name", "config", "mean", "std", "features", "frozen"})


class TextEncoderSpec(Section):
    """The same for a sentence encoder. Its tokenizer is too large for this, and is kept with the frozen weights."""

    name: str
    config: str = ""
    features: int
    frozen: bool
    revision: str = ""
    max_tokens: int
    pooling: tuple[Literal["cls", "max", "mean", "mean_sqrt_len_tokens"], ...]
    normalise: bool
    prompt: str = ""
    """What the encoder expects before each text."""
    precision: Precision = "fp32"

    def identity(self) -> dict[str, Any]:
        return self.model_dump(include={"name", "config", "features", "frozen"})


class Encoding(Section):
    input_shape: Shape
    """Of a decoded image, a row of features, or a table's row with one number for each column."""
    columns: tuple[Column, ...] = ()
    texts: tuple[str, ...] = ()
    """The columns of text. In a row, they follow the other columns."""
    backbone: BackboneSpec | TextEncoderSpec | None = None
    numbers: Literal["standard", "robust"] = "standard"
    """How a table's numbers are scaled: by their mean and deviation, or by their quantiles."""
    pixel_range: PixelRange | None = None

    @property
    def frozen(self) -> bool:
        return self.backbone is not None and self.backbone.frozen

    @property
    def is_extracted(self) -> bool:
        """Whether sites train on what a frozen encoder or a tokenizer makes of their rows."""
        return self.frozen or bool(self.texts)

    @property
    def row_shape(self) -> Shape:
        """The shape of the rows that sites train on: behind a frozen backbone, its features."""
        if isinstance(spec := self.backbone, TextEncoderSpec):
            return (len(self.columns) + len(self.texts) * (spec.features if spec.frozen else spec.max_tokens),)
        return (self.backbone.features,) if self.backbone and self.backbone.frozen else self.input_shape

    def takes_rows_of(self, other: Self) -> bool:
        """Whether both describe the same data, however each goes on to preprocess it."""
        keys = "input_shape", "columns", "pixel_range", "texts"
        return all(getattr(self, key) == getattr(other, key) for key in keys)

    def with_preprocessing_of(self, stored: Self) -> Self:
        """Take the stored preprocessing. Keep our own data and backbone, so that `digest` still shows a change."""
        if not self.takes_rows_of(stored):
            return self
        backbone = self.backbone
        if backbone and stored.backbone:
            backbone = stored.backbone.model_copy(update=backbone.identity())
        return stored.model_copy(update={"backbone": backbone})

    def digest(self) -> str:
        # A transformers config carries that library's version, which may differ between sites. A revision may
        # change no weight, and the weights have a digest of their own.
        text = self.model_dump_json(exclude={"backbone": {"config", "revision"}}, exclude_defaults=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
