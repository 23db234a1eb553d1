"""A site: its data, and what it knows from its own command line."""

import warnings
from collections.abc import Iterator, Sequence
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
from common.settings import DataSettings, Settings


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
    keeps_model: bool = False
    """Whether the final model is saved under `out`. A rehearsal's sites share the server's copy."""
    frozen_weights: Tensors = field(default_factory=dict)

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.data)

    @cached_property
    def with_audit_aside(self) -> Self:
        return replace(self, data=self.sample.set_aside())

    @cached_property
    def with_reviews_withheld(self) -> Self:
        return replace(self, data=self.with_audit_aside.sample.withhold())

    @cached_property
    def rows(self) -> Rows:
        """Return the rows that the site trains on."""
        return self.data.train

    @cached_property
    def source(self) -> Source:
        """Return the training rows as tensors: on a GPU from the first visit on, if they fit there easily."""
        rows, labels = self.rows, torch.tensor(self.rows.labels, device=self.device)
        if isinstance(rows.store, StreamedStore):
            return Source(StreamedTensor(rows.store), torch.tensor(rows.positions), labels)
        size = len(rows) * rows.store[0].nbytes
        if self.device.type == "cpu" or (
            self.device.type == "cuda" and size > torch.cuda.mem_get_info(self.device)[0] / 4
        ):
            with warnings.catch_warnings(action="ignore"):  # the mapped file is read-only, and nothing writes to it
                return Source(torch.from_numpy(rows.store), torch.tensor(rows.positions), labels)
        return Source(
            torch.from_numpy(rows.inputs).to(self.device), torch.arange(len(rows), device=self.device), labels
        )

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
    is_real: bool = False,
    frozen_weights: Tensors | None = None,
) -> Site:
    """`folder` is a real site's own, or else the run folder that a rehearsal's sites share."""
    out, state = (
        (folder, folder / "state") if is_real else (folder / "sites" / name, folder / "checkpoint/sites" / name)
    )
    device = choose_device(settings.device, worker)
    threads = threads if settings.threads == "auto" else settings.threads
    return Site(
        name, classes, encoding, data, settings.data, out, state, device, threads, is_real, frozen_weights or {}
    )
