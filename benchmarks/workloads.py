"""The work that every contestant does: FedAvg on equal IID sites, with no augmentation, weight decay or evaluation."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from common.models.architectures import ARCHITECTURES


@dataclass(frozen=True)
class Workload:
    data: str
    model: str
    sites: int
    rows: int
    sites_per_round: int
    rounds: int
    epochs: int = 3
    batch_size: int = 64
    lr: float = 0.01
    momentum: float = 0.9

    def words(self) -> list[str]:
        """Return the same work as settings of `fedlnl train`."""
        train = (f"train.{key}={getattr(self, key)}" for key in ("epochs", "batch_size", "lr", "momentum"))
        federation = (f"federation.{key}={getattr(self, key)}" for key in ("rounds", "sites_per_round"))
        plain = "data=arrays", "method=fedavg", "train.augment=false", "data.validation_rows=0"
        shape = f"model={self.model}", f"partition.sites={self.sites}", f"federation.evaluate_every={self.rounds}"
        return [*train, *federation, *plain, *shape]


WORKLOADS = {
    "A": Workload("fashion", "mlp", sites=100, rows=600, sites_per_round=10, rounds=20),
    "B": Workload("cifar10", "cnn", sites=100, rows=500, sites_per_round=10, rounds=3),
    "C": Workload("cifar10", "convnet", 1000, 50, 50, rounds=3, epochs=1, batch_size=10, lr=0.1, momentum=0),
    "D": Workload("cifar10", "resnet18", sites=100, rows=500, sites_per_round=10, rounds=10),
    "T": Workload("census", "mlp", sites=100, rows=320, sites_per_round=10, rounds=60),
    "digits": Workload("digits", "mlp", sites=10, rows=125, sites_per_round=10, rounds=40, batch_size=32),
}
_SCORED_ROWS = 2000


class Job:
    """A workload on disk. The peers get fedlnl's own network, and rows that are standardised and dealt already."""

    def __init__(self, workload: Workload, data: Path, folder: Path, classes: int = 10) -> None:
        self.workload, self.folder = workload, folder
        x_train, y_train, x_test, y_test = _read(workload.data, data)
        chosen = np.random.default_rng(0).permutation(len(y_train))[: workload.sites * workload.rows]
        images, labels = x_train[chosen], y_train[chosen].astype(np.int64)
        labels += 10 * (np.arange(len(labels)) % (classes // 10))
        classes = int(labels.max()) + 1
        folder.mkdir(parents=True)
        # fedlnl always scores its last round, so it gets next to nothing to score.
        np.savez(folder / "data.npz", x_train=images, y_train=labels, x_test=x_test[:10], y_test=y_test[:10])
        sample = images[:5000].reshape(-1, images.shape[-1])
        mean, std = sample.mean(0).astype(np.float32), sample.std(0).clip(1e-3).astype(np.float32)
        np.save(folder / "inputs.npy", (images - mean) / std)
        np.save(folder / "labels.npy", labels)
        self._test = torch.from_numpy((x_test[:_SCORED_ROWS] - mean) / std), torch.tensor(y_test[:_SCORED_ROWS])
        torch.manual_seed(0)  # all peers start from these weights
        self._network = ARCHITECTURES[workload.model].build(images.shape[1:], classes)
        torch.save(self._network, folder / "network.pt")
        (folder / "workload.json").write_text(json.dumps(asdict(workload)))

    def words(self) -> list[str]:
        return [*self.workload.words(), f"data.path={self.folder / 'data.npz'}"]

    @torch.no_grad()
    def accuracy(self, weights: dict[str, torch.Tensor]) -> float:
        self._network.load_state_dict(weights)
        inputs, labels = self._test
        inputs = inputs.movedim(-1, 1)
        predicted = torch.cat([self._network.eval()(part).argmax(1) for part in inputs.split(100)])
        return float((predicted == labels).float().mean())


def _read(name: str, data: Path) -> tuple[np.ndarray, ...]:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = (digits.images[..., None] * 15).astype(np.uint8)
        return images[:1300], digits.target[:1300], images[1300:], digits.target[1300:]
    if name == "census":
        table = pd.concat(pd.read_csv(data / name / f"{site}.csv") for site in ("north", "south", "west", "test"))
        rows = pd.get_dummies(table.drop(columns=["record", "income"])).to_numpy(np.float32)
        labels = (table["income"] == ">50K").to_numpy(np.int64)
        return rows[:-_SCORED_ROWS], labels[:-_SCORED_ROWS], rows[-_SCORED_ROWS:], labels[-_SCORED_ROWS:]
    with np.load(data / f"{name}.npz") as arrays:
        x_train, x_test = arrays["x_train"], arrays["x_test"]
        if x_train.ndim == 3:
            x_train, x_test = x_train[..., None], x_test[..., None]
        return x_train, arrays["y_train"], x_test, arrays["y_test"]
