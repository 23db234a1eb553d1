"""The scratch folder through which a run's processes get their settings and data, memory-mapped.

It lies inside the run folder, so that a cluster's nodes reach it, and so that a killed run strews nothing elsewhere.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from client.site import Site
from common.data.rows import Rows, map_array
from common.devices import choose_device
from common.files import read_json, write_json
from common.settings import Settings
from fedlnl.runtimes.resources import Resources
from fedlnl.scenarios.scenario import Scenario
from server.task import Task


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.out = folder.parent
        self._plan = read_json(folder / "plan.json")
        self.settings = Settings.model_validate(self._plan["settings"])
        self.resources = Resources(**self._plan["resources"])
        self.site_names: list[str] = self._plan["sites"]
        self._sites: dict[int, Site] = {}

    def task(self) -> Task:
        has_validation = (self.folder / "validation-labels.npy").exists()
        return Task(
            classes=self._plan["classes"],
            shape=self._rows.shape,
            sites=self.site_names,
            test=Rows.open(self.folder / "test"),
            validation=Rows.open(self.folder / "validation") if has_validation else None,
            known_transition=np.load(self.folder / "transition.npy"),
        )

    def site(self, number: int, worker: int = 0) -> Site:
        """Return a site, whose rows are a view of the shared file. `worker` decides which GPU it uses."""
        if number not in self._sites:
            name, part = self.site_names[number], slice(*self._plan["bounds"][number : number + 2])
            self._sites[number] = Site(
                name=name,
                classes=self._plan["classes"],
                rows=self._rows[part],
                ids=self._ids[part],
                out=self.out / "sites" / name,
                state_folder=self.out / "checkpoint" / "sites" / name,
                device=choose_device(self.settings.device, worker),
                threads=self.resources.threads,
            )
        return self._sites[number]

    @cached_property
    def _rows(self) -> Rows:
        return Rows.open(self.folder / "sites")

    @cached_property
    def _ids(self) -> np.ndarray:
        return map_array(self.folder / "ids.npy")


open_stage = lru_cache(maxsize=1)(Stage)
"""For processes that serve one run and are asked for it with every message."""


@contextmanager
def staged(out: Path, settings: Settings, scenario: Scenario, resources: Resources) -> Iterator[Stage]:
    folder = out.absolute() / ".stage"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        _write(folder, settings, scenario, resources)
        del scenario  # the mapped copy takes its place
        yield Stage(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _write(folder: Path, settings: Settings, scenario: Scenario, resources: Resources) -> None:
    task, site_rows = scenario.task, list(scenario.truth.site_rows.values())
    ids = np.concatenate(site_rows)
    Rows(scenario.inputs[ids], scenario.truth.given[ids]).save(folder / "sites")
    np.save(folder / "ids.npy", ids)
    task.test.save(folder / "test")
    if task.validation:
        task.validation.save(folder / "validation")
    np.save(folder / "transition.npy", np.asarray(task.known_transition))
    plan = {
        "settings": settings.as_dict(),
        "resources": vars(resources),
        "classes": task.classes,
        "sites": task.sites,
        "bounds": np.cumsum([0, *map(len, site_rows)]).tolist(),
    }
    write_json(folder / "plan.json", plan)
