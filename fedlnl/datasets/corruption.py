"""Apply a scenario's noise to the sites' rows: to their labels, or to their inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from common.data.rows import Rows
from common.errors import InputError
from common.kinds import input_kind
from common.seeds import generator
from common.settings import NoiseSettings, Settings
from fedlnl.datasets.dataset import Dataset
from fedlnl.datasets.noise import corrupt, corrupt_by_instance, noise_matrix, realised_matrix, site_matrix


@dataclass(frozen=True)
class Corrupted:
    rows: Rows
    """All training rows, with their given labels."""
    true: np.ndarray
    damaged: np.ndarray
    transition: np.ndarray
    """The matrix that the labels were drawn from; where there is no single one, the shares that occurred."""


def apply_noise(dataset: Dataset, settings: Settings, site_rows: Sequence[np.ndarray]) -> Corrupted:
    noise, rng, class_count = settings.noise, generator(settings.seed, "noise"), len(dataset.classes)
    rows, true, pool, rate = dataset.train, dataset.train.labels, np.concatenate(site_rows), noise.rate or 0
    given, damaged, transition = true.copy(), np.zeros(len(true), bool), None
    if dataset.given is not None:
        given = dataset.given
    elif noise.name == "per_site":
        for site, own in enumerate(site_rows):
            given[own] = corrupt(true[own], site_matrix(noise, site, class_count, rng), rng)
    elif noise.name == "instance":
        given = corrupt_by_instance(rows, rate, class_count, rng)
    elif noise.name == "open_set":
        damaged[pool] = rng.random(len(pool)) < rate
        outsiders, positions = rng.permutation(rows.positions[true >= class_count]), rows.positions.copy()
        positions[damaged] = np.resize(outsiders, damaged.sum())
        rows, true = replace(rows, positions=positions), np.where(damaged, -1, true)
    elif noise.name == "attribute":
        inputs = rows.inputs
        rows, damaged = Rows.of(inputs), input_kind(dataset.encoding).damage(inputs, dataset.encoding, rate, rng)
    else:
        transition = noise_matrix(noise, dataset.classes, settings.data.name)
        given = corrupt(true, transition, rng)
    if transition is None:
        transition = realised_matrix(true[pool], given[pool], class_count)
    return Corrupted(replace(rows, labels=given), true, damaged, transition)


def without_last_classes(dataset: Dataset, noise: NoiseSettings) -> tuple[Dataset, np.ndarray]:
    """Take classes out of the task and its test set. Return also the numbers of the training rows that remain."""
    total = len(dataset.classes)
    kept = total - (max(1, total // 5) if noise.held_out_classes == "auto" else noise.held_out_classes)
    inside, test = dataset.train.labels < kept, dataset.test[dataset.test.labels < kept]
    if kept < 2 or inside.all() or not test:
        raise InputError(
            f"noise=open_set takes its irrelevant rows from the last of the {total} classes, and must leave two. "
            "Lower noise.held_out_classes, or use data with more classes."
        )
    return replace(dataset, classes=dataset.classes[:kept], test=test), np.flatnonzero(inside)
