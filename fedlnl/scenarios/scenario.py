"""One data set, split and corrupted once, up front. A seed gives every method the same sites and wrong labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from client.site_data import SiteData, hold_out
from common.data import arrays, public
from common.data.clothing1m import read_clothing1m
from common.data.dataset import Dataset
from common.data.labelled import encoding_of, read_checked
from common.encoding import Encoding
from common.errors import InputError
from common.seeds import generator
from common.settings import DataSettings, Settings
from fedlnl.scenarios.partitions import partition
from fedlnl.scenarios.spoiling import spoil, without_last_classes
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


@dataclass(frozen=True)
class Scenario:
    task: Task
    sites: dict[str, SiteData]
    truth: Truth | None


def site_names(sites: int) -> list[str]:
    return [f"site-{number:0{len(str(sites - 1))}}" for number in range(sites)]


def build_scenario(settings: Settings) -> Scenario:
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
    spoilt = spoil(dataset, settings, list(site_rows.values()))
    ids = dataset.ids or [str(row) for row in range(len(stored))]
    # A site is not told where a table lies: the file holds the true labels.
    source = dataset.source if data.name == "images" and not spoilt.damaged.any() else None
    sites = {
        name: SiteData(spoilt.rows[rows], [ids[row] for row in rows.tolist()], source=source)
        for name, rows in site_rows.items()
    }
    validation = dataset.validation or dataset.train[aside]
    if data.validation:
        validation = read_checked(data.validation, data, "validation").rows
    encoding = encoding_of(data) if dataset.columns else Encoding(input_shape=dataset.train.shape)
    task = Task(dataset.classes, encoding, list(sites), dataset.test, validation or None)
    if not dataset.labels_are_true:
        return Scenario(task, sites, None)
    truth = Truth(spoilt.true, spoilt.rows.labels, ids, site_rows, spoilt.damaged)
    return Scenario(replace(task, known_transition=spoilt.transition), sites, truth)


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
    "arrays": arrays.read_arrays,
    "digits": public.read_digits,
    "iris": public.read_iris,
    "clothing1m": read_clothing1m,
    "fashion_mnist": public.read_fashion_mnist,
    "cifar10": public.read_cifar10,
    "cifar100": public.read_cifar100,
    "images": _read_files,
    "table": _read_files,
}
