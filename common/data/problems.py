"""What is wrong with a site's data. The texts name files, rows and values, so they stay at the site."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from common.errors import InputError

_MOST_OF_A_KIND = 20


@dataclass(frozen=True)
class Problem:
    severity: Literal["error", "warning"]
    kind: str
    message: str


@dataclass
class Problems:
    found: list[Problem] = field(default_factory=list)

    def error(self, kind: str, message: str) -> None:
        self.found.append(Problem("error", kind, message))

    def warn(self, kind: str, message: str) -> None:
        self.found.append(Problem("warning", kind, message))

    def errors(self, kind: str, messages: Iterable[str], total: int) -> None:
        """Add the first few of many, so that a wrong file does not bury the other problems."""
        for message, _ in zip(messages, range(_MOST_OF_A_KIND), strict=False):
            self.error(kind, message)
        if total > _MOST_OF_A_KIND:
            self.error(kind, f"There are {total - _MOST_OF_A_KIND:,} more problems of this kind.")

    def of(self, severity: str) -> list[Problem]:
        return [problem for problem in self.found if problem.severity == severity]

    def raise_first(self, advice: str = "") -> None:
        if errors := self.of("error"):
            raise InputError(errors[0].message + (f" {advice}" if len(errors) > 1 and advice else ""))
