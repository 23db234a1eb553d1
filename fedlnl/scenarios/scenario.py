"""One data set, split and corrupted once, up front. A seed gives every method the same sites and wrong labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from client.site_data import SiteData, hold_out
from common.data import arrays, public
from common.data.dataset import Dataset
from common.data.labelled import encoding_of, read_checked
from common.encoding import Encoding
from common.errors import InputError
from common.seeds import generator
from common.settings import DataSettings, Settings
from fedlnl.scenarios.noise import corrupt, noise_matrix, realised_matrix
from fedlnl.scenarios.partitions import partition
from server.task import Task

_VALIDATION_ROWS = 100


@dataclass(frozen=True)
class Truth:
    """For scoring only. It reaches neither a site nor the server."""

    labels: np.ndarray
    """The true label of each row of the data set."""
    given: np.ndarray
    ids: Sequence[str]
    site_rows: dict[str, np.ndarray]


@dataclass(frozen=True)
class Scenario:
    task: Task
    sites: dict[str, SiteData]
    truth: Truth


def site_names(sites: int) -> list[str]:
    return [f"site-{number:0{len(str(sites - 1))}}" for number in range(sites)]


def build_scenario(settings: Settings) -> Scenario:
    data = settings.data
    if data.given and settings.noise.name != "none":
        raise InputError(f"data.given brings its own wrong labels. Leave out noise={settings.noise.name}.")
    dataset = _READERS[data.name](data)
    true, classes = dataset.train.labels, dataset.classes
    aside, pool = _set_aside(len(true), settings)
    if dataset.given is None:
        transition = noise_matrix(settings.noise, classes, data.name)
        given, split_on = corrupt(true, transition, generator(settings.seed, "noise")), true
    else:
        given = split_on = dataset.given
        transition = realised_matrix(true[pool], given[pool], len(classes))
    parts = partition(split_on[pool], settings.partition, generator(settings.seed, "partition"))
    site_rows = {name: pool[part] for name, part in zip(site_names(len(parts)), parts, strict=True)}
    ids, mislabelled = dataset.ids or [str(row) for row in range(len(true))], replace(dataset.train, labels=given)
    # A site is not told where a table lies: the file holds the true labels.
    source = dataset.source if data.name == "images" else None
    sites = {
        name: SiteData(mislabelled[rows], [ids[row] for row in rows.tolist()], source=source)
        for name, rows in site_rows.items()
    }
    validation = read_checked(data.validation, data, "validation").rows if data.validation else dataset.train[aside]
    encoding = Encoding(input_shape=dataset.train.shape, columns=dataset.columns)
    task = Task(classes, encoding, list(sites), dataset.test, validation or None, transition)
    return Scenario(task, sites, Truth(true, given, ids, site_rows))


def _read_files(data: DataSettings) -> Dataset:
    """Read `data=images` or `data=table`. Without a test set, a share of the rows becomes one."""
    if not data.path:
        raise InputError(f"data={data.name} needs data.path, or data.sites.NAME for each site.")
    whole = read_checked(data.path, data, "path")
    held = hold_out(whole.groups or whole.ids, 0 if data.test else data.holdout)
    test = read_checked(data.test, data, "test").rows if data.test else whole.rows[held]
    if not test:
        raise InputError(f"{data.path} has too few rows or groups to hold some out for scoring. Add data.test.")
    return Dataset(
        train=whole.rows[~held],
        test=test,
        classes=data.classes or [],
        given=None if whole.given is None else whole.given[~held],
        ids=[name for name, is_held in zip(whole.ids, held, strict=True) if not is_held],
        columns=encoding_of(data).columns,
        source=whole.source,
    )


def _set_aside(total: int, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Return the row numbers of the server's validation set, and of the rest."""
    sites, aside = settings.partition.sites, 0 if settings.data.validation else settings.data.validation_rows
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


_READERS: dict[str, Callable[[DataSettings], Dataset]] = {
    "arrays": arrays.read_arrays,
    "digits": public.read_digits,
    "fashion_mnist": public.read_fashion_mnist,
    "cifar10": public.read_cifar10,
    "cifar100": public.read_cifar100,
    "images": _read_files,
    "table": _read_files,
}
