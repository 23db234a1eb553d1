"""One data set, split and corrupted once, up front. A seed gives every method the same sites and wrong labels."""

from dataclasses import dataclass

import numpy as np

from common.data import arrays, public
from common.data.dataset import Dataset
from common.data.rows import Rows
from common.errors import InputError
from common.seeds import generator
from common.settings import Settings
from fedlnl.scenarios.noise import corrupt, noise_matrix, realised_matrix
from fedlnl.scenarios.partitions import partition
from server.task import Task

_READERS = {
    "arrays": arrays.read_arrays,
    "digits": public.read_digits,
    "fashion_mnist": public.read_fashion_mnist,
    "cifar10": public.read_cifar10,
    "cifar100": public.read_cifar100,
}
_VALIDATION_ROWS = 100


@dataclass(frozen=True)
class Truth:
    """For scoring only. It reaches neither a site nor the server."""

    labels: np.ndarray
    """The true label of each row of the data set."""
    given: np.ndarray
    site_rows: dict[str, np.ndarray]
    """Each site's row numbers, which are also its ids."""


@dataclass(frozen=True)
class Scenario:
    task: Task
    inputs: np.ndarray
    truth: Truth

    def rows_of(self, site: str) -> Rows:
        rows = self.truth.site_rows[site]
        return Rows(self.inputs[rows], self.truth.given[rows])


def site_names(sites: int) -> list[str]:
    return [f"site-{number:0{len(str(sites - 1))}}" for number in range(sites)]


def build_scenario(settings: Settings) -> Scenario:
    if settings.data.given and settings.noise.name != "none":
        raise InputError(f"data.given brings its own wrong labels. Leave out noise={settings.noise.name}.")
    dataset = _READERS[settings.data.name](settings.data)
    true, classes = dataset.train.labels, dataset.classes
    validation, pool = _set_aside(dataset, settings)
    if dataset.given is None:
        transition = noise_matrix(settings.noise, classes, settings.data.name)
        given, split_on = corrupt(true, transition, generator(settings.seed, "noise")), true
    else:
        given = split_on = dataset.given
        transition = realised_matrix(true[pool], given[pool], len(classes))
    parts = partition(split_on[pool], settings.partition, generator(settings.seed, "partition"))
    site_rows = {name: pool[part] for name, part in zip(site_names(len(parts)), parts, strict=True)}
    task = Task(
        classes=classes,
        shape=dataset.train.shape,
        sites=list(site_rows),
        test=dataset.test,
        validation=dataset.train[validation] if len(validation) else None,
        known_transition=transition,
    )
    return Scenario(task, dataset.train.inputs, Truth(true, given, site_rows))


def _set_aside(dataset: Dataset, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Return the row numbers of the server's validation set, and of the rest."""
    total, sites, aside = len(dataset.train), settings.partition.sites, settings.data.validation_rows
    if sites > total:
        raise InputError(f"partition.sites={sites} is more than the {total:,} training rows. Use fewer sites.")
    if aside == "auto":
        aside = min(_VALIDATION_ROWS, total // 10, total - sites)
    if total - aside < sites:
        raise InputError(
            f"data.validation_rows={aside} leaves fewer of the {total:,} training rows than there are sites. Lower it."
        )
    order = generator(settings.seed, "validation").permutation(total)
    return np.sort(order[:aside]), np.sort(order[aside:])
