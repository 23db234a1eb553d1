"""The scratch folder through which a run's processes get their settings and data, memory-mapped.

It lies inside the run folder, so that a cluster's nodes reach it, and so that a killed run strews nothing elsewhere.
"""

import json
import pkgutil
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from client.data.labelled import Review
from client.data.site_data import SiteData
from client.site import Site, build_site
from common.data.encoding import Encoding
from common.data.rows import Rows, Store, StreamedStore, map_array
from common.files import read_json, write_json
from common.settings import Settings
from fedlnl.datasets.scenario import Federation
from fedlnl.supervision.resources import Resources
from server.task import Task

_TENSOR_GROUPS = ("first_weights", "scaling", "frozen_weights")
_SITES_KEPT_OPEN = 500


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.out, self.log = folder.parent, folder.parent / "runtime.log"
        self._plan = read_json(folder / "plan.json")
        self.settings = Settings.model_validate(self._plan["settings"])
        self.resources = Resources(**self._plan["resources"])
        self.site_names: list[str] = self._plan["sites"]
        self._encoding = Encoding(**self._plan["encoding"])
        self.site = lru_cache(_SITES_KEPT_OPEN)(self._open_site)
        self._map, self._files = cache(map_array), cache(_open_streamed)

    def task(self) -> Task:
        plan, matrix = self._plan, self.folder / "transition.npy"
        return Task(
            classes=plan["classes"],
            encoding=self._encoding,
            sites=self.site_names,
            test=self._rows(plan["test"]),
            validation=self._rows(plan["validation"]),
            known_transition=np.load(matrix) if matrix.exists() else None,
            fingerprints=plan["fingerprints"],
            **{name: safetensors.torch.load((self.folder / name).read_bytes()) for name in _TENSOR_GROUPS},
        )

    def _open_site(self, number: int, worker: int = 0) -> Site:
        """Return a site, whose rows are a view of a shared file. `worker` decides which GPU it uses."""
        name, data, threads = self.site_names[number], self._site_data(number), self.resources.threads
        return build_site(
            name, data, self._plan["classes"], self._encoding, self.settings, self.out, threads=threads, worker=worker
        )

    def _site_data(self, number: int) -> SiteData:
        with (self.folder / "sites.jsonl").open("rb") as file:
            file.seek(self._plan["offsets"][number])
            entry = json.loads(file.readline())
        raw, source = self._rows(entry["raw"]), Path(entry["source"]) if entry["source"] else None
        assert raw is not None
        features, review = self._rows(entry["features"]), Review(**entry["review"])
        return SiteData(raw, entry["ids"], entry["held_out"], features, source, review)

    def _rows(self, reference: list[Any] | None) -> Rows | None:
        if reference is None:
            return None
        store, start, stop = reference
        positions, labels = self._map(self.folder / "selections.npy")[:, start:stop]
        if store.endswith(".json"):
            return Rows(self._files(Path(store)), positions, labels)
        return Rows(self._map(Path(store)), positions, labels, Path(store))


open_workspace = lru_cache(maxsize=1)(Workspace)
"""For processes that serve one run and are asked for it with every message."""


@contextmanager
def workspace_folder(out: Path) -> Iterator[Path]:
    folder = out.absolute() / ".stage"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_workspace(folder: Path, settings: Settings, federation: Federation, resources: Resources) -> Workspace:
    task, rows, offsets = federation.task, _RowWriter(folder), []
    with (folder / "sites.jsonl").open("wb") as file:
        for data in federation.sites.values():
            offsets.append(file.tell())
            entry = {"raw": rows.add(data.raw), "features": rows.add(data.features), "held_out": data.held_out}
            details = {"ids": data.ids, "source": data.source, "review": vars(data.review)}
            file.write(json.dumps(entry | details, default=str).encode() + b"\n")
    plan = {
        "settings": settings.as_dict(),
        "resources": vars(resources),
        "classes": task.classes,
        "encoding": task.encoding.model_dump(mode="json"),
        "fingerprints": task.fingerprints,
        "test": rows.add(task.test),
        "validation": rows.add(task.validation),
        "sites": list(federation.sites),
        "offsets": offsets,
    }
    rows.close()
    if task.known_transition is not None:
        np.save(folder / "transition.npy", task.known_transition)
    for name in _TENSOR_GROUPS:
        (folder / name).write_bytes(safetensors.torch.save(getattr(task, name)))
    write_json(folder / "plan.json", plan)
    return Workspace(folder)


class _RowWriter:
    """Saves each store once, unless it is on disk already, and all selections from them in one file."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._length = folder, 0
        self._stores: dict[int, Path] = {}
        self._selections: list[np.ndarray] = []

    def add(self, rows: Rows | None) -> tuple[str, int, int] | None:
        if rows is None:
            return None
        if rows.file is None and id(rows.store) not in self._stores:
            self._stores[id(rows.store)] = self._save(rows.store, self._folder / f"store-{len(self._stores)}")
        self._selections.append(np.stack([rows.positions, rows.labels]))
        self._length += len(rows)
        return str(rows.file or self._stores[id(rows.store)]), self._length - len(rows), self._length

    @staticmethod
    def _save(store: Store, stem: Path) -> Path:
        np.save(stem.with_suffix(".npy"), store if isinstance(store, np.ndarray) else store.names)
        if isinstance(store, np.ndarray):
            return stem.with_suffix(".npy")
        reader = f"{type(store).__module__}:{type(store).__name__}"
        write_json(stem.with_suffix(".json"), {"reader": reader, "folder": str(store.folder), "shape": store.shape[1:]})
        return stem.with_suffix(".json")

    def close(self) -> None:
        np.save(self._folder / "selections.npy", np.concatenate(self._selections, axis=1))


def _open_streamed(path: Path) -> StreamedStore:
    stored, names = read_json(path), map_array(path.with_suffix(".npy"))
    return pkgutil.resolve_name(stored["reader"])(Path(stored["folder"]), names, tuple(stored["shape"]))
