"""How raw data becomes a network's input. Every site of a run, and the saved model, must agree on it.

Models, bundles and checkpoints store their encoding. So the default of a new field must be what was done before it
existed, and new runs ask for anything else by name.
"""

import hashlib
from typing import Any, Literal, Self

import numpy as np

from common.sections import Section

DAY = 86_400
"""In seconds."""
Shape = tuple[int, ...]
"""The shape of one row: (H, W, C) for an image, (F,) for features."""
Pooling = Literal["class_token", "class_token_and_mean", "pooler"]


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

    def identity(self) -> dict[str, Any]:
        """Return the fields that say which backbone this is. The others are our choice of preprocessing."""
        return self.model_dump(include={"library", "name", "config", "mean", "std", "features", "frozen"})


class Encoding(Section):
    input_shape: Shape
    """Of a decoded image, a row of features, or a table's row with one number for each column."""
    columns: tuple[Column, ...] = ()
    backbone: BackboneSpec | None = None
    numbers: Literal["standard", "robust"] = "standard"
    """How a table's numbers are scaled: by their mean and deviation, or by their quantiles."""

    @property
    def frozen(self) -> bool:
        return self.backbone is not None and self.backbone.frozen

    @property
    def row_shape(self) -> Shape:
        """The shape of the rows that sites train on: behind a frozen backbone, its features."""
        return (self.backbone.features,) if self.backbone and self.backbone.frozen else self.input_shape

    def takes_rows_of(self, other: Self) -> bool:
        """Whether both describe the same data, however each goes on to preprocess it."""
        return self.input_shape == other.input_shape and self.columns == other.columns

    def with_preprocessing_of(self, stored: Self) -> Self:
        """Take the stored preprocessing. Keep our own data and backbone, so that `digest` still shows a change."""
        if not self.takes_rows_of(stored):
            return self
        backbone = self.backbone
        if backbone and stored.backbone:
            backbone = stored.backbone.model_copy(update=backbone.identity())
        return stored.model_copy(update={"backbone": backbone})

    def digest(self) -> str:
        # A transformers config carries that library's version, which may differ between sites.
        text = self.model_dump_json(exclude={"backbone": {"config"}}, exclude_defaults=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
