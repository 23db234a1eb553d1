"""The scratch folder through which a run's processes get their settings and data, with the rows memory-mapped.

It lies inside the run folder, so that a cluster's nodes reach it, and so that a killed run leaves no files elsewhere.
It lasts for one command and only its owner can enter it, so it may hold pickles.
"""

import gc
import pickle
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from flwr.serverapp import ServerApp

from client.site import Site, build_site
from common.data.rows import map_array
from common.settings import Settings
from fedlnl.datasets.scenario import Federation
from fedlnl.supervision.resources import Resources
from server.app import Observer, build_server_app

_SITES_KEPT_OPEN = 500


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder, self.out, self.log = folder, folder.parent, folder.parent / "runtime.log"
        self._map, self.site = cache(_open_store), lru_cache(_SITES_KEPT_OPEN)(self._open_site)
        self.settings, self.resources, self.site_names, self._classes, self._encoding, self._starts = self._load("plan")
        self.named_gpu = None
        """In a simulation, the number in a setting such as `device=cuda:1`. Its processes see that card alone."""
        if self.settings.runtime.name == "simulation" and (index := self.settings.device.partition(":")[2]):
            self.named_gpu, self.settings = int(index), self.settings.model_copy(update={"device": "cuda"})

    def close(self) -> None:
        """Let go of the mapped files, which Windows cannot delete before."""
        self.site.cache_clear()
        self._map.cache_clear()

    def server_app(self, observer: Observer) -> ServerApp:
        return build_server_app(self.settings, self._load("task"), self.out, observer)

    def _open_site(self, number: int, worker: int = 0) -> Site:
        """`worker` decides which GPU the site uses."""
        name, data, threads = (
            self.site_names[number],
            self._load("site-data", self._starts[number]),
            self.resources.threads,
        )
        return build_site(name, data, self._classes, self._encoding, self.settings, self.out, threads, worker)

    def _load(self, name: str, start: int = 0) -> Any:
        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(self._map)

        with (self.folder / name).open("rb") as file:
            file.seek(start)
            return Unpickler(file).load()


def _open_store(path: str) -> np.ndarray:
    """Texts are Python objects, which cannot be mapped."""
    return np.load(path, allow_pickle=True) if path.endswith(".texts") else map_array(Path(path))


@contextmanager
def workspace_for(out: Path, settings: Settings, federation: Federation, resources: Resources) -> Iterator[Workspace]:
    for name in (".stage", ".workspace"):  # what a killed run has left, of fedlnl 0.1 or later
        shutil.rmtree(folder := out.absolute() / name, ignore_errors=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    try:
        _write(folder, settings, federation, resources)
        del federation  # the mapped copy takes its place
        with closing(Workspace(folder)) as workspace:
            yield workspace
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            gc.collect()  # the round loop's objects refer to each other, and to the test set's map
            shutil.rmtree(folder, ignore_errors=True)


def _write(folder: Path, settings: Settings, federation: Federation, resources: Resources) -> None:
    task, sites, files = federation.task, federation.sites, dict[int, str]()
    selections = task.test, task.validation, *(each for data in sites.values() for each in (data.raw, data.features))
    for rows in filter(None, selections):
        if id(array := rows.store if isinstance(rows.store, np.ndarray) else rows.store.names) not in files:
            files[id(array)] = str(
                rows.file or folder / f"store-{len(files)}.{'texts' if array.dtype == object else 'npy'}"
            )
            if not rows.file:
                with Path(files[id(array)]).open("wb") as file:  # once, however many sites share it
                    np.save(file, array)

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> str | None:
            return files.get(id(value))

    def dump(name: str, *parts: object) -> list[int]:
        """Return where each part starts. Thousands of files would take seconds to make and to delete."""
        with (folder / name).open("wb") as file:
            starts = []
            for part in parts:
                starts.append(file.tell())
                Pickler(file).dump(part)
            return starts

    dump("task", task)
    dump("plan", (settings, resources, list(sites), task.classes, task.encoding, dump("site-data", *sites.values())))
