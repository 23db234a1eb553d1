"""Telling prose from categories of several words, and from people's names and addresses."""

import re
import statistics

import pandas as pd

from common.data.profile import FEWEST_ROWS_SHOWN

_SAMPLE_CELLS, _SAMPLE_CHARACTERS = 500, 2000
_PHRASE, _SENTENCE, _LONGEST_ADDRESS = 3, 7, 14
"""Lengths, in words."""
_MOST_ANSWERS = 7
"""A questionnaire offers no more, though its answers may be worded as speech."""
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Scripts without spaces, such as Chinese, Japanese and Thai. Two characters count as a word."""
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|\w[^\s{_UNSPACED}]*")
_SPOKEN = re.compile(
    r"(\w{4}\.|[?!。？！])$|\b(?i:my|me|we|our|you|your|please)\b|\bI[ '’][a-z]|我|请|ます|です|ません"
)
_PROSE_NAME = re.compile(
    r"\b(text[eo]?|note|comment|review|message|description|question|query|ticket|sentence|body|content|summary|title"
    r"|subject|headline|report|remark|feedback|complaint|narrative|utterance|tweet)s?\b"
)
_PERSONAL_NAME = re.compile(r"name\b|\b(nom|nombre|naam)\b|add?res|street|anschrift|direcci|mail\b|姓名|氏名|地址|住所")
_UNSPACED_ADDRESS = re.compile(r"[市区區県县].*\d")


def prose_words(name: str, present: pd.Series) -> int:
    """Return how many words a cell typically has, or 0 if the column is no prose. `name` is in lower-case words."""
    sample, lettered, length = _read(present)
    if 2 * len(lettered) <= length * len(sample):
        return 0
    is_named = bool(_PROSE_NAME.search(name)) and not _PERSONAL_NAME.search(name)
    counts = present.value_counts()
    are_answers = len(counts) <= min(_MOST_ANSWERS, len(present) / 3)
    are_repeated = are_answers or 2 * counts[counts >= FEWEST_ROWS_SHOWN].sum() >= len(present)  # or else templates
    if is_named or (_in_most(_SPOKEN, sample) and not are_answers):
        is_prose = length >= (_PHRASE if are_repeated else _PHRASE / 2)
    else:
        are_names = (length < 5 and _capitalised(lettered) > 0.7) or (length < 7 and _PERSONAL_NAME.search(name))
        is_prose = length >= (_SENTENCE if are_repeated else _PHRASE) and not (
            are_names or are_addresses(name, present)
        )
    return round(length) if is_prose else 0


def are_addresses(name: str, present: pd.Series) -> bool:
    sample, lettered, length = _read(present)
    if not lettered or not _PHRASE <= length <= _LONGEST_ADDRESS or _PROSE_NAME.search(name):
        return False
    is_numbered = statistics.fmean(any(map(str.isdigit, cell)) for cell in sample) > 0.9
    return _in_most(_UNSPACED_ADDRESS, sample) or (
        is_numbered and (_capitalised(lettered) > 1 / 3 or bool(_PERSONAL_NAME.search(name)))
    )


def _read(present: pd.Series) -> tuple[list[str], list[str], float]:
    """Return some cells, those of their words that start with a letter, and the mean number of words."""
    sample = [cell[:_SAMPLE_CHARACTERS] for cell in present.iloc[:: max(1, len(present) // _SAMPLE_CELLS)]]
    words = [word for cell in sample for word in _WORD.findall(cell)]
    return sample, [word for word in words if word[0].isalpha()], len(words) / max(1, len(sample))


def _in_most(pattern: re.Pattern[str], sample: list[str]) -> bool:
    return 2 * sum(bool(pattern.search(cell)) for cell in sample) >= len(sample)


def _capitalised(lettered: list[str]) -> float:
    return statistics.fmean(word[0].isupper() for word in lettered)
