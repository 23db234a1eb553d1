"""The rows as a job may see them: without what too few of them have."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from client.privacy.terms import Terms
from client.refusal import Refusal
from client.site import Site
from common.data.rows import Rows
from common.errors import InputError, count, short_list
from common.privacy import FEWEST_ROWS

logger = logging.getLogger("fedlnl.site")


def filled_cells(site: Site) -> np.ndarray:
    """For each of a table's columns, how many training rows have a value. A category is never missing."""
    places = range(len(site.encoding.columns))
    return np.array([np.count_nonzero(~np.isnan(site.rows.column(place).astype(float))) for place in places], np.int64)


def thin_columns(site: Site, fewest: int) -> list[int]:
    filled = filled_cells(site.with_audit_aside) if fewest > 1 else np.zeros(0)
    return np.flatnonzero((filled > 0) & (filled < fewest)).tolist()


def check_rows(site: Site) -> None:
    """Tell a real site's staff what its policy.min_rows means for this data, before anything is sent."""
    is_binding, rows = site.policy.min_rows != "auto", len(site.with_audit_aside.rows)
    fewest = site.min_rows if is_binding else FEWEST_ROWS
    remedy = f"This bundle sets no policy.min_rows. To prevent that, add policy.min_rows={FEWEST_ROWS}."
    if rows < fewest and is_binding:
        raise InputError(
            f"{site.name} has {count(rows, 'row')} to train on, and its policy.min_rows is {fewest}, so it sends "
            "nothing: an update would give those rows away. Add rows, or lower policy.min_rows."
        )
    if rows < fewest:
        logger.warning(
            "%s has only %s to train on, which its updates give away. %s", site.name, count(rows, "row"), remedy
        )
    if thin := short_list((f'"{site.encoding.columns[place].name}"' for place in thin_columns(site, fewest)), 12):
        outcome = "They count as empty here (policy.min_rows)." if is_binding else f"The server can read them. {remedy}"
        logger.warning("Under %d rows have a value in these columns: %s. %s", fewest, thin, outcome)
    if is_binding and 0 < site.data.held_out < fewest:
        logger.warning("Under %d rows are held out, so their scores stay here (policy.min_rows).", fewest)


def site_for_job(site: Site, terms: Terms, for_its_own_results: bool) -> Site:
    """Under ε the noise protects every row, and none may decide what becomes of another. So all train, as they are."""
    has_noise, columns = terms.job.privacy.epsilon is not None, terms.cohort.withheld_columns
    classes = () if for_its_own_results else terms.cohort.withheld_classes
    if (key := (has_noise, columns, classes)) not in site.views:
        if has_noise:
            site.views[key] = replace(site, data=replace(site.data, held_out=0))
        else:
            kept = _without_classes(site, classes)
            site.views[key] = _without_columns(kept, [*columns, *thin_columns(kept, site.min_rows)])
    return site.views[key]


def _without_columns(site: Site, columns: Sequence[int]) -> Site:
    if not columns:
        return replace(site)
    inputs = site.data.rows.inputs
    inputs[:, columns] = np.nan
    return replace(site, data=replace(site.data, features=Rows.of(inputs, site.data.rows.labels)))


def _without_classes(site: Site, classes: Sequence[int]) -> Site:
    if not classes:
        return site
    data, kept = site.data, ~np.isin(site.data.raw.labels, classes)
    held_out = int(kept[len(kept) - data.held_out :].sum())
    if kept.sum() - held_out < site.min_rows:
        raise Refusal("too few of its rows are left without the classes that are withheld")
    return replace(site, data=replace(data.take(np.flatnonzero(kept)), held_out=held_out))
