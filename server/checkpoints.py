"""All that a resume needs, under checkpoint/ in the run folder."""

import gzip
import json
import logging
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from common.errors import FedLNLError
from common.files import FORMAT_VERSION, check_format, replacing, write_bytes
from common.protocol.messages import Tensors
from server.strategies.fedavg import MethodState

logger = logging.getLogger("fedlnl.server")

_GROUPS = ("weights", "arrays", "private")
_SINCE_VERSION_2 = ("closing", "lost_state", "date")
_ROUNDS_PACKED_AT_ONCE = 50
_DAMAGE = safetensors.SafetensorError, ValueError, KeyError, TypeError, EOFError, gzip.BadGzipFile, zlib.error


@dataclass
class Checkpoint:
    state: MethodState
    history: list[dict[str, Any]] = field(default_factory=list)
    """The metrics of each finished round."""
    accepted: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The round and step of the last accepted reply, for each site that keeps state."""
    confusion: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    """The last round's scores, which sites that have gone could not give again."""
    verdict: Tensors = field(default_factory=dict)
    """On the labels, if this round was the last. It is kept for the same reason."""
    refit: Tensors = field(default_factory=dict)
    """What reviewed rows taught the last round's model, likewise."""
    closing: dict[str, Any] = field(default_factory=dict)
    """Under secure sums, the totals of the sites' last scores and counts, likewise."""
    lost_state: dict[str, int] = field(default_factory=dict)
    """For each site that had lost its saved state, the round in which it said so."""
    date: str = ""
    """Of the last round."""
    packed: tuple[int, bytes] = (0, b"")
    """How many of the first rounds' metrics are compressed already, and those, so that saving does not slow down."""

    @property
    def rounds(self) -> int:
        return len(self.history)

    def pack_history(self) -> None:
        """Never the last round, whose scores may still change."""
        rounds, content = self.packed
        if len(fresh := self.history[rounds:-1]) >= _ROUNDS_PACKED_AT_ONCE:
            lines = "".join(json.dumps(each) + "\n" for each in fresh)
            self.packed = rounds + len(fresh), content + gzip.compress(lines.encode(), mtime=0)


class CheckpointFolder:
    """Keeps the last two checkpoints, each as one file, so that a damaged one costs a round and not the run."""

    def __init__(self, folder: Path) -> None:
        self.identity_path = folder / "origin.json"
        self.served_path = folder / "served.json"
        self._early = folder / "early.safetensors"
        self._latest = folder / "latest.safetensors"
        self._previous = folder / "previous.safetensors"

    def exists(self) -> bool:
        return self._latest.exists() or self._previous.exists()

    def save(self, checkpoint: Checkpoint) -> None:
        self.write(self.serialise(checkpoint))

    @staticmethod
    def serialise(checkpoint: Checkpoint) -> bytes:
        state = checkpoint.state
        tensors = {f"{group}/{name}": tensor for group in _GROUPS for name, tensor in getattr(state, group).items()}
        tensors |= {f"verdict/{name}": tensor for name, tensor in checkpoint.verdict.items()}
        tensors |= {f"refit/{name}": tensor for name, tensor in checkpoint.refit.items()}
        cells = np.nonzero(checkpoint.confusion)  # few of a large matrix's cells are filled
        tensors["scores/confusion"] = torch.from_numpy(np.stack([*cells, checkpoint.confusion[cells]]))
        checkpoint.pack_history()
        if checkpoint.packed[0]:
            tensors["history/packed"] = torch.frombuffer(bytearray(checkpoint.packed[1]), dtype=torch.uint8)
        progress = {
            "classes": len(checkpoint.confusion),
            "planned_rounds": state.planned_rounds,
            "extension": state.extension,
            "values": state.values,
            "history": checkpoint.history[checkpoint.packed[0] :],
            "accepted": checkpoint.accepted,
            **{name: getattr(checkpoint, name) for name in _SINCE_VERSION_2},
        }
        metadata = {"format_version": str(FORMAT_VERSION), "progress": json.dumps(progress)}
        return safetensors.torch.save(tensors, metadata)

    def write(self, content: bytes) -> None:
        with replacing(self._latest) as scratch:
            scratch.write_bytes(content)
            if self._latest.exists():
                self._latest.replace(self._previous)

    def save_early(self, weights: Tensors) -> None:
        """Keep the model from before it could memorise rows. It never changes, so it has a file of its own."""
        write_bytes(self._early, safetensors.torch.save(weights))

    def load_early(self) -> Tensors:
        """Return nothing if there is none, or if it is damaged: the final model can judge alone."""
        try:
            return safetensors.torch.load(self._early.read_bytes())
        except (FileNotFoundError, safetensors.SafetensorError):
            return {}

    def load(self) -> Checkpoint | None:
        damaged = []
        for path in (self._latest, self._previous):
            if not path.exists():
                continue
            try:
                checkpoint = _read(path)
            except _DAMAGE as error:
                if isinstance(error, FedLNLError):
                    raise
                damaged.append(path)
                continue
            for each in damaged:
                logger.warning("%s is damaged, so the run goes on from round %d", each, checkpoint.rounds)
                each.unlink()  # or the next save would keep it in place of the good one
            return checkpoint
        if damaged:
            raise FedLNLError(f"{damaged[0]} is damaged. Restore it from a copy, or choose another --out.")
        return None


def _read(path: Path) -> Checkpoint:
    groups: dict[str, Tensors] = {group: {} for group in (*_GROUPS, "scores", "verdict", "refit", "history")}
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
        check_format(path, metadata["format_version"])
        for key in file.keys():  # noqa: SIM118
            group, name = key.split("/", 1)
            groups[group][name] = file.get_tensor(key).clone()
    progress = json.loads(metadata["progress"])
    confusion = np.zeros((progress["classes"],) * 2, np.int64)
    rows, columns, counts = groups.pop("scores")["confusion"].numpy()
    confusion[rows, columns] = counts
    verdict, refit = groups.pop("verdict"), groups.pop("refit")
    weights, arrays, private = (groups[group] for group in _GROUPS)
    extension = progress.get("extension", ())
    state = MethodState(progress["planned_rounds"], weights, arrays, private, progress["values"], extension)
    accepted = {site: (server_round, step) for site, (server_round, step) in progress["accepted"].items()}
    later = {name: progress[name] for name in _SINCE_VERSION_2 if name in progress}
    packed = groups["history"]["packed"].numpy().tobytes() if groups["history"] else b""
    earlier = [json.loads(line) for line in gzip.decompress(packed).splitlines()]
    history, later["packed"] = earlier + progress["history"], (len(earlier), packed)
    return Checkpoint(state, history, accepted, confusion, verdict, refit, **later)
