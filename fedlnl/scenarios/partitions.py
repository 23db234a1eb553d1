"""Ways to deal rows to sites. Each returns one array of row numbers per site, and uses every row once."""

import numpy as np

from common.errors import InputError
from common.settings import PartitionSettings

_DIRICHLET_DRAWS = 200
_DIRICHLET_MIN_ROWS = 10


def partition(labels: np.ndarray, settings: PartitionSettings, rng: np.random.Generator) -> list[np.ndarray]:
    return [np.sort(rows) for rows in _PARTITIONS[settings.name](labels, settings, rng)]


def _iid(labels: np.ndarray, settings: PartitionSettings, rng: np.random.Generator) -> list[np.ndarray]:
    return np.array_split(rng.permutation(len(labels)), settings.sites)


def _by_classes(labels: np.ndarray, settings: PartitionSettings, rng: np.random.Generator) -> list[np.ndarray]:
    """Each site holds exactly `classes` classes. All are used equally often, and shared evenly by their holders."""
    groups = _shuffled_classes(labels, rng)
    held, sites = settings.classes, settings.sites
    if held > len(groups):
        raise InputError(f"partition.classes={held}, but the data has only {len(groups)} classes. Lower it.")
    if held * sites < len(groups):
        raise InputError(
            f"{sites} sites with partition.classes={held} cannot cover {len(groups)} classes. Raise one of the two."
        )
    sizes = np.array([len(rows) for rows in groups])
    holders: list[list[int]] = [[] for _ in groups]
    uses = np.zeros(len(groups))
    for site in range(sites):
        # The least used classes, with ties broken at random. A class has no more holders than rows.
        rank = np.where(uses < sizes, uses + rng.random(len(groups)), np.inf)
        chosen = np.argsort(rank)[:held]
        if np.isinf(rank[chosen]).any():
            raise InputError(
                f"There are too few rows to give {sites:,} sites {held} classes each. Use fewer of either."
            )
        uses[chosen] += 1
        for group in chosen:
            holders[group].append(site)
    parts: list[list[np.ndarray]] = [[] for _ in range(sites)]
    for rows, group_holders in zip(groups, holders, strict=True):
        for site, part in zip(group_holders, np.array_split(rows, len(group_holders)), strict=True):
            parts[site].append(part)
    return [np.concatenate(site_parts) for site_parts in parts]


def _dirichlet(labels: np.ndarray, settings: PartitionSettings, rng: np.random.Generator) -> list[np.ndarray]:
    """Each class is dealt by shares drawn from Dirichlet(alpha), again and again until no site is nearly empty."""
    groups, sites = _shuffled_classes(labels, rng), settings.sites
    fewest = max(1, min(_DIRICHLET_MIN_ROWS, len(labels) // (5 * sites)))
    for _ in range(_DIRICHLET_DRAWS):
        counts = np.array([rng.multinomial(len(rows), rng.dirichlet([settings.alpha] * sites)) for rows in groups])
        if counts.sum(0).min() >= fewest:
            owners = np.concatenate([np.repeat(np.arange(sites), class_counts) for class_counts in counts])
            by_owner = np.concatenate(groups)[np.argsort(owners, kind="stable")]
            return np.split(by_owner, counts.sum(0).cumsum()[:-1])
    raise InputError(
        f"partition.alpha={settings.alpha:g} leaves some of the {sites:,} sites with almost no rows in each of "
        f"{_DIRICHLET_DRAWS} draws. Raise partition.alpha, or lower partition.sites."
    )


def _shuffled_classes(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]


_PARTITIONS = {"iid": _iid, "classes": _by_classes, "dirichlet": _dirichlet}
