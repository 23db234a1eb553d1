"""The server's summary of a run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from common.models.card import ModelCard, package_versions
from common.privacy.guarantee import Guarantee, guarantee_of
from common.refit.result import Refit
from common.scores.card import FIGURES, Card, positive_class
from common.settings import Settings
from server.checkpoints import Checkpoint
from server.evaluation import confusion_figures, largest_confusions, per_class
from server.reviews import review_summary, with_audits
from server.task import Task

Metrics = dict[str, Any]


def summarise(
    settings: Settings,
    task: Task,
    checkpoint: Checkpoint,
    transition: Tensor | None,
    sites: Mapping[str, Metrics],
    warnings: Sequence[str],
    card: Card,
) -> Metrics:
    classes, history, confusion = task.classes, checkpoint.history, checkpoint.confusion
    privacy, of_cohort = privacy_of(settings, len(sites)), {}
    if settings.privacy.has_cohort:  # its totals stand in for the sites
        if privacy["epsilon"]:
            privacy["epsilon"] = _spent(privacy["epsilon"], [site.get("epsilon") for site in sites.values()])
        unknown = dict.fromkeys(("rows", "held_out", "audit"))
        of_cohort = {
            name: {"finished": False, "flagged": None, "wrong_share": None} | site | unknown
            for name, site in sites.items()
        }
        sites = {"": checkpoint.closing["totals"]} if checkpoint.closing else {}
    estimates = [(site["wrong_share"], site["rows"]) for site in sites.values() if site["wrong_share"] is not None]
    scored = [metrics["accuracy"] for metrics in history if metrics["accuracy"] is not None]
    recall_shares = confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    # Some methods learn a matrix from right labels too, and it then shows only their model's mistakes.
    is_shown = transition is not None and any(share for share, _ in estimates)
    label_confusions = largest_confusions(np.asarray(transition), classes, "labelled_as") if is_shown else []
    positive, (audit, sites) = positive_class(confusion.sum(1)), with_audits(sites)
    return {
        "method": settings.method.name,
        "rounds": len(history),
        # The confusion matrix also covers the sites that are too small to send a tally.
        **{key: card[key] for key in FIGURES} | confusion_figures(confusion),
        "positive_class": None if positive is None else classes[positive],
        "accuracy_best": max(scored, default=None),
        "validation_accuracy": history[-1].get("validation_accuracy"),
        "evaluated_on": "test" if task.test else "noisy_holdout",
        "train_seconds": round(sum(metrics["seconds"] for metrics in history), 3),
        "bytes_up": sum(metrics["bytes_up"] for metrics in history),
        "bytes_down": sum(metrics["bytes_down"] for metrics in history),
        "wrong_share": sum(share * rows for share, rows in estimates) / sum(rows for _, rows in estimates)
        if estimates
        else None,
        "audit": audit,
        "reviews": review_summary(sites, audit, Refit.of(checkpoint.refit)),
        "privacy": privacy,
        "details": {
            "warnings": list(warnings),
            "scores": {key: card[key] for key in ("rows", "reliability", "thresholds")},
            "label_confusions": label_confusions,
            "model_confusions": largest_confusions(recall_shares, classes, "predicted_as"),
            "classes": per_class(confusion, classes),
            "sites": of_cohort or sites,
            **({"totals": sites.get("")} if of_cohort else {}),
        },
    }


def privacy_of(settings: Settings, sites: int) -> Guarantee:
    return guarantee_of(settings.privacy, sites, bool(settings.data.group), shares_noise=settings.policy.shares_noise)


def _spent(allowed: float, by_site: Sequence[float | None]) -> float:
    """Return the most that any site has spent, rounded up. One that has not said may have spent all."""
    return min(allowed, math.ceil(1000 * max(allowed if each is None else each for each in by_site)) / 1000)


def model_card(
    settings: Settings, task: Task, checkpoint: Checkpoint, sites: list[str], card: Card | None
) -> ModelCard:
    figures = (card or {}) | confusion_figures(checkpoint.confusion)
    return ModelCard(
        method=settings.method.name,
        rounds=checkpoint.rounds,
        date=checkpoint.date,
        sites=sites,
        versions=package_versions(),
        evaluated_on="test" if task.test else "noisy_holdout",
        scores={key: figures.get(key) for key in FIGURES},
        privacy=privacy_of(settings, len(sites)),
    )
