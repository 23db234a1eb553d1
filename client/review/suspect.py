"""One row, as the reviewer sees it."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Suspect:
    id: str
    given: str
    predicted: str
    score: float
    """The chance that the given label is true."""
    flagged: bool
    picture: bytes | None = None
    """A JPEG or PNG thumbnail."""
    cells: Mapping[str, str] | None = None
    """A table row: the text in each column."""
