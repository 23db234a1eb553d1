"""What the terminal and the pages say of scores and of wrong labels, so that they all say the same."""

from collections.abc import Mapping
from typing import Any

LABELS_ALONE = (
    "An estimate from the labels alone misses the errors that follow the data, so the true share of wrong labels "
    "can be far higher."
)
NO_EVIDENCE = "no evidence"

SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "average_precision": "average precision",
    "calibration_error": "calibration error",
}
_FOR_A_RARE_CLASS = ("auc", "average_precision", "balanced_accuracy", "accuracy", "calibration_error")


def share_text(wrong_share: float) -> str:
    """Exactly 0 means that no evidence was found, so a small share must not round to 0."""
    return NO_EVIDENCE if wrong_share == 0 else "under 0.1%" if wrong_share < 0.001 else f"{wrong_share:.1%}"


def share_sentence(wrong_share: float) -> str:
    if wrong_share == 0:
        return "The labels alone show no evidence of wrong labels."
    return f"The labels alone show {share_text(wrong_share)} to be wrong."


def leading_scores(figures: Mapping[str, Any]) -> list[str]:
    """Return the names of the known scores. With a rare class AUC leads, as accuracy then says little."""
    order = _FOR_A_RARE_CLASS if figures.get("imbalanced") else tuple(SCORE_NAMES)
    return [name for name in order if figures.get(name) is not None]


def score_text(name: str, value: float, signed: bool = False) -> str:
    return format(value, "+" * signed + (".1%" if name.endswith("accuracy") else ".3f"))


def range_text(name: str, limits: list[float], signed: bool = False) -> str:
    return " to ".join(score_text(name, limit, signed) for limit in limits)


def score_phrase(name: str, figures: Mapping[str, Any]) -> str:
    """Such as "AUC 0.847 (0.801 to 0.884)"."""
    phrase, limits = f"{SCORE_NAMES[name]} {score_text(name, figures[name])}", figures.get(f"{name}_range")
    return f"{phrase} ({range_text(name, limits)})" if limits else phrase


def majority_sentence(majority_accuracy: float) -> str:
    return f"Always naming the commonest class would score an accuracy of {majority_accuracy:.1%}."


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


SCORES_STAY = "Under differential privacy, scores stay in each site's own report. For a score here, give data.test."
LABELS_STAY = "What the labels show stays at each site, in its own report."
