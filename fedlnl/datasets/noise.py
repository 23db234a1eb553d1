"""A scenario's noise: in the labels, by a matrix or by each row's own input, or in the inputs themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from common.data.rows import Rows
from common.errors import InputError
from common.kinds import input_kind
from common.seeds import generator
from common.settings import NoiseSettings, Settings
from fedlnl.datasets.dataset import Dataset
from fedlnl.datasets.look_alikes import look_alikes
from server.matrix_file import read_matrix

_RATE_SPREAD = 0.1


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
        if dataset.encoding.texts:
            raise InputError("noise=instance projects a row's numbers, which a text lacks. Choose another noise.")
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
    return identity + (noise.rate or 0) * (wrong - identity)


def site_matrix(noise: NoiseSettings, site: int, class_count: int, rng: np.random.Generator) -> np.ndarray:
    """As in FedCorr, a site is noisy with chance ρ, at a rate drawn from U(τ, 1)."""
    identity, noisy, drawn = np.eye(class_count), rng.random() < noise.rho, rng.uniform(noise.tau, 1)
    rate = (
        noise.rates[site % len(noise.rates)] if noise.rates else noisy * (drawn if noise.rate is None else noise.rate)
    )
    if noise.pattern == "pair":  # along a cycle of the site's own
        cycle = rng.permutation(class_count)
        wrong = identity[np.roll(cycle, -1)[cycle.argsort()]]
    elif noise.pattern == "symmetric":
        wrong = (1 - identity) / (class_count - 1)
    else:
        wrong = np.full_like(identity, 1 / class_count)
    return identity + rate * (wrong - identity)


def corrupt_by_instance(rows: Rows, rate: float, class_count: int, rng: np.random.Generator) -> np.ndarray:
    """Xia et al., NeurIPS 2020: each row has its own rate, and a projection of its input picks the wrong label."""
    from scipy.stats import truncnorm

    given = rows.labels.copy()
    rates = truncnorm(-rate / _RATE_SPREAD, (1 - rate) / _RATE_SPREAD, rate, _RATE_SPREAD).rvs(len(rows), rng)
    wrong = rng.random(len(rows)) < rates * (rate > 0)
    sample = np.ma.masked_invalid(next(rows[rng.permutation(len(rows))].blocks()).inputs.astype(np.float32))
    mean, deviation = sample.mean(0).filled(0), sample.std(0).filled(0) + 1e-6
    for true_class in range(class_count):
        chosen, projection = (
            np.flatnonzero(wrong & (rows.labels == true_class)),
            rng.normal(size=(mean.size, class_count)),
        )
        labels = []
        for block in rows[chosen].blocks():
            logits = np.nan_to_num((block.inputs - mean) / deviation).reshape(len(block), -1) @ projection
            logits[:, true_class] = -np.inf
            labels += (logits + rng.gumbel(size=logits.shape)).argmax(1).tolist()  # a draw from their softmax
        given[chosen] = labels
    return given


def corrupt(labels: np.ndarray, transition: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    given = labels.copy()
    for true_class, chances in enumerate(transition):
        rows = np.flatnonzero(labels == true_class)
        given[rows] = rng.choice(len(chances), len(rows), p=chances)
    return given


def realised_matrix(true: np.ndarray, given: np.ndarray, class_count: int) -> np.ndarray:
    """Return the shares that occurred among the rows that have a class. An empty class gets the identity's row."""
    counts = np.zeros((class_count, class_count))
    np.add.at(counts, (true[true >= 0], given[true >= 0]), 1)
    counts += np.diag(counts.sum(1) == 0)
    return counts / counts.sum(1, keepdims=True)
