"""Telling prose from categories of several words, and from people's names and addresses."""

import re
import statistics

import pandas as pd

from common.data.profile import FEWEST_ROWS_SHOWN

_SAMPLE_CELLS, _SAMPLE_CHARACTERS = 500, 2000
_PHRASE, _SENTENCE, _LONGEST_ADDRESS = 3, 7, 14
"""Lengths, in words."""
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
    sample = [cell[:_SAMPLE_CHARACTERS] for cell in present.iloc[:: max(1, len(present) // _SAMPLE_CELLS)]]
    words = [_WORD.findall(cell) for cell in sample]
    lettered = [word for cell in words for word in cell if word[0].isalpha()]
    if 2 * len(lettered) <= sum(map(len, words)):
        return 0
    length = statistics.fmean(map(len, words))
    is_spoken = 2 * sum(bool(_SPOKEN.search(cell)) for cell in sample) >= len(sample)
    is_named = bool(_PROSE_NAME.search(name)) and not _PERSONAL_NAME.search(name)
    counts = present.value_counts()
    if 2 * counts[counts >= FEWEST_ROWS_SHOWN].sum() >= len(present):  # categories, unless they are templates
        is_prose = length >= _SENTENCE or (length >= _PHRASE and (is_spoken or is_named))
    elif is_spoken or is_named:
        is_prose = length >= _PHRASE / 2
    else:
        is_prose = length >= _PHRASE and not _are_names_or_addresses(name, sample, lettered, length)
    return round(length) if is_prose else 0


def _are_names_or_addresses(name: str, sample: list[str], lettered: list[str], length: float) -> bool:
    if length > _LONGEST_ADDRESS:
        return False
    capitalised = statistics.fmean(not word[0].islower() for word in lettered)
    is_cased = any(word.lower() != word.upper() for word in lettered[:: max(1, len(lettered) // 20)])
    if _PERSONAL_NAME.search(name):
        return True
    if not is_cased:
        return 2 * sum(bool(_UNSPACED_ADDRESS.search(cell)) for cell in sample) > len(sample)
    numbered = statistics.fmean(any(map(str.isdigit, cell)) for cell in sample)
    return (length < 5 and capitalised > 0.7) or (numbered > 0.9 and capitalised > 1 / 3)
