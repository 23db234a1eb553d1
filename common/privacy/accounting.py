"""What Gaussian noise guarantees, by Opacus's accountants. Neighbouring data sets differ by one unit more or less."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

_WHOLE_ORDERS = sorted({round(2 ** (step / 3)) for step in range(3, 28)})
_ORDERS = [1 + 2 ** (step / 4) for step in range(-24, 44)]
"""Of Rényi divergences. Those that are not whole take seconds for sampled steps."""
_TOLERANCE = 1e-3
"""Of ε, as a share of it."""
_MOST_EPSILON_CONVOLVED = 100
"""Beyond this, the exponentials of the tighter accountant overflow."""


class Release(NamedTuple):
    """Noisy sums to which one unit adds a vector of length 1 at most."""

    multiplier: float
    """The noise's standard deviation."""
    sampling_rate: float = 1.0
    """The chance that a unit is in one sum."""
    steps: int = 1


def epsilon_of(releases: Iterable[Release], delta: float) -> float:
    """Return an upper bound: by privacy loss variables (Gopi et al., NeurIPS 2021), or else by Rényi divergences."""
    if not (history := _merged(releases)):
        return 0.0
    loose, tight = (accountant() for accountant in _accountants())
    loose.history = tight.history = history
    is_sampled = history[-1].sampling_rate < 1
    orders = patch.object(type(loose), "DEFAULT_ALPHAS", _WHOLE_ORDERS if is_sampled else _ORDERS)
    with warnings.catch_warnings(action="ignore"), orders:
        bound = max(0.0, float(loose.get_epsilon(delta)))
        # A grid for an error far below 0.01 would not fit into memory if there are many steps.
        error = max(0.01 * is_sampled, bound * _TOLERANCE)
        if 0 < bound < _MOST_EPSILON_CONVOLVED:
            with suppress(RuntimeError, ValueError):
                bound = min(bound, float(tight.get_epsilon(delta, eps_error=error)))
    return bound


@cache
def _accountants() -> tuple[Any, Any]:
    """Opacus takes seconds to import, and would set up logging for the whole process."""
    with patch("logging.basicConfig"):
        from opacus.accountants import PRVAccountant, RDPAccountant
    return RDPAccountant, PRVAccountant


def _merged(releases: Iterable[Release]) -> list[Release]:
    """Sums over all units are together one such sum, whose precision is the sum of theirs."""
    precision, sampled = 0.0, Counter[tuple[float, float]]()
    for multiplier, rate, steps in releases:
        if rate == 1:
            precision += steps / multiplier**2
        else:
            sampled[multiplier, rate] += steps
    whole = [Release(precision**-0.5)] if precision else []
    return whole + [Release(*key, steps) for key, steps in sampled.items()]


@cache
def multiplier_for(
    epsilon: float, delta: float, sampling_rate: float = 1.0, steps: int = 1, earlier: tuple[Release, ...] = ()
) -> float:
    """Return about the least noise with which these steps, after the `earlier` releases, keep within ε."""
    from scipy.optimize import brentq

    @cache
    def excess(logarithm: float) -> float:
        spent = epsilon_of([*earlier, Release(math.exp(logarithm), sampling_rate, steps)], delta)
        return math.log(max(spent, 1e-9) / epsilon)

    # From above, since the accountant is slow where there is little noise.
    high = math.log(1 + 8 * sampling_rate * math.sqrt(steps) / epsilon)
    while excess(high) > 0:
        high += 0.5
    while excess(high - 0.5) <= 0:
        high -= 0.5
    found = brentq(excess, high - 0.5, high, xtol=_TOLERANCE / 10)
    while excess(found) > 0:
        found += _TOLERANCE / 10
    return math.exp(found)


def multiplier_of_share(epsilon: float, delta: float, share: float) -> float:
    """Releases whose shares add up to 1 spend ε together."""
    return multiplier_for(epsilon, delta) / math.sqrt(share)
