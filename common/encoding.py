"""How raw data becomes a network's input. Every site of a run, and the saved model, must agree on it."""

import hashlib
from typing import Literal

from common.settings import Section

Shape = tuple[int, ...]
"""The shape of one row: (H, W, C) for an image, (F,) for features."""


class Column(Section):
    name: str
    categories: tuple[str, ...] | None = None
    """None for numbers. A category is stored as its place in the list; then come "other" and "missing"."""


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


class Encoding(Section):
    input_shape: Shape
    """Of a decoded image, a row of features, or a table's row with one number for each column."""
    columns: tuple[Column, ...] = ()
    backbone: BackboneSpec | None = None

    @property
    def frozen(self) -> bool:
        return self.backbone is not None and self.backbone.frozen

    @property
    def row_shape(self) -> Shape:
        """The shape of the rows that sites train on: behind a frozen backbone, its features."""
        return (self.backbone.features,) if self.backbone and self.backbone.frozen else self.input_shape

    @property
    def standardised(self) -> list[bool]:
        """For each feature or colour channel, whether pooled statistics scale it."""
        if self.columns:
            return [column.categories is None for column in self.columns]
        return [self.backbone is None or self.frozen] * self.row_shape[-1]

    def digest(self) -> str:
        # A transformers config carries that library's version, which may differ between sites.
        text = self.model_dump_json(exclude={"backbone": {"config"}}, exclude_defaults=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
