"""A frozen backbone's features, computed once for each image."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from common.data.cache import cached_rows, digest
from common.data.encoding import Encoding
from common.data.rows import Rows, Store, StreamedStore, map_array
from common.devices import using_threads
from common.models.backbones import Backbone, restore_frozen
from common.models.text_features import TextExtractor
from common.models.weight_names import Weights, weights_digest
from common.work import in_batches


class FeatureExtractor:
    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        self._weights_digest = weights_digest(backbone.body.state_dict())
        self._backbone, self._device = backbone.to(device).eval(), device
        self._batch_size = 16 if device.type == "cpu" else 128
        self._done: dict[int, tuple[Store, np.ndarray, Path]] = {}

    def features_of(self, images: Rows, owner: str) -> Rows:
        """Return the same rows as features, from the cache where it has them. `owner` names them in progress lines."""
        if id(images.store) not in self._done:  # a scenario's sites share one store
            path = self._cached(images, f"Computing the features of {owner}")
            self._done[id(images.store)] = images.store, map_array(path), path
        _, features, path = self._done[id(images.store)]
        return replace(images, store=features, file=path)

    def transform(self, images: np.ndarray) -> np.ndarray:
        """The same for rows to predict on, which leave nothing in the cache."""
        return np.stack(list(self._embed_all(images, list(range(len(images))), "Predicting")))

    def report(self) -> None:
        """An image is seen whole, so there is nothing to say of it."""

    def _cached(self, images: Rows, doing: str) -> Path:
        spec = self._backbone.spec
        if isinstance(images.store, StreamedStore):
            stamps = [digest(images.store.folder, name) for name in images.store.names.tolist()]
        else:
            stamps = [hashlib.sha256(image.data).hexdigest()[:20] for image in images.store]
        view = (
            spec.input_size,
            f"antialiased {spec.interpolation}" if spec.antialias else spec.interpolation,
            spec.pooling,
        )
        key = digest(self._weights_digest, view, images.shape, images.file.parent if images.file else stamps)
        return cached_rows(
            key, stamps, (spec.features,), "float32", lambda rows: self._embed_all(images.store, rows, doing)
        )[0]

    def _embed_all(self, images: Store, rows: list[int], doing: str) -> Iterator[np.ndarray]:
        threads = 0 if self._device.type == "cpu" else 1
        return in_batches(lambda part: self._embed(images[np.array(part)]), rows, self._batch_size, doing, threads)

    def _embed(self, images: np.ndarray) -> Sequence[np.ndarray]:
        # Every batch has the same size, as the last digits of a row's features can depend on it.
        batch = torch.zeros(self._batch_size, *images.shape[1:])
        batch[: len(images)] = torch.tensor(images)
        # Batches run side by side on one thread each, so that features do not depend on the number of cores.
        with torch.no_grad(), using_threads(1):
            return list(self._backbone.encode(batch.to(self._device)).cpu().numpy()[: len(images)])


Extractor = FeatureExtractor | TextExtractor


def extractor_for(encoding: Encoding, frozen_weights: Weights, device: torch.device) -> Extractor | None:
    """Return what turns rows as they are read into those that are trained on, if the two differ."""
    if encoding.texts:
        return TextExtractor(encoding, frozen_weights, device)
    backbone = restore_frozen(encoding, frozen_weights)
    return FeatureExtractor(backbone, device) if backbone else None
