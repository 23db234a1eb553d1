"""A network with its preprocessing: from stored rows to logits."""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from common.data.encoding import Encoding
from common.data.rows import Rows
from common.devices import CPU, choosing_kernels, moved, uses_bfloat16
from common.errors import InputError
from common.kinds import row_kind
from common.kinds.base import Preprocessing
from common.models.architectures import Ensemble, find_architecture
from common.protocol.messages import Tensors
from common.settings import ModelSettings, Precision

# Predictions go in batches of so many input values and rows at most, to stay in a CPU's cache or to fill a GPU.
_CPU_BATCH, _GPU_BATCH = (400_000, 4096), (2**22, 2**14)
_TUNED_ROWS_ON_A_CPU, _TUNED_ROWS_ON_A_GPU = 16, 64
_LOGITS_A_TRANSFER = 2**20
WORST_LOSS = 10.0


def preprocessing(model: ModelSettings, encoding: Encoding) -> Preprocessing:
    if not find_architecture(model, encoding).splines:
        return row_kind(encoding).preprocessing(encoding)
    if (features := row_kind(encoding).spline_features(encoding)) is None:
        if encoding.backbone:
            raise InputError("model.head=splines is for text beside other columns. Use model.head=linear.")
        raise InputError(
            f"model={model.name} needs a table, and not one from a bundle of fedlnl 0.1. Use model=linear or "
            "model=mlp, or provision the table's bundles again."
        )
    return features


class Classifier:
    """Built once in each process, and loaded with other weights for every visit."""

    scaled_by: weakref.ref[object] | None = None
    """Where the loaded scaling came from, if the caller has noted that."""

    def __init__(
        self, model: ModelSettings, encoding: Encoding, class_count: int, device: torch.device, precision: Precision
    ) -> None:
        self.preprocess = preprocessing(model, encoding).to(device)
        shape, architecture = self.preprocess.shape, find_architecture(model, encoding)
        self.networks = [architecture.build(shape, class_count).to(device) for _ in range(model.networks)]
        self.network = Ensemble(self.networks) if model.networks > 1 else self.networks[0]
        self.network.to(memory_format=torch.channels_last)
        self.device, self.class_count = device, class_count
        self._precision, self.in_bfloat16 = precision, uses_bfloat16(precision, device, architecture.convolutional)
        on_cpu = device.type == "cpu"
        values, rows = _CPU_BATCH if on_cpu else _GPU_BATCH
        self.batch_rows = max(16, min(rows, values // math.prod(shape)))
        if encoding.backbone and not encoding.frozen:  # its activations dwarf its inputs
            self.batch_rows = _TUNED_ROWS_ON_A_CPU if on_cpu else _TUNED_ROWS_ON_A_GPU
        self._batches_a_transfer = 1 if on_cpu else max(1, _LOGITS_A_TRANSFER // (class_count * self.batch_rows))

    def load(self, weights: Mapping[str, Tensor], scaling: Mapping[str, Tensor]) -> None:
        self.scaled_by = None
        self.load_weights(weights)
        self.preprocess.load_state_dict(scaling)

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(moved(weights, self.device))

    def weights(self) -> Tensors:
        return copy_weights(self.network)

    def logits(self, inputs: Tensor, network: nn.Module | None = None) -> Tensor:
        """Take what `preprocess` makes of stored rows. Logits are float32, so losses are too."""
        with torch.autocast(self.device.type, torch.bfloat16) if self.in_bfloat16 else nullcontext():
            return (self.network if network is None else network)(inputs).float()

    def device_logits(self, batches: Iterable[Tensor], network: nn.Module | None = None) -> Iterator[Tensor]:
        """Yield the logits of each batch of stored rows, without waiting for the device."""
        self.network.eval()
        for rows in batches:
            with torch.no_grad(), choosing_kernels(self._precision):
                logits = self.logits(
                    self.preprocess(rows.to(self.device, non_blocking=self.device.type == "cuda")), network
                )
            yield logits

    def outputs(self, rows: Rows, network: nn.Module | None = None) -> Iterator[tuple[Rows, Tensor]]:
        """Yield the rows a block at a time, each with its logits on the CPU. `network` is one of `networks`."""
        for block in rows.blocks(self.batch_rows * self._batches_a_transfer):
            batches = (torch.from_numpy(each.inputs) for each in block.blocks(self.batch_rows))
            yield block, torch.cat(list(self.device_logits(batches, network))).cpu()

    def predict(self, rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
        """Yield the rows a batch at a time, each with its class probabilities on the CPU."""
        return ((block, logits.softmax(1)) for block, logits in self.outputs(rows))

    def scan(
        self, rows: Rows, measure: Callable[[Tensor, Tensor], Sequence[Tensor]], network: nn.Module | None = None
    ) -> list[Tensor]:
        """Apply `measure` to each batch's logits and labels and join its results, so that no (N, K) tensor exists."""
        parts = [measure(logits, torch.tensor(block.labels)) for block, logits in self.outputs(rows, network)]
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    def validation_loss(self, rows: Rows) -> float:
        """Return the mean cross-entropy, with each row's capped, so that no single one decides a comparison."""
        (losses,) = self.scan(rows, lambda logits, labels: [cross_entropy(logits, labels, reduction="none")])
        return float(losses.nan_to_num(WORST_LOSS).clamp_max(WORST_LOSS).mean())

    def confusion(self, rows: Rows) -> np.ndarray:
        """Return a (K, K) matrix whose [i, j] counts the rows labelled i and predicted as j."""
        counts = np.zeros((self.class_count, self.class_count), np.int64)
        for block, probs in self.predict(rows):
            np.add.at(counts, (block.labels, probs.argmax(1).numpy()), 1)
        return counts


def starting_from(weights: Tensors, first: Mapping[str, Tensor]) -> Tensors:
    """Replace the weights that `first` has. One network's go to each of an ensemble's."""
    networks = {name.removesuffix(Ensemble.inner_name(name)) for name in weights}
    given = {
        network + name: tensor
        for name, tensor in first.items()
        for network in (sorted(networks) if name == Ensemble.inner_name(name) else [""])
    }
    # A whole part is replaced, since an encoder's weights may have been stored under other names.
    parts = {Ensemble.inner_name(name).partition(".")[0] for name in first}
    kept = [name for name in weights if name in given or Ensemble.inner_name(name).partition(".")[0] not in parts]
    return {name: tensor.clone() for name, tensor in ({name: weights[name] for name in kept} | given).items()}


def copy_weights(network: nn.Module) -> Tensors:
    """Return a copy on the CPU, in the standard memory layout."""
    return {
        name: tensor.clone(memory_format=torch.contiguous_format)
        for name, tensor in moved(network.state_dict(), CPU).items()
    }
