"""The summary that ends a training command."""

from pathlib import Path
from typing import Any

from common.errors import count, listing

_PAIRS_SHOWN = 3


def closing_summary(summary: dict[str, Any], out: Path) -> str:
    details = summary["details"]
    lines = [
        f"Test accuracy {summary['accuracy']:.1%} after {count(summary['rounds'], 'round')} of {summary['method']} "
        f"(best round {summary['accuracy_best']:.1%}, balanced {summary['balanced_accuracy']:.1%})."
    ]
    if summary.get("noise_rate"):
        lines.append(f"{summary['noise_rate']:.1%} of the training labels were wrong.")
    if details["label_confusions"]:
        lines += ["", "Most confused classes, by the transition matrix:"]
        lines += _pairs(details["label_confusions"], "labelled_as", "labelled")
    elif details["model_confusions"]:
        lines += ["", "Most confused classes, by the model's predictions:"]
        lines += _pairs(details["model_confusions"], "predicted_as", "predicted as")
    flagged = {name: site["flagged"] for name, site in details["sites"].items()}
    if unfinished := [name for name, number in flagged.items() if number is None]:
        lines += ["", f"No label list came from {listing(unfinished)}. Run the same command again to ask once more."]
    files = {
        "model/": "the weights, classes and preprocessing",
        "transition.csv": "how each class gets labelled",
        "sites/": f"each site's label_issues.csv ({count(sum(filter(None, flagged.values())), 'label')} flagged)",
        "metrics.jsonl": "a line for each round",
        "summary.json": "the figures above, and more",
    }
    lines += ["", f"Files in {out}:"]
    lines += [f"  {name:<16}{meaning}" for name, meaning in files.items() if (out / name).exists()]
    return "\n".join(lines)


def _pairs(confusions: list[dict[str, Any]], key: str, verb: str) -> list[str]:
    return [f'  {pair["share"]:.0%} of "{pair["class"]}" is {verb} "{pair[key]}"' for pair in confusions[:_PAIRS_SHOWN]]
