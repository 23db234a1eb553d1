"""From files to features: fedlnl beside a plain transformers loop and sentence-transformers, on the same cores.

python benchmarks/encoders.py SET...

A SET is a folder of pictures in class folders, or a CSV file with the columns text and label. Its labels should be
right. Texts need `pip install sentence-transformers`. fedlnl's time includes converting its encoder, with an empty
cache. The accuracies are of a logistic regression, by repeated five-fold cross-validation.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from joblib import cpu_count
from measuring import print_header, print_row
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedKFold
from sklearn.preprocessing import StandardScaler

from client.data.labelled import read_checked
from common.data.cache import caching_in
from common.devices import using_threads
from common.settings import Settings
from fedlnl.config.complete import complete_settings
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_values
from fedlnl.preparation import feature_extractor, server_task, with_model

_BATCH = 32


def settings_for(path: Path) -> Settings:
    kind, model = ("images", "transformers") if path.is_dir() else ("text", "sentence")
    values = {"data": {"name": kind, "sites": {"north": str(path)}}, "model": {"name": model, "frozen": True}}
    return complete_settings(resolve_settings(from_values(values | {"device": "cpu"})))


def by_fedlnl(path: Path, settings: Settings) -> tuple[float, np.ndarray, np.ndarray, list[str]]:
    """Return the seconds, the features, the labels and the ids."""
    task = with_model(settings, server_task(settings))
    extractor = feature_extractor(task.encoding, task.frozen_weights, "cpu")
    started, labelled = time.perf_counter(), read_checked(path, settings.data, "north")
    features = extractor.features_of(labelled.rows, "north").inputs
    return time.perf_counter() - started, features, labelled.rows.labels, labelled.ids


def plain_loop(path: Path, name: str, ids: list[str]) -> Callable[[], np.ndarray]:
    """It resizes and pools as fedlnl does, so that the features can be compared."""
    from transformers import AutoImageProcessor, AutoModel

    model, processor = AutoModel.from_pretrained(name).eval(), AutoImageProcessor.from_pretrained(name)
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (processor.image_mean, processor.image_std))

    def read(file: str) -> torch.Tensor:
        pixels = torch.tensor(np.asarray(Image.open(path / file).convert("RGB"))).permute(2, 0, 1) / 255
        return torch.nn.functional.interpolate(((pixels - mean) / std)[None], (224, 224), mode="bicubic")

    @torch.inference_mode()
    def embed(files: list[str]) -> np.ndarray:
        tokens = model(pixel_values=torch.cat(list(map(read, files)))).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).numpy()

    return lambda: np.concatenate([embed(ids[start : start + _BATCH]) for start in range(0, len(ids), _BATCH)])


def sentence_transformers(path: Path, name: str, ids: list[str]) -> Callable[[], np.ndarray]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name, device="cpu")
    return lambda: model.encode(pd.read_csv(path, index_col="id", dtype=str)["text"][ids].tolist(), batch_size=_BATCH)


def accuracies(exact: np.ndarray, ours: np.ndarray, labels: np.ndarray) -> list[float]:
    """All exact; all ours; trained on ours for `predict`'s exact ones; and half of the rows each way."""
    mixed, right = np.where(np.arange(len(labels))[:, None] % 2, exact, ours), []
    for train, test in RepeatedKFold(n_splits=5, n_repeats=2, random_state=0).split(labels):
        right.append([])
        for features, scored in ((exact, [exact]), (ours, [ours, exact]), (mixed, [mixed])):
            scaler = StandardScaler().fit(features[train])
            model = LogisticRegression(C=0.01, max_iter=300).fit(scaler.transform(features[train]), labels[train])
            right[-1] += [model.score(scaler.transform(each[test]), labels[test]) for each in scored]
    return np.mean(right, 0).tolist()


def main(paths: list[Path]) -> None:
    speeds = "Set", "Rows", "fedlnl, rows a second", "The peer", "Ratio"
    print_header(*speeds, "Accuracy: fp32", "fedlnl's", "fedlnl's, scored on fp32", "Half of each")
    for path in paths:
        with tempfile.TemporaryDirectory() as cache, caching_in(Path(cache)):
            settings = settings_for(path)
        with tempfile.TemporaryDirectory() as cache, caching_in(Path(cache)):
            seconds, features, labels, ids = by_fedlnl(path, settings)
        peer = (plain_loop if path.is_dir() else sentence_transformers)(path, settings.model.backbone, ids)
        with using_threads(cpu_count()):
            started, exact = time.perf_counter(), peer()
        theirs = time.perf_counter() - started
        rates = (f"{len(ids) / each:.1f}" for each in (seconds, theirs))
        scores = (f"{100 * each:.1f}" for each in accuracies(exact, features, labels))
        print_row(f"{path.parent.name}/{path.name}", f"{len(ids):,}", *rates, f"{theirs / seconds:.2f}", *scores)


if __name__ == "__main__":
    main([Path(each).absolute() for each in sys.argv[1:]] or sys.exit(__doc__))
