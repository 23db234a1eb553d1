"""What the terminal and the reports say of reviews. The figures are a run's summary, or a site's findings."""

from collections.abc import Mapping
from typing import Any

from common.errors import count
from common.noise.audit import FEWEST_ROWS
from common.wording import range_text

Figures = Mapping[str, Any]

QUEUES = (
    "To review: audit.csv measures the labels and the model, next.csv teaches the model, and label_issues.csv cleans "
    "the data. Spend half of your reviews on each of the first two."
)
_NO_AUDIT = (
    "Only an audit can measure how many wrong labels remain: correcting or excluding the suspects hides the "
    "others. The first 100 rows of audit.csv tell the share within 10 points, and 400 within 5."
)
_NO_REFIT = (
    f"The reviews only replaced labels. To refit the model, a site needs at least {FEWEST_ROWS} reviewed rows, with "
    "the right labels among them confirmed."
)
_ADVICE = {
    True: "More reviews are worth it: the errors have a pattern that the model is still learning. Go on with next.csv.",
    False: "More reviews will hardly improve the model, as these show no pattern in the errors. They still clean the "
    "data.",
    None: "It is too early to tell whether more reviews would improve the model. Try 100 in all, with next.csv.",
}


def review_lines(figures: Figures, rows: int) -> list[str]:
    """Say what the reviews changed, what remains, and whether to go on. `rows` counts all the labels."""
    reviews, audit = figures.get("reviews"), figures.get("audit")
    if not reviews:
        return [QUEUES]
    lines = ["Corrections: {corrected:,} changed, {confirmed:,} confirmed, {excluded:,} excluded.".format(**reviews)]
    lines += _change(figures, reviews)
    lines += _audit(audit, rows, bool(reviews["refit_rows"])) if audit else [*_guess(reviews), _NO_AUDIT]
    return lines + ([_ADVICE[reviews["more_would_teach"]]] if "more_would_teach" in reviews else [])


def left_sentence(audit: Figures) -> str:
    low, high = audit["wrong_left_range"]
    return f"By the audit, wrong labels that remain: about {audit['wrong_left']:,} ({low:,} to {high:,})."


def _guess(reviews: Figures) -> list[str]:
    left = reviews.get("expected_left")
    return (
        []
        if left is None
        else [f"Where labels were corrected, the reviews suggest that at least {left:,} more are wrong."]
    )


def _change(figures: Figures, reviews: Figures) -> list[str]:
    refitted = f"{count(reviews['refit_rows'], 'reviewed row')} refitted the model."
    lines, now = [refitted if reviews["refit_rows"] else _NO_REFIT], figures.get("accuracy")
    name = "Test accuracy" if figures.get("evaluated_on") == "test" else "Agreement with the held-out labels"
    for key, when in (("accuracy_of_earlier_run", "in the earlier run"), ("accuracy_before_refit", "before the refit")):
        if now is not None and reviews.get(key) is not None:
            return [f"{lines[0]} {name} went from {reviews[key]:.1%} {when} to {now:.1%}."]
    return lines


def _audit(audit: Figures, rows: int, has_refit: bool) -> list[str]:
    def percent(key: str, signed: bool = False) -> str:
        return f"{audit[key]:{'+' * signed}.1%} ({range_text('accuracy', audit[f'{key}_range'], signed)})"

    lines = [
        f"In an audit of {count(audit['rows'], 'random row')}, {percent('wrong_share')} of the labels were wrong "
        f"before any review. {left_sentence(audit)}"
    ]
    if audit["stands_for"] < rows:
        lines.append(
            f"The audit stands for {audit['stands_for']:,} of the {rows:,} rows: a site is in it once its first "
            f"{FEWEST_ROWS} rows are reviewed."
        )
    if audit["accuracy"] is not None:
        of_refit = f"a copy that was refitted without it. There the refit gained {percent('refit_gain', True)}"
        scored = count(audit["accuracy_rows"], "audited row")
        lines.append(
            f"The true accuracy of the saved model is {percent('accuracy')}, on {scored}. "
            + (f"Each was scored by {of_refit}." if has_refit else "It did not train on them.")
        )
    return lines + _more_rows(audit)


def _more_rows(audit: Figures) -> list[str]:
    """Name the two next narrower ranges for each figure."""
    parts = []
    for key, name in (("wrong_share", "the share"), ("accuracy", "the accuracy")):
        wanted = [f"{each[key]:,} for ±{each['margin']:.0%}" for each in audit["more_rows"] if each[key]][:2]
        parts += [f"{name} needs about {' or '.join(wanted)}"] * bool(wanted)
    return [f"In further audited rows, {'; '.join(parts)}."] * bool(parts)
