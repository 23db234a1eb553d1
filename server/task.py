"""What the server is handed besides its settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from common.data.rows import Rows
from common.models import Shape


@dataclass(frozen=True)
class Task:
    classes: Sequence[str]
    shape: Shape
    sites: Sequence[str]
    """The names of all sites that take part."""
    test: Rows
    """For scoring only. No strategy sees it."""
    validation: Rows | None = None
    """Rows with clean labels."""
    known_transition: np.ndarray | None = None
    """The matrix by which a scenario corrupted the labels, for the one method that is told it."""
