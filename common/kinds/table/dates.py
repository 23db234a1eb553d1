"""Dates and times as people and programs write them, as seconds since 1970."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.data.encoding import DAY
from common.data.numbers import is_no_number

ORDERS = ("day_first", "month_first")

_EPOCH = date(1970, 1, 1)
_FIRST_SHORT_YEAR = 1940
_SAMPLE_CELLS = 1000
_MONTH_NAMES = (
    "january januar janvier enero gennaio januari janeiro janner",
    "february februar fevrier febrero febbraio februari fevereiro",
    "march marz maerz mrz mars marzo maart mrt marco",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_MOMENT = (
    r"^(?P<day>.*?)(?:(?:^|[t_:]|,? (?:at |- )?)"
    r"(?P<time>\d\d?:\d\d(?::\d\d)?|\d\d? ?[ap]\.?m\.?)(?P<fraction>[.,]\d+)? ?(?P<half>[ap]\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)?)?$"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b|[年月日년월일]")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d|\d{4})\.?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ]+(\d\d?)(?:[-/. ]+(\d\d?))?\.?|(\d{4})(\d\d)(\d\d)")


class Dates(NamedTuple):
    """A column read both ways. Where its cells have no order to choose, the two are alike."""

    day_first: np.ndarray
    month_first: np.ndarray
    is_dotted: bool
    """Whether the cells that have an order are written as 01.02.2024, which starts with the day wherever it is used."""

    def readable(self) -> np.ndarray:
        return ~np.isnan(self.day_first) | ~np.isnan(self.month_first)

    def ambiguous(self) -> np.ndarray:
        return np.abs(self.day_first - self.month_first) > 0

    def proved_order(self) -> str | None:
        """Return the order that more cells fit. The others are then slips."""
        by_day, by_month = np.isnan(self.day_first).sum(), np.isnan(self.month_first).sum()
        return None if by_day == by_month else ORDERS[int(by_month < by_day)]

    def order(self, setting: str) -> str | None:
        """Return None if the order matters and nothing settles it."""
        if order := self.proved_order() or (setting if setting in ORDERS else None):
            return order
        return None if self.ambiguous().any() and not self.is_dotted else ORDERS[0]


def parse_dates(cells: pd.Series) -> Dates:
    """A time with a zone is taken in UTC, and a time alone on 1 January 1970. What is no date gives NaN."""
    text = pc.replace_substring_regex(pc.utf8_lower(pa.array(cells, pa.large_string())), "[\\s\u00a0\u202f]+", " ")
    parts = pc.extract_regex(text, _MOMENT)
    day, time, fraction, half, zone = (pc.struct_field(parts, place).to_pandas() for place in range(5))
    # Spreadsheets keep a time as a share of a day, so 10:00 may come back as 09:59:59.999.
    seconds = _each(time + half, _seconds) + np.asarray(fraction.str.contains("^.[5-9]")) - _each(zone, _offset)
    seconds[np.asarray((day == "") & (time == ""))] = np.nan
    by_day, by_month = (_each(day, _days, is_day_first) * DAY + seconds for is_day_first in (True, False))
    return Dates(by_day, by_month, not day.str.contains(r"^\d\d?[-/] ?\d\d?[-/]").any())


def are_dates(present: pd.Series) -> bool:
    """Allow for a few slips, but not where the dates, as 20240131, could as well be numbers."""
    sample = present.iloc[:: max(1, len(present) // _SAMPLE_CELLS)]
    if sample.str.fullmatch(r"[+-]?\d*[.,]?\d*").mean() > 0.5:
        return bool(sample.str.fullmatch(r"(19|20)\d{6}").all() and parse_dates(sample).readable().all())
    return bool(parse_dates(sample).readable().mean() >= 0.9)


def is_no_date(cells: pd.Series) -> np.ndarray:
    """Mark the missing dates, which pandas writes as NaT, and MySQL as zeros."""
    return is_no_number(cells) | np.asarray(cells.isin(("NaT", "0000-00-00", "0000-00-00 00:00:00")))


def _each(texts: pd.Series, read: Callable[..., float], *options: bool) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    return np.array([read(text, *options) for text in distinct], float)[codes]


def _seconds(time: str) -> float:
    hours, minutes, seconds = [*map(int, re.findall(r"\d+", time)), 0, 0, 0][:3]
    if "m" in time:
        hours = hours % 12 + 12 * ("p" in time) if hours <= 12 else 99
    total = 3600 * hours + 60 * minutes + seconds
    return total if minutes < 60 and seconds <= 60 and total <= DAY else np.nan


def _offset(zone: str) -> float:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (3600 * int(digits[:2]) + 60 * int(digits[2:])) * (-1 if "-" in zone else 1)


def _days(text: str, is_day_first: bool) -> float:
    if not text:
        return 0
    try:
        year, month, day = _split(text[:60], is_day_first)
        whole_year = int(year) if len(year) == 4 else _FIRST_SHORT_YEAR + (int(year) - _FIRST_SHORT_YEAR) % 100
        return (date(whole_year, int(month), int(day)) - _EPOCH).days
    except ValueError:
        return np.nan


def _split(text: str, is_day_first: bool) -> tuple[str, str | int, str]:
    """Return the year, month and day. A month alone means its first day."""
    text = _FILLER.sub(" ", _WEEKDAY.sub("", text)).strip()
    if found := _YEAR_LAST.fullmatch(text):
        return (found[4], found[3], found[1]) if is_day_first else (found[4], found[1], found[3])
    if (found := _YEAR_FIRST.fullmatch(text)) and not re.fullmatch(r"\d+\.\d+", text):
        return found[1] or found[4], found[2] or found[5], found[3] or found[6] or "1"
    if found := re.fullmatch(r"(\d\d?)[-/](\d{4})", text):
        return found[2], found[1], "1"
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    words, digits = re.findall(r"[^\d\s,./-]+", plain), re.findall(r"\d+", plain)
    if len(words) == 1 and words[0] in _MONTHS:
        match [len(each) for each in digits]:
            case [4] | [4, 1 | 2]:
                return digits[0], _MONTHS[words[0]], [*digits, "1"][1]
            case [1 | 2, 2 | 4]:
                return digits[1], _MONTHS[words[0]], digits[0]
    raise ValueError(text)
