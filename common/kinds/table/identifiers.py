"""Columns that say which a row is, and nothing of what it is like, judged by their names and their form."""

import re

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.names import fold_column

_FEWEST_PEOPLE, _LARGEST_SHARE = 10, 0.2
"""People are many, and each has few of the rows. That tells them from categories."""

ID_NAME = re.compile(r"(.* )?(id|uuid|guid)|id .*|record|key|index|row|unnamed: 0|column 1")
CODE_NAME = re.compile(
    r"\b(icd|zip|postal|plz|cpt|drg|atc|naics|sku|diag|dx) ?\d*\b|code ?\d*$|postleitzahl|郵便番号|邮编"
)
_NUMBERED = r"(id|no|nr|num|number|nummer|numero|code|key|ref|name|#)\.?"
PERSON_NAME = re.compile(
    r"(pat|patient(en|e)?|pacient(e)?|paziente|subj|subject|participant|proband|person|respondent|customer|cust|client"
    rf"|cliente|kunden?|user|member|employee|student|account|case|family|household)\.? ?({_NUMBERED})?"
    r"|(first|last|full|sur|given|vor|nach)? ?name|mrn|ssn|pid|nhs n.*|e? ?mail( address)?|(tele)?phone( n\w+)?"
    r"|(home |street )?add?resse?|患者.*[号d]|姓名|氏名"
)
_SERIAL_NAME = re.compile(rf"(.* |row|line|s\.?|sl\.?)?{_NUMBERED}|serial|seq|idx|obs")
FULL_NAME = r"^[A-ZÀ-Þ]\S+ [A-ZÀ-Þ]"
RATER_NAME = re.compile(r"(rater|annotator|labell?er|grader|coder|worker)( name)?|(labell?ed|annotated|rated) by")
MEASURE_NAME = re.compile(
    r"\b(year|yr|jahr|age|day|week|month|hour|time|timestamp|price|amount|income|salary|cost|balance|weight|height"
    r"|length|size|dose|score|count|visits|population)s?\b"
)


def spaced(name: str) -> str:
    """Return a column's name as lower-case words: PatientID and patient_id both give "patient id"."""
    return fold_column(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def is_identifier(name: str, cells: pd.Series, may_count_rows: bool) -> bool:
    """Judge a column by itself. `find_people` weighs the other columns too."""
    words, present = spaced(name), cells[~numbers.is_missing(cells)]
    distinct = present.nunique()
    if ID_NAME.fullmatch(words) or ID_NAME.fullmatch(fold_column(name)):
        return True
    if present.empty or MEASURE_NAME.search(words):
        return False
    if RATER_NAME.fullmatch(words) or present.head(100).str.fullmatch(r"\S+@\S+\.\w+").mean() > 0.5:
        return True
    if PERSON_NAME.fullmatch(words) and (are_many(present) or look_personal(words, present)):
        return True
    if distinct < max(_FEWEST_PEOPLE, len(present)) or (whole := whole_numbers(present)) is None:
        return False
    # Row numbers: all of a range in any order, or rising in small steps once some rows are filtered out.
    steps = np.diff(whole)
    is_counted = np.ptp(whole) == len(steps) or (steps.min() == 1 and np.median(steps) <= 10)
    return (is_counted and may_count_rows) or bool(_SERIAL_NAME.fullmatch(words))


def are_many(present: pd.Series) -> bool:
    return may_be_people(present.value_counts().to_numpy())


def may_be_people(counts: np.ndarray) -> bool:
    """Take how often each value occurs."""
    return len(counts) >= _FEWEST_PEOPLE and counts.max() <= _LARGEST_SHARE * counts.sum()


def look_personal(words: str, present: pd.Series) -> bool:
    """Whether the few values of a column named like `patient` are single people, and not "new" and "returning"."""
    is_numbered = re.search(r"\b(id|no|nr|number)\b|nummer", words) and present.str.contains(r"\d").all()
    return bool(is_numbered or present.str.contains(rf"\d{{3}}|^[^\W\d]+\W?\d+$|{FULL_NAME}").all())


def whole_numbers(present: pd.Series) -> np.ndarray | None:
    is_whole = present.str.fullmatch(r"[0-9]{1,18}(\.0)?").all()
    return present.str.removesuffix(".0").astype("int64").to_numpy() if is_whole else None
