"""Ways to deal rows to sites. Each returns one array of row numbers per site, and uses every row once."""

import numpy as np

from common.errors import InputError
from common.settings import PartitionSettings

_DIRICHLET_DRAWS = 200
_DIRICHLET_MIN_ROWS = 10


def partition(
    labels: np.ndarray, settings: PartitionSettings, rng: np.random.Generator, groups: np.ndarray | None = None
) -> list[np.ndarray]:
    if settings.name == "group":
        return _by_group(groups, settings.sites)
    assert settings.sites
    return [np.sort(rows) for rows in _PARTITIONS[settings.name](labels, settings.sites, settings, rng)]


def _iid(labels: np.ndarray, sites: int, settings: PartitionSettings, rng: np.random.Generator) -> list[np.ndarray]:
    return np.array_split(rng.permutation(len(labels)), sites)


def _by_group(groups: np.ndarray | None, sites: int | None) -> list[np.ndarray]:
    """Give each group a site, or deal whole groups, the largest first, to whichever site has the fewest rows."""
    if groups is None:
        raise InputError("partition=group needs to know the groups. Add data.group=NAME, an array or a column.")
    _, owners, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if sites and sites > len(sizes):
        raise InputError(f"partition.sites={sites} is more than the {len(sizes):,} groups. Lower it, or leave it out.")
    if sites:
        loads, site_of = np.zeros(sites), np.zeros(len(sizes), np.int64)
        for group in np.argsort(-sizes, kind="stable"):
            site_of[group] = loads.argmin()
            loads[site_of[group]] += sizes[group]
        owners = site_of[owners]
    return np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()[:-1])


def _by_classes(
    labels: np.ndarray, sites: int, settings: PartitionSettings, rng: np.random.Generator
) -> list[np.ndarray]:
    """Each site holds exactly `classes` classes. All are used equally often, and shared evenly by their holders."""
    groups = _shuffled_classes(labels, rng)
    held = settings.classes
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


def _dirichlet(
    labels: np.ndarray, sites: int, settings: PartitionSettings, rng: np.random.Generator
) -> list[np.ndarray]:
    """Each class is dealt by shares drawn from Dirichlet(alpha), again and again until no site is nearly empty.

    In FedCorr's form, a class goes only to the sites that hold it, each with chance p.
    """
    groups = _shuffled_classes(labels, rng)
    fewest = max(1, min(_DIRICHLET_MIN_ROWS, len(labels) // (5 * sites)))
    for _ in range(_DIRICHLET_DRAWS):
        holds = _draw_holders(len(groups), sites, settings.p, rng)
        counts = np.zeros(holds.shape, np.int64)
        for rows, holders, class_counts in zip(groups, holds, counts, strict=True):
            class_counts[holders] = rng.multinomial(len(rows), rng.dirichlet([settings.alpha] * holders.sum()))
        if counts.sum(0).min() >= fewest:
            owners = np.concatenate([np.repeat(np.arange(sites), class_counts) for class_counts in counts])
            by_owner = np.concatenate(groups)[np.argsort(owners, kind="stable")]
            return np.split(by_owner, counts.sum(0).cumsum()[:-1])
    raise InputError(
        f"partition.alpha={settings.alpha:g} leaves some of the {sites:,} sites with almost no rows in each of "
        f"{_DIRICHLET_DRAWS} draws. Raise partition.alpha, or lower partition.sites."
    )


def _draw_holders(classes: int, sites: int, chance: float, rng: np.random.Generator) -> np.ndarray:
    """Return which site holds which class. Every site holds one at least, and every class has a holder."""
    if chance == 1:
        return np.ones((classes, sites), bool)
    holds = rng.random((classes, sites)) < chance
    for view in (holds, holds.T):
        empty = np.flatnonzero(~view.any(1))
        view[empty, rng.integers(view.shape[1], size=len(empty))] = True
    return holds


def _shuffled_classes(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]


_PARTITIONS = {"iid": _iid, "classes": _by_classes, "dirichlet": _dirichlet, "fedcorr": _dirichlet}
