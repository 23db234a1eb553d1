"""What a random sample of reviewed rows tells of all rows. docs/audit.md has the reasons.

The share of wrong labels is a regression estimate (prediction-powered inference; Angelopoulos et al., Science 2023).
Intervals are Clopper and Pearson's, for the number of rows that a plain sample would need to be as sure.
"""

import bisect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from common.scores.intervals import Z

FEWEST_ROWS = 5
"""A site's totals over fewer reviewed rows would be close to the rows themselves."""
MOST_SET_ASIDE = 0.25
"""The largest share of a site's rows that the rounds do without, so that they can score the model."""
MARGINS = (0.1, 0.05, 0.03, 0.02, 0.01)
_SURPRISES = 1.5
"""Made-up rows that the doubts got quite wrong, so that a few rows which they all explain do not look certain."""
_SLOPE_PENALTY = 2.0
"""In a small audit, one wrong label would otherwise decide how far the doubts are believed."""


class AuditSums(NamedTuple):
    """A site's audit, scaled up to its rows, so that sites add up."""

    population: float
    rows: float
    wrong: float
    wrong_variance: float
    wrong_spread: float
    """The variance that a plain sample would have, for each unit of p(1 − p)."""
    scored: float
    """The audited rows that the model did not train on."""
    right: float
    right_spread: float
    gained: float
    """Right predictions, less those before the refit."""
    gained_variance: float


def site_sums(
    population: int, wrong: np.ndarray, doubts: np.ndarray, right: np.ndarray, right_before: np.ndarray
) -> AuditSums:
    """`doubts` are any figures that go with a label's being `wrong`: the audited rows', and then a sample of the rest.

    `right` and `right_before` say which of the first audited rows the model predicts, after the refit and before it.
    """
    rows, others, scored = len(wrong), population - len(wrong), len(right)
    own = doubts[:rows]
    guesses = wrong + _slopes_without_each(wrong, own) * (doubts[rows:].mean() - own) if others else wrong
    spread, gains = population * others / rows, right.astype(float) - right_before
    share = wrong.sum() + others * np.clip(guesses.mean(), 0, 1), spread * guesses.var(ddof=1), spread
    scale = population / max(1, scored)
    accuracy = scale * right.sum(), scale * population, scale * gains.sum(), scale**2 * np.square(gains).sum()
    return AuditSums(*map(float, (population, rows, *share, scored, *accuracy)))


def _slopes_without_each(wrong: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """A slope that a row had helped to fit would hide that row's error."""
    x, y, inflation = doubts - doubts.mean(), wrong - wrong.mean(), len(wrong) / (len(wrong) - 1)
    return ((x @ y - inflation * x * y) / (x @ x - inflation * x * x + _SLOPE_PENALTY)).clip(0, 1.5)


def add_up(sites: Iterable[AuditSums]) -> AuditSums:
    return AuditSums(*np.sum(list(sites), 0).tolist())


def share_range(sums: AuditSums, rows: float | None = None) -> list[float]:
    """Return the range of the share of wrong labels, or what it would be with that many audited `rows`."""
    population, share = sums.population, min(1.0, sums.wrong / sums.population)
    if (rows := rows or sums.rows) >= population or not sums.wrong_spread:
        return [share, share]
    plain = sums.wrong_spread / population**2
    made_up = _SURPRISES * plain**2
    saving = (sums.wrong_variance / population**2 + made_up) / (share * (1 - share) * plain + made_up)
    shrinking = (1 / rows - 1 / population) / (1 / sums.rows - 1 / population)
    return _clopper_pearson(share, 1 / (saving * plain * shrinking))


def accuracy_range(sums: AuditSums, rows: float | None = None) -> list[float]:
    """It is of rows like the sites', so it would have a width even if all were audited."""
    growth = rows / sums.scored if rows else 1
    return _clopper_pearson(min(1.0, sums.right / sums.population), growth * sums.population**2 / sums.right_spread)


def figures(sums: AuditSums, corrected: int = 0) -> dict[str, Any]:
    """Return `audit` as summary.json has it. `corrected` counts the labels that any review has changed."""
    population, is_scored = sums.population, bool(sums.scored)
    # One made-up change, so that a few rows on which the two models agree do not look certain.
    gain_margin = Z * (sums.gained_variance + (sums.right_spread / population) ** 2) ** 0.5 / population
    gain = sums.gained / population
    of_the_model = {
        "accuracy": min(1.0, sums.right / population),
        "accuracy_range": accuracy_range(sums),
        "refit_gain": gain,
        "refit_gain_range": [max(-1, gain - gain_margin), min(1, gain + gain_margin)],
    }
    return {
        "rows": int(sums.rows),
        "stands_for": int(population),
        "wrong_share": min(1.0, sums.wrong / population),
        "wrong_share_range": share_range(sums),
        "wrong_left": max(0, round(sums.wrong - corrected)),
        "wrong_left_range": [max(0, round(end * population - corrected)) for end in share_range(sums)],
        "accuracy_rows": int(sums.scored),
        **(of_the_model if is_scored else dict.fromkeys(of_the_model)),
        "more_rows": [
            {
                "margin": margin,
                "wrong_share": _more_rows(margin, share_range, sums, sums.rows, population),
                "accuracy": _more_rows(margin, accuracy_range, sums, sums.scored, MOST_SET_ASIDE * population),
            }
            for margin in MARGINS
        ],
    }


def _more_rows(
    margin: float, range_with: Callable[[AuditSums, float], list[float]], sums: AuditSums, present: float, most: float
) -> int | None:
    """Return None if even the `most` rows would not do."""

    def is_narrow(rows: int) -> bool:
        low, high = range_with(sums, rows)
        return high - low <= 2 * margin

    sizes = range(int(present), int(max(present, most)) + 1) if present else range(0)
    more = bisect.bisect_left(sizes, True, key=is_narrow)
    return more if more < len(sizes) else None


def _clopper_pearson(share: float, rows: float) -> list[float]:
    from scipy.special import betaincinv  # which `fedlnl predict` is spared

    hits, misses = share * rows, (1 - share) * rows
    low = betaincinv(hits, misses + 1, 0.025) if hits > 1e-9 else 0
    high = betaincinv(hits + 1, misses, 0.975) if misses > 1e-9 else 1
    return [float(low), float(high)]
