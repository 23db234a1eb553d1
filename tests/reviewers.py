"""Tables whose wrong labels follow the data, and their true labels as a reviewer."""

import numpy as np
import pandas as pd
from support import draft, read_rows, write_table

SITES = ("north", "south")


def misled_sites(folder, rows=400, test=True):
    """Every row with a high `b` is labelled "no". Return the config, and the true labels by id."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3 * rows, 3)).round(3), columns=list("abc")).rename_axis("id")
    true = np.where(table["a"] > 0, "yes", "no")
    given = table.assign(label=np.where(table["b"] > 0, "no", true))
    for place, site in enumerate(SITES):
        given[place::3].to_csv(folder / f"{site}.csv")
    table.assign(label=true)[2::3].to_csv(folder / "test.csv")
    config = draft(folder, *(folder / f"{site}.csv" for site in SITES), test=folder / "test.csv" if test else None)
    return config, {str(name): label for name, label in enumerate(true)}


def queue(run, site, name):
    return [row["id"] for row in read_rows(run.folder / "sites" / site / name)]


def review(folder, truth, ids_by_site):
    """Write each site's corrections file, and return the settings that apply them."""
    for site, ids in ids_by_site.items():
        lines = [("id", "corrected_label"), *((name, truth[name]) for name in dict.fromkeys(ids))]
        write_table(folder / f"corrections-{site}.csv", lines)
    return [f"data.corrections.{site}={folder / f'corrections-{site}.csv'}" for site in ids_by_site]


def mix(run, each):
    sites = run.summary["details"]["sites"]
    return {site: queue(run, site, "audit.csv")[:each] + queue(run, site, "next.csv")[:each] for site in sites}
