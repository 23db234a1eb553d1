"""A site: its data, and what it knows from its own command line."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from client.batches import Source, StreamedTensor
from client.data.sample import Sample
from client.data.site_data import SiteData
from common.data.encoding import Encoding
from common.data.rows import Rows, StreamedStore
from common.devices import choose_device
from common.kinds import row_kind
from common.protocol.messages import Tensors
from common.settings import DataSettings, PolicySettings, Settings

_on_the_gpu: list[tuple[Rows, Source]] = []


@dataclass(frozen=True)
class Staff:
    """The people at a real site."""

    bundle: Path
    approves: Callable[[str, str], bool]
    """Shows them a job, which has that code, and returns their answer."""
    shown: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Site:
    name: str
    classes: Sequence[str]
    encoding: Encoding
    data: SiteData
    data_settings: DataSettings
    out: Path
    """Where the label list and the review page go."""
    state_folder: Path
    device: torch.device
    threads: int
    staff: Staff | None = None
    frozen_weights: Tensors = field(default_factory=dict)
    policy: PolicySettings = field(default_factory=PolicySettings)
    views: dict[object, "Site"] = field(default_factory=dict, init=False)
    """The site as each job sees it."""

    @property
    def keeps_model(self) -> bool:
        """Whether the final model is saved under `out`. A rehearsal's sites share the server's copy."""
        return self.staff is not None

    @property
    def min_rows(self) -> int:
        return 1 if self.policy.min_rows == "auto" else self.policy.min_rows

    @property
    def shares_scores(self) -> bool:
        return self.data.held_out >= self.min_rows

    @cached_property
    def fingerprint(self) -> str:
        return self.data.raw.fingerprint() + self.sample.fingerprint()

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.data, self.min_rows)

    @cached_property
    def with_audit_aside(self) -> Self:
        return replace(self, data=self.sample.set_aside() if len(self.sample.aside) else self.data)

    @cached_property
    def with_reviews_withheld(self) -> Self:
        return replace(self, data=self.with_audit_aside.sample.withhold())

    @cached_property
    def rows(self) -> Rows:
        """Return the rows that the site trains on."""
        return self.data.train

    @property
    def source(self) -> Source:
        """Return the training rows as tensors. A GPU holds those of the site that was visited last, and no others."""
        if self.device.type == "cpu":
            return self._on_the_host
        if not _on_the_gpu or _on_the_gpu[0][0] is not self.rows:
            _on_the_gpu.clear()
            _on_the_gpu.append((self.rows, self._uploaded()))
        return _on_the_gpu[0][1]

    @cached_property
    def _on_the_host(self) -> Source:
        rows = self.rows
        with warnings.catch_warnings(action="ignore"):  # the mapped file is read-only, and nothing writes to it
            store = (
                StreamedTensor(rows.store) if isinstance(rows.store, StreamedStore) else torch.from_numpy(rows.store)
            )
        return Source(store, torch.tensor(rows.positions), torch.tensor(rows.labels))

    def _uploaded(self) -> Source:
        """Rows that would fill much of the card stay on the host."""
        rows, device = self.rows, self.device
        labels = self._on_the_host.labels.to(device)
        if isinstance(rows.store, StreamedStore) or (
            device.type == "cuda" and len(rows) * rows.store[0].nbytes > torch.cuda.mem_get_info(device)[0] / 4
        ):
            return self._on_the_host._replace(labels=labels)
        return Source(torch.from_numpy(rows.inputs).to(device), torch.arange(len(rows), device=device), labels)

    def feature_sums(self) -> dict[str, Tensor]:
        """For each feature or colour channel that is standardised: how many values, their sum, and their squares.

        The squares are taken about the site's own mean. Raw ones lose their accuracy on a column such as a timestamp.
        """
        wanted = np.array(row_kind(self.encoding).standardised(self.encoding))
        counts, sums, squares = np.zeros((3, len(wanted)))
        if wanted.any():
            for values in self._values_by_feature():
                counts += values.shape[1] - np.isnan(values).sum(1)
                sums += np.nansum(values, axis=1)
            mean = sums / np.maximum(counts, 1)
            for values in self._values_by_feature():
                squares += np.nansum(np.square(values - mean[:, None]), axis=1)
        named = {"counts": counts, "sums": sums, "squares": squares}
        return {name: torch.from_numpy(values * wanted) for name, values in named.items()}

    def _values_by_feature(self) -> Iterator[np.ndarray]:
        width = self.rows.shape[-1]
        return (np.ascontiguousarray(block.inputs.reshape(-1, width).T, np.float64) for block in self.rows.blocks())


def build_site(
    name: str,
    data: SiteData,
    classes: Sequence[str],
    encoding: Encoding,
    settings: Settings,
    folder: Path,
    threads: int,
    worker: int = 0,
    staff: Staff | None = None,
    frozen_weights: Tensors | None = None,
) -> Site:
    """`folder` is a real site's own, or else the run folder that a rehearsal's sites share."""
    out, state = (folder, folder / "state") if staff else (folder / "sites" / name, folder / "checkpoint/sites" / name)
    device = choose_device(settings.device, worker, in_float64=bool(encoding.columns or settings.privacy.epsilon))
    threads = threads if settings.threads == "auto" else settings.threads
    return Site(
        name,
        classes,
        encoding,
        data,
        settings.data,
        out,
        state,
        device,
        threads,
        staff,
        frozen_weights or {},
        settings.policy,
    )
