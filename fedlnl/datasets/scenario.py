"""One data set, split and corrupted once, up front. A seed gives every method the same sites and wrong labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from client.data.labelled import read_checked
from client.data.site_data import SiteData, hold_out
from common.errors import InputError, suggest
from common.kinds import FILE_KINDS, encoding_of
from common.seeds import generator
from common.settings import DataSettings, Settings
from fedlnl.datasets import public
from fedlnl.datasets.clothing1m import read_clothing1m
from fedlnl.datasets.dataset import Dataset, read_arrays
from fedlnl.datasets.noise import apply_noise, without_last_classes
from fedlnl.datasets.partitions import partition
from fedlnl.datasets.reviews import with_corrections
from server.task import Task

_VALIDATION_ROWS = 100


@dataclass(frozen=True)
class Truth:
    """For scoring only. It reaches neither a site nor the server."""

    labels: np.ndarray
    """The true label of each row of the data set; -1 for a row that belongs to no class."""
    given: np.ndarray
    ids: Sequence[str]
    site_rows: dict[str, np.ndarray]
    damaged: np.ndarray
    """Whether the scenario changed a row's input."""
    reviewed: np.ndarray | None = None
    """The given labels after the sites' corrections, if they have any."""


@dataclass(frozen=True)
class Federation:
    """All parties' data on one machine: a scenario, or the sites' own files."""

    task: Task
    sites: dict[str, SiteData]
    truth: Truth | None = None


def site_names(sites: int) -> list[str]:
    return [f"site-{number:0{len(str(sites - 1))}}" for number in range(sites)]


def build_scenario(settings: Settings) -> Federation:
    data, noise = settings.data, settings.noise
    if data.given and noise.name != "none":
        raise InputError(f"data.given brings its own wrong labels. Leave out noise={noise.name}.")
    if data.validation and noise.name == "open_set":
        raise InputError("noise=open_set takes classes out of the task. Leave out data.validation.")
    dataset = _READERS[data.name](data)
    if not dataset.labels_are_true and noise.name != "none":
        raise InputError(f"data={data.name} brings its own wrong labels. Leave out noise={noise.name}.")
    usable = np.arange(len(dataset.train))
    if noise.name == "open_set":
        dataset, usable = without_last_classes(dataset, noise)
    aside, pool = _set_aside(usable, settings, wanted=dataset.labels_are_true and not data.validation)
    stored = dataset.train.labels if dataset.given is None else dataset.given
    groups = None if dataset.groups is None else dataset.groups[pool]
    parts = partition(stored[pool], settings.partition, generator(settings.seed, "partition"), groups)
    site_rows = {name: pool[part] for name, part in zip(site_names(len(parts)), parts, strict=True)}
    corrupted = apply_noise(dataset, settings, list(site_rows.values()))
    ids = dataset.ids or [str(row) for row in range(len(stored))]
    source = None if corrupted.damaged.any() else dataset.source
    whole = SiteData(corrupted.rows, ids, source=source, groups=dataset.groups)
    sites = {name: whole.take(rows) for name, rows in site_rows.items()}
    for name, paths in data.corrections.items():
        if name not in sites:
            raise InputError(f'data.corrections.{name}: there is no site "{name}". {suggest(name, sites)}')
        sites[name] = with_corrections(sites[name], paths, dataset.classes)
    validation = dataset.validation or dataset.train[aside]
    if data.validation:
        validation = read_checked(data.validation, data, "validation").rows
    task = Task(dataset.classes, dataset.encoding, list(sites), dataset.test, validation or None)
    if not dataset.labels_are_true:
        return Federation(task, sites)
    truth = Truth(corrupted.true, corrupted.rows.labels, ids, site_rows, corrupted.damaged)
    if data.corrections:
        by_id = {name: label for site in sites.values() for name, label in zip(site.ids, site.raw.labels, strict=True)}
        truth = replace(truth, reviewed=np.array([by_id.get(*each) for each in zip(ids, truth.given, strict=True)]))
    return Federation(replace(task, known_transition=corrupted.transition), sites, truth)


def _read_files(data: DataSettings) -> Dataset:
    """Read files such as a site keeps. Without a test set, a share of the rows becomes one."""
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
        encoding=encoding_of(data),
        source=None if FILE_KINDS[data.name].is_one_file else whole.source,  # that file holds the true labels
        groups=np.array(whole.groups)[~held] if whole.groups else None,
    )


def _set_aside(usable: np.ndarray, settings: Settings, wanted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the row numbers of the server's validation set, and of the sites' rows."""
    total, sites = len(usable), settings.partition.sites or 1
    aside = settings.data.validation_rows if wanted else 0
    if settings.data.rows and settings.data.rows < sites:
        raise InputError(f"data.rows={settings.data.rows} is fewer than the {sites:,} sites. Raise it.")
    if sites > total:
        raise InputError(f"partition.sites={sites} is more than the {total:,} training rows. Use fewer sites.")
    if aside == "auto":
        aside = min(_VALIDATION_ROWS, total // 10, total - sites)
    if total - aside < sites:
        raise InputError(
            f"data.validation_rows={aside} leaves fewer of the {total:,} training rows than there are sites. Lower it."
        )
    order = generator(settings.seed, "validation").permutation(usable)
    return np.sort(order[:aside]), np.sort(order[aside:][: settings.data.rows])


_READERS: dict[str, Callable[[DataSettings], Dataset]] = {
    "arrays": read_arrays,
    "digits": public.read_digits,
    "iris": public.read_iris,
    "clothing1m": read_clothing1m,
    "fashion_mnist": public.read_fashion_mnist,
    "cifar10": public.read_cifar10,
    "cifar100": public.read_cifar100,
    **dict.fromkeys(FILE_KINDS, _read_files),
}
