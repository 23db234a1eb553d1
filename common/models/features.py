"""A frozen backbone's features, computed once for each image."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from common.data.cache import cached_rows, digest, uncached
from common.data.encoding import Encoding
from common.data.rows import Rows, Store, StreamedStore, map_array
from common.models.backbones import Backbone, restore_frozen
from common.models.forward import Forward
from common.models.text_features import TextExtractor
from common.models.weight_names import Weights, weights_digest
from common.settings import Precision
from common.work import Countdown

_IMAGES_A_BATCH_ON_A_CPU, _IMAGES_A_BATCH_ON_A_GPU = 16, 128


class FeatureExtractor:
    def __init__(self, backbone: Backbone, device: torch.device, precision: Precision = "fp32") -> None:
        self._weights_digest, self._spec = weights_digest(backbone.body.state_dict()), backbone.spec
        self._forward, self._countdown = Forward(backbone, device, precision), Countdown("Computing features")
        self._entries: dict[int, tuple[Store, str, list[str]]] = {}
        self._done: dict[int, tuple[np.ndarray, Path]] = {}

    def expect(self, by_owner: Mapping[str, Rows]) -> None:
        """Name all the rows that are to come, so that the time left is that of all."""
        for images in by_owner.values():
            if id(images.store) not in self._entries:  # a scenario's sites share one store
                key, stamps = self._entry(images)
                self._entries[id(images.store)] = images.store, key, stamps
                self._countdown.expect(len(uncached(key, stamps, (self._spec.features,))))

    def features_of(self, images: Rows, owner: str) -> Rows:
        """Return the same rows as features, from the cache where it has them."""
        if id(images.store) not in self._done:
            self.expect({owner: images})
            store, key, stamps = self._entries[id(images.store)]
            shape = (self._spec.features,)
            path, _ = cached_rows(key, stamps, shape, "float32", lambda rows: self._embed(store, rows, self._countdown))
            self._done[id(store)] = map_array(path), path
        features, path = self._done[id(images.store)]
        return replace(images, store=features, file=path)

    def transform(self, images: np.ndarray) -> np.ndarray:
        """The same for rows to predict on, which leave nothing in the cache."""
        return np.stack(list(self._embed(images, range(len(images)), Countdown("Predicting").expect(len(images)))))

    def report(self) -> None:
        """An image is seen whole, so there is nothing to say of it."""

    def _entry(self, images: Rows) -> tuple[str, list[str]]:
        """Return the key of the images' features in the cache, and each image's stamp."""
        spec, numbers = self._spec, self._forward.numbers
        if isinstance(images.store, StreamedStore):
            stamps = [digest(images.store.folder, name) for name in images.store.names.tolist()]
        else:
            stamps = [hashlib.sha256(image.data).hexdigest()[:20] for image in images.store]
        resizing = f"antialiased {spec.interpolation}" if spec.antialias else spec.interpolation
        view = spec.input_size, resizing, spec.pooling, *[numbers] * (numbers != "fp32")
        return digest(self._weights_digest, view, images.shape, images.file.parent if images.file else stamps), stamps

    def _embed(self, images: Store, rows: Sequence[int], countdown: Countdown) -> Iterator[np.ndarray]:
        size = _IMAGES_A_BATCH_ON_A_CPU if self._forward.on_cpu else _IMAGES_A_BATCH_ON_A_GPU
        batches = [(rows[start : start + size], size) for start in range(0, len(rows), size)]
        for features in self._forward.run(batches, lambda part: images[np.array(part)], countdown):
            yield from features


Extractor = FeatureExtractor | TextExtractor


def extractor_for(
    encoding: Encoding, frozen_weights: Weights, device: torch.device, precision: Precision | None = None
) -> Extractor | None:
    """Return what turns rows as they are read into those that are trained on, if the two differ.

    Without `precision`, it is the one that the run began with.
    """
    precision = precision or (encoding.backbone.precision if encoding.backbone else "fp32")
    if encoding.texts:
        return TextExtractor(encoding, frozen_weights, device, precision)
    backbone = restore_frozen(encoding, frozen_weights)
    return FeatureExtractor(backbone, device, precision) if backbone else None
