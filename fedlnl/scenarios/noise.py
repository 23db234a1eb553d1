"""Label noise, as a transition matrix and the labels drawn from it."""

from collections.abc import Sequence

import numpy as np

from common.data.matrix import read_matrix
from common.errors import InputError
from common.settings import NoiseSettings
from fedlnl.scenarios.look_alikes import look_alikes


def noise_matrix(noise: NoiseSettings, classes: Sequence[str], data_name: str) -> np.ndarray:
    """Return the (K, K) matrix whose [i, j] is the chance that true class i is labelled j."""
    identity = np.eye(len(classes))
    match noise.name:
        case "matrix":
            if noise.path is None:
                raise InputError("noise=matrix needs a file. Add noise.path=FILE.csv.")
            return read_matrix(noise.path, classes)
        case "pair":
            wrong = np.roll(identity, 1, axis=1)
        case "symmetric":
            # A wrong label is never the true class, so the rate is the share that really changes.
            wrong = (1 - identity) / (len(classes) - 1)
        case "asymmetric":
            targets = look_alikes(classes, data_name)
            wrong = identity[[targets.get(number, number) for number in range(len(classes))]]
        case _:
            wrong = identity
    return (1 - noise.rate) * identity + noise.rate * wrong


def corrupt(labels: np.ndarray, transition: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    given = labels.copy()
    for true_class, chances in enumerate(transition):
        rows = np.flatnonzero(labels == true_class)
        given[rows] = rng.choice(len(chances), len(rows), p=chances)
    return given


def realised_matrix(true: np.ndarray, given: np.ndarray, class_count: int) -> np.ndarray:
    """Return the shares that actually occurred. A class without rows gets the identity's row."""
    counts = np.zeros((class_count, class_count))
    np.add.at(counts, (true, given), 1)
    counts += np.diag(counts.sum(1) == 0)
    return counts / counts.sum(1, keepdims=True)
