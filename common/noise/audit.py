"""What a random sample of reviewed rows tells of all rows. docs/audit.md has the reasons.

The share of wrong labels is a regression estimate (prediction-powered inference; Angelopoulos et al., Science 2023).
Intervals are Clopper and Pearson's, for the number of rows that a plain sample would need to be as sure.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from common.scores.intervals import Z

FEWEST_ROWS = 5
"""A site's totals over fewer reviewed rows would be close to the rows themselves."""
MARGINS = (0.1, 0.05, 0.03, 0.02, 0.01)
_SURPRISES = 1.5
"""Made-up rows that the doubts got quite wrong, so that a few rows which they all explain do not look certain."""
_LARGEST_AUDIT = 50_000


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
    return ((x @ y - inflation * x * y) / (x @ x - inflation * x * x + 1e-6)).clip(0, 1.5)


def add_up(sites: Iterable[AuditSums]) -> AuditSums:
    return AuditSums(*np.sum(list(sites), 0).tolist())


def figures(sums: AuditSums, corrected: int = 0) -> dict[str, Any]:
    """Return `audit` as summary.json has it. `corrected` counts the labels that any review has changed."""
    population, share = sums.population, min(1.0, sums.wrong / sums.population)
    plain, accuracy = sums.wrong_spread / population**2, min(1.0, sums.right / population)
    made_up = _SURPRISES * plain**2
    saving = (sums.wrong_variance / population**2 + made_up) / (share * (1 - share) * plain + made_up) if plain else 1

    def share_range(spread: float) -> list[float]:
        return _clopper_pearson(share, 1 / (saving * spread)) if spread > 0 else [share, share]

    def rows_needed(margin: float, range_with: Callable[[int], list[float]], present: float) -> int:
        low, high = int(present), int(max(present, min(population, _LARGEST_AUDIT)))
        while low < high:
            first, last = range_with(middle := (low + high) // 2)
            low, high = (low, middle) if last - first <= 2 * margin else (middle + 1, high)
        return low - int(present)

    def shrunk(rows: int) -> float:
        return plain * (1 / rows - 1 / population) / (1 / sums.rows - 1 / population) if plain else 0

    effective = population**2 / sums.right_spread
    gain, gain_margin = sums.gained / population, Z * (sums.gained_variance / population**2 + effective**-2) ** 0.5
    return {
        "rows": int(sums.rows),
        "stands_for": int(population),
        "wrong_share": share,
        "wrong_share_range": share_range(plain),
        "wrong_left": max(0, round(share * population - corrected)),
        "wrong_left_range": [max(0, round(end * population - corrected)) for end in share_range(plain)],
        "accuracy_rows": int(sums.scored),
        "accuracy": accuracy if sums.scored else None,
        "accuracy_range": _clopper_pearson(accuracy, effective) if sums.scored else None,
        "refit_gain": gain if sums.scored else None,
        "refit_gain_range": [max(-1, gain - gain_margin), min(1, gain + gain_margin)] if sums.scored else None,
        "more_rows": [
            {
                "margin": margin,
                "wrong_share": rows_needed(margin, lambda rows: share_range(shrunk(rows)), sums.rows),
                "accuracy": rows_needed(
                    margin, lambda rows: _clopper_pearson(accuracy, effective * rows / sums.scored), sums.scored
                )
                if sums.scored
                else None,
            }
            for margin in MARGINS
        ],
    }


def _clopper_pearson(share: float, rows: float) -> list[float]:
    from scipy.special import betaincinv  # which `fedlnl predict` is spared

    hits, misses = share * rows, (1 - share) * rows
    low = betaincinv(hits, misses + 1, 0.025) if hits > 1e-9 else 0
    high = betaincinv(hits + 1, misses, 0.975) if misses > 1e-9 else 1
    return [float(low), float(high)]
