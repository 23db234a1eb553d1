"""The summary that ends a training command."""

from pathlib import Path
from typing import Any

from common import wording
from common.errors import count, short_list
from common.privacy.guarantee import guarantee_lines
from common.review_wording import QUEUES, review_lines
from fedlnl.reports.published import published_cell
from fedlnl.reports.report.tables import coverage_note
from fedlnl.reports.run_files import counted_sites, read_config, unfinished_sites

_PAIRS_SHOWN = 3


def closing_summary(summary: dict[str, Any], out: Path) -> str:
    details = summary["details"]
    lines = [*_accuracy(summary, out), *_published(summary, out), "", *_labels(summary)]
    if details["label_confusions"]:
        lines += ["", "Most confused classes, by the transition matrix:"]
        lines += _pairs(details["label_confusions"], "labelled_as", "labelled")
    elif details["model_confusions"]:
        lines += ["", "Most confused classes, by the model's predictions:"]
        lines += _pairs(details["model_confusions"], "predicted_as", "predicted as")
    if details["warnings"]:
        lines += ["", *(f"Warning: {warning}" for warning in details["warnings"])]
    if "totals" in details:
        lines += ["", *guarantee_lines(summary["privacy"])]
    if unfinished := unfinished_sites(summary):
        lines += ["", f"{short_list(unfinished)} did not get the final model. Run the same command again to serve it."]
    files = {
        "report.html": "charts and tables, for a browser",
        "model/": "the weights, classes and preprocessing",
        "transition.csv": "how each class gets labelled",
        "sites/": "for each site, report.html, review.html and the three lists to review",
        "metrics.jsonl": "a line for each round",
        "summary.json": "the figures above, and more",
    }
    lines += ["", f"Files in {out}:"]
    lines += [f"  {name:<16}{meaning}" for name, meaning in files.items() if (out / name).exists()]
    return "\n".join(lines)


def _accuracy(summary: dict[str, Any], out: Path) -> list[str]:
    after = f"after {count(summary['rounds'], 'round')} of {summary['method']}"
    if summary["accuracy"] is None:
        if summary["privacy"]["epsilon"]:
            return [f"Training finished {after}.", wording.SCORES_STAY]
        if read_config(out)["data"].get("holdout") == 0:
            return [f"Every row trained, so there is no score on held-out rows {after}."]
        return [f"No site sent its scores {after}."]
    lead, *others = wording.leading_scores(summary)
    noisy = summary["evaluated_on"] != "test"
    lines = [f"{'Held-out' if noisy else 'Test'} {wording.score_phrase(lead, summary)} {after}."]
    lines += [f"  {wording.score_phrase(name, summary)}" for name in others]
    positive = summary.get("positive_class")
    lines.append("Ranges are 95% intervals." + f' The positive class is "{positive}".' * bool(positive))
    if summary.get("imbalanced"):
        lines.append(wording.majority_sentence(summary["majority_accuracy"]))
    else:
        lines[-1] += f" The best round's accuracy was {summary['accuracy_best']:.1%}."
    if noisy:
        lines.append("The scores are against the sites' own noisy labels, which understates a good model.")
    return lines + ([note] if (note := coverage_note(summary)) else [])


def _published(summary: dict[str, Any], out: Path) -> list[str]:
    cell = published_cell(read_config(out), list(summary["details"]["classes"]))
    return [f"Published: {cell.accuracy:.2f}%, in {cell.source}."] if cell else []


def _labels(summary: dict[str, Any]) -> list[str]:
    if not (sites := counted_sites(summary)):
        return [wording.LABELS_STAY, QUEUES]
    total = {key: sum(site[key] or 0 for site in sites) for key in ("rows", "flagged", "skipped")}
    lines = [f"{total['flagged']:,} of {count(total['rows'], 'label')} are flagged for review."]
    if summary["wrong_share"] is not None and not summary.get("audit"):
        lines[0] += f" {wording.share_sentence(summary['wrong_share'])}"
    if summary.get("noise_rate"):
        lines[0] += f" In truth, {summary['noise_rate']:.1%} {'were' if summary.get('reviews') else 'are'} wrong."
    if not summary.get("audit"):
        lines += [*_site_shares(summary["details"]["sites"]), wording.LABELS_ALONE]
    if total["skipped"]:
        lines.append(f"Skipped {count(total['skipped'], 'row')}, which each site's skipped.csv lists.")
    return [*lines, "", *review_lines(summary, total["rows"])]


def _site_shares(sites: dict[str, Any]) -> list[str]:
    shares = {name: site["wrong_share"] for name, site in sites.items() if site["wrong_share"] is not None}
    worst_first = sorted(shares, key=lambda name: -shares[name])
    texts = (f"{name} {wording.share_text(shares[name])}" for name in worst_first)
    return [f"By site: {short_list(texts)}."] if len(shares) > 1 and any(shares.values()) else []


def _pairs(confusions: list[dict[str, Any]], key: str, verb: str) -> list[str]:
    return [f'  {pair["share"]:.0%} of "{pair["class"]}" is {verb} "{pair[key]}"' for pair in confusions[:_PAIRS_SHOWN]]
