"""What a job's privacy settings promise, in plain words."""

import math
from collections.abc import Mapping
from typing import Any

from common.errors import count
from common.privacy.noise import honest_sites
from common.settings import PrivacySettings

Guarantee = dict[str, Any]


def guarantee_of(privacy: PrivacySettings, sites: int, has_groups: bool, shares_noise: bool) -> Guarantee:
    """Return `privacy` as summary.json has it."""
    guarantee: Guarantee = {"secure_sums": privacy.secure_sums, "epsilon": privacy.epsilon, "delta": None}
    if privacy.epsilon is None:
        return guarantee
    honest = honest_sites(sites, privacy.secure_sums and shares_noise)
    return guarantee | {"delta": privacy.delta, "unit": "group" if has_groups else "row", "honest_sites": honest}


def guarantee_lines(guarantee: Mapping[str, Any]) -> list[str]:
    lines = [
        "Secure sums: the server sees only totals over all sites, unless every other site shares its data with it."
        if guarantee["secure_sums"]
        else "No secure sums: the server sees what each site sends."
    ]
    if (epsilon := guarantee["epsilon"]) is None:
        return [*lines, "No differential privacy: what is sent, and the model, can reveal something about single rows."]
    unit = "any one row" if guarantee["unit"] == "row" else "all rows of any one group (data.group) at a site"
    factor = f"{_rounded_up(math.exp(epsilon)):,g}" if epsilon < 12 else f"e^{epsilon:g}"
    lines.append(
        f"Differential privacy, ε = {epsilon:g} and δ = {guarantee['delta']:g}: adding or removing {unit} makes no "
        f"outcome of this job, the model included, more than {factor} times as likely, beyond a chance of δ."
    )
    if (honest := guarantee["honest_sites"]) > 1:
        lines.append(f"The sites share the noise, so {count(honest, 'site')} must add their part and keep it secret.")
    return [*lines, "The classes, columns and categories count as public. Every further job on these rows adds to ε."]


def _rounded_up(factor: float) -> float:
    return math.ceil(100 * factor) / 100 if factor < 10 else math.ceil(factor)
