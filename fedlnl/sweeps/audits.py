"""Without a test set, the audit ranks a sweep's methods."""

import math
import statistics

from common.errors import short_list
from fedlnl.sweeps.results import AUDIT_ACCURACY, Cell, Comparison


def audit_verdicts(comparison: Comparison) -> list[str]:
    """Return a sentence for each case in which the audit scores several methods."""
    verdicts = []
    for case in comparison.cases:
        cells = {method: cell for (method, own), cell in comparison.cells.items() if own == case}
        means = {method: mean for method, cell in cells.items() if (mean := cell.mean(AUDIT_ACCURACY)) is not None}
        if len(means) < 2:
            continue
        best, *others = sorted(means, key=lambda method: -means[method])
        below = _margins(cells[best])[0]
        close = [each for each in others if means[best] - means[each] <= math.hypot(below, _margins(cells[each])[1])]
        verdict = (
            f"It cannot tell {best} from {short_list(close)}: review more of audit.csv."
            if close
            else f"{best} is better than the others, beyond chance."
        )
        verdicts.append(f"{case}: by the audit, the order is {', '.join([best, *others])}. {verdict}")
    return verdicts


def _margins(cell: Cell) -> tuple[float, float]:
    """Return how far the range reaches below and above. Seeds share their audited rows, so they do not narrow it."""
    accuracies, ranges = cell.values(AUDIT_ACCURACY), [run.figure(f"{AUDIT_ACCURACY}_range") for run in cell.runs]
    low, high = (statistics.fmean(ends) for ends in zip(*filter(None, ranges), strict=True))
    return statistics.fmean(accuracies) - low, high - statistics.fmean(accuracies)
