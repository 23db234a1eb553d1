"""Corrections for a scenario's sites, so that a rehearsal can go round the loop of reviews too."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from client.data.corrections import EXCLUDED, read_corrections
from client.data.labelled import review_of
from client.data.site_data import SiteData
from common.data.names import NameIndex, same_label
from common.data.problems import Problems
from common.errors import InputError

logger = logging.getLogger("fedlnl.site")


def with_corrections(data: SiteData, paths: Sequence[Path], classes: Sequence[str]) -> SiteData:
    ids, given, problems = pd.Series(data.ids, dtype="str"), data.raw.labels, Problems()
    corrections = read_corrections(paths, ids, classes, NameIndex(classes, None, same_label), problems)
    problems.raise_first()
    for problem in problems.found:
        logger.warning("%s", problem.message)
    labels = given.copy()
    labels[list(corrections.decisions)] = list(corrections.decisions.values())
    if not len(kept := np.flatnonzero(labels != EXCLUDED)):
        raise InputError(f"{paths[-1]} excludes all of its site's rows. Keep at least one.")
    review = review_of(ids, given, corrections, {}, classes)
    return replace(data, raw=replace(data.raw, labels=labels), review=review, uncorrected=given).take(kept)
