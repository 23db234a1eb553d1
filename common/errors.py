"""Failures that users meet. Each message says what was found and what to do."""

import difflib
from collections.abc import Iterable


class FedLNLError(Exception):
    """The job failed."""

    exit_code = 1


class InputError(FedLNLError, ValueError):
    """A setting or a file is wrong."""

    exit_code = 2


def suggest(word: str, choices: Iterable[str]) -> str:
    """Name the choice nearest to `word`, or list the choices when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.55)
    if nearest:
        return f'Did you mean "{by_folded[nearest[0]]}"?'
    return f"Choose from {short_list(by_folded.values(), limit=15)}."


def short_list(items: Iterable[object], limit: int = 5) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def printable(text: object, limit: int = 300) -> str:
    """Make text from the other side safe to show: short, on one line and without terminal codes."""
    return "".join(character if character.isprintable() else " " for character in str(text)[:limit])


def first_line(error: BaseException) -> str:
    """Return the start of a library's error, to quote in one of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
