"""The average precision of fedlnl_plus's lists beside cleanlab's, which is given the pooled data.

pip install cleanlab
python benchmarks/against_cleanlab.py SWEEP CASE...

For each fedlnl_plus run of those cases, cleanlab gets the same wrong labels, and five-fold predictions from the same
network and optimiser. The number of epochs is the one with the lowest held-out loss, and each of its scores is shown.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from cleanlab.rank import get_label_quality_scores
from measuring import default_runs, print_header, print_row
from sklearn.metrics import average_precision_score

from common.data.rows import Rows
from common.files import read_json
from common.models.architectures import ARCHITECTURES
from common.settings import Settings
from fedlnl.config.resolve import resolve_settings
from fedlnl.datasets.scenario import build_scenario

FOLDS, MOST_EPOCHS = 5, 5
SCORES = ("self_confidence", "normalized_margin")


def held_out_probabilities(parts: list[Rows], settings: Settings, classes: int) -> np.ndarray:
    inputs = torch.from_numpy(np.concatenate([part.inputs for part in parts])).float()
    labels, train = torch.from_numpy(np.concatenate([part.labels for part in parts])).long(), settings.train
    by_feature = inputs.flatten(0, -2)
    inputs = (inputs - by_feature.mean(0)) / (by_feature.std(0) + 1e-6)
    inputs = inputs.movedim(-1, 1)
    torch.manual_seed(settings.seed)
    folds, probs = torch.randperm(len(labels)) % FOLDS, torch.zeros(MOST_EPOCHS, len(labels), classes)
    for fold in range(FOLDS):
        network, rest = ARCHITECTURES[settings.model.name].build(parts[0].shape, classes), torch.where(folds != fold)[0]
        optimizer = torch.optim.SGD(network.parameters(), train.lr, train.momentum, fused=True)
        for epoch in range(MOST_EPOCHS):
            network.train()
            for rows in rest[torch.randperm(len(rest))].split(train.batch_size):
                torch.nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
                optimizer.step()
                optimizer.zero_grad()
            with torch.no_grad():
                probs[epoch, folds == fold] = network.eval()(inputs[folds == fold]).softmax(1)
    return probs[probs[:, torch.arange(len(labels)), labels].log().mean(1).argmax()].numpy()


def cleanlab_precisions(run: Path) -> list[float]:
    settings = resolve_settings({}, run / "config.yaml")
    scenario = build_scenario(settings)
    truth = scenario.truth
    assert truth, "only a rehearsal knows the true labels"
    rows = np.concatenate(list(truth.site_rows.values()))
    probs = held_out_probabilities([site.raw for site in scenario.sites.values()], settings, len(scenario.task.classes))
    given = truth.given[rows].astype(int)
    scores = (get_label_quality_scores(given, probs, method=method) for method in SCORES)
    return [average_precision_score(given != truth.labels[rows], -each) for each in scores]


def main(sweep: Path, cases: list[str]) -> None:
    print_header("Case", "Runs", "`fedlnl_plus`", *(f"cleanlab, `{method}`" for method in SCORES))
    for case in cases:
        figures = [
            [read_json(run / "summary.json")["label_average_precision"], *cleanlab_precisions(run)]
            for run in default_runs(sweep, case)
        ]
        print_row(case, len(figures), *(f"{each:.3f}" for each in np.mean(figures, 0)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
