"""Put a site's findings into words."""

import json
from pathlib import Path
from typing import Any

from common import wording
from common.errors import count
from common.files import FORMAT_VERSION
from common.pages import render, write_page
from common.privacy.guarantee import guarantee_lines
from common.review_wording import review_lines

Findings = dict[str, Any]

FINDINGS = "scores.json"
_TEMPLATE = Path(__file__).with_name("report.html")


def write_site_report(out: Path, findings: Findings) -> None:
    write_page(out / FINDINGS, json.dumps({"format_version": FORMAT_VERSION, **findings}) + "\n", private=True)
    sentences = {"which_rows": _which_rows(findings), "verdict": _verdict(findings)}
    lines = review_lines(findings, findings["rows"])
    write_page(
        out / "report.html",
        render(
            _TEMPLATE, **findings | sentences, review_lines=lines, privacy_lines=guarantee_lines(findings["privacy"])
        ),
        private=True,
    )


def closing_lines(findings: Findings) -> list[str]:
    card = findings["scores"]
    scores = ", ".join(wording.score_phrase(name, card) for name in wording.leading_scores(card)[:3])
    by_labels = [wording.share_sentence(findings["wrong_share"]), wording.LABELS_ALONE]
    return [
        f"{wording.capital(scores)}.",
        *([wording.majority_sentence(card["majority_accuracy"])] if card["imbalanced"] else []),
        _which_rows(findings),
        _verdict(findings),
        "",
        f"{findings['flagged']:,} of {count(findings['rows'], 'label')} are flagged for review.",
        *([] if findings.get("audit") else by_labels),
        *review_lines(findings, findings["rows"]),
        *(f"Warning: {warning}" for warning in findings["warnings"]),
    ]


def _which_rows(findings: Findings) -> str:
    rows = count(findings["scores"]["rows"], "row")
    if findings["unseen"]:
        return f"Scored on {rows} of this site that the model did not train on."
    return f"Scored on {rows} of this site that the shared model trained on, so it may do less well on new rows."


def _verdict(findings: Findings) -> str:
    alone = findings["alone"]
    if "reason" in alone:
        return f"There is no comparison with training alone. {alone['reason']}"
    name = next(name for name in wording.leading_scores(findings["scores"]) if name in alone["scores"])
    gain, (low, high) = (alone["scores"][name][key] for key in ("gain", "gain_range"))
    figures = f"{wording.score_text(name, gain, True)} ({wording.range_text(name, [low, high], True)})"
    sentence = f"The gain in {wording.SCORE_NAMES[name]} over training alone is {figures}"
    if high < 0:
        return f"{sentence}: the site's own model agrees better with its labels."
    if not findings["unseen"]:
        return f"{sentence}. That is an upper bound, as only the shared model trained on these rows."
    return f"{sentence}: the shared model is better." if low > 0 else f"{sentence}: these rows cannot tell them apart."
