"""All that a resume needs, under checkpoint/ in the run folder."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch

from common.classifier import Tensors
from common.errors import FedLNLError
from common.files import FORMAT_VERSION, check_format, read_json, replacing, write_json
from server.strategies.fedavg import MethodState

logger = logging.getLogger("fedlnl.server")

_GROUPS = ("weights", "arrays", "private")


@dataclass(frozen=True)
class Origin:
    """What is fixed before round 1."""

    job_id: str
    fingerprints: dict[str, str]
    """Of each part of the data, by a name that a message can use."""
    scaling: Tensors

    def save(self, path: Path) -> None:
        scaling = {name: values.tolist() for name, values in self.scaling.items()}
        write_json(path, {"job_id": self.job_id, "fingerprints": self.fingerprints, "scaling": scaling})

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        scaling = {name: torch.tensor(values) for name, values in stored["scaling"].items()}
        return cls(stored["job_id"], stored["fingerprints"], scaling)


@dataclass
class Checkpoint:
    state: MethodState
    history: list[dict[str, Any]] = field(default_factory=list)
    """The metrics of each finished round."""
    accepted: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The round and step of each site's last accepted reply."""

    @property
    def rounds(self) -> int:
        return len(self.history)


class CheckpointFolder:
    """Keeps the last two checkpoints, each as one file, so that a damaged one costs a round and not the run."""

    def __init__(self, folder: Path) -> None:
        self.origin_path = folder / "origin.json"
        self._latest = folder / "latest.safetensors"
        self._previous = folder / "previous.safetensors"

    def exists(self) -> bool:
        return self._latest.exists() or self._previous.exists()

    def save(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        tensors = {f"{group}/{name}": tensor for group in _GROUPS for name, tensor in getattr(state, group).items()}
        progress = {
            "planned_rounds": state.planned_rounds,
            "values": state.values,
            "history": checkpoint.history,
            "accepted": checkpoint.accepted,
        }
        metadata = {"format_version": str(FORMAT_VERSION), "progress": json.dumps(progress)}
        with replacing(self._latest) as scratch:
            scratch.write_bytes(safetensors.torch.save(tensors, metadata))
            if self._latest.exists():
                self._latest.replace(self._previous)

    def load(self) -> Checkpoint | None:
        damaged = []
        for path in (self._latest, self._previous):
            if not path.exists():
                continue
            try:
                checkpoint = _read(path)
            except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
                if isinstance(error, FedLNLError):
                    raise
                damaged.append(path)
                continue
            for spoilt in damaged:
                logger.warning("%s is damaged, so the run goes on from round %d", spoilt, checkpoint.rounds)
                spoilt.unlink()  # or the next save would keep it in place of the good one
            return checkpoint
        if damaged:
            raise FedLNLError(f"{damaged[0]} is damaged. Restore it from a copy, or choose another --out.")
        return None


def _read(path: Path) -> Checkpoint:
    groups: dict[str, Tensors] = {group: {} for group in _GROUPS}
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
        check_format(path, metadata["format_version"])
        for key in file.keys():  # noqa: SIM118
            group, name = key.split("/", 1)
            groups[group][name] = file.get_tensor(key).clone()
    progress = json.loads(metadata["progress"])
    state = MethodState(planned_rounds=progress["planned_rounds"], values=progress["values"], **groups)
    accepted = {site: (server_round, step) for site, (server_round, step) in progress["accepted"].items()}
    return Checkpoint(state, progress["history"], accepted)
