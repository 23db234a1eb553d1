"""What the server is handed besides its settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from common.data.encoding import Encoding
from common.data.rows import Rows
from common.models.weight_names import weights_digest
from common.protocol.messages import Tensors

TUNED = "backbone."
"""Begins the names of an encoder's weights within a network that trains it."""


@dataclass(frozen=True)
class Task:
    classes: Sequence[str]
    encoding: Encoding
    sites: Sequence[str]
    """The names of all sites that take part."""
    test: Rows | None
    """For scoring only, and no strategy sees it. Without one, the sites score their held-out rows."""
    validation: Rows | None = None
    """Rows with clean labels."""
    known_transition: np.ndarray | None = None
    """The matrix by which a scenario corrupted the labels, for the one method that is told it."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Of the server's own data, by a name that a message can use. A resume checks them."""
    first_weights: Tensors = field(default_factory=dict)
    """Those that do not start at random: a pretrained backbone's, or an earlier run's."""
    scaling: Tensors = field(default_factory=dict)
    """An earlier run's, which goes with its weights."""
    frozen_weights: Tensors = field(default_factory=dict)
    """A frozen backbone's. They are never sent, only saved with the model. A tokenizer counts as one."""

    @cached_property
    def frozen_digest(self) -> str:
        return weights_digest(self.frozen_weights)
