"""What the peers' scripts share. It needs only NumPy and PyTorch, so it runs in any peer's environment."""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn


class Peer:
    """Reads the job that the benchmark names in the environment, and reports back through files."""

    def __init__(self) -> None:
        self.options = SimpleNamespace(**json.loads(os.environ["PEER_OPTIONS"]))
        folder, self._out, self.device = Path(self.options.job), Path(self.options.out), self.options.device
        self.work = SimpleNamespace(**json.loads((folder / "workload.json").read_text()))
        torch.set_num_threads(self.options.threads)
        torch.manual_seed(self.options.seed)
        torch.backends.cudnn.benchmark = True
        self.network: nn.Module = torch.load(folder / "network.pt", weights_only=False)
        self.network.to(self.device, memory_format=torch.channels_last)
        self.inputs = torch.from_numpy(np.load(folder / "inputs.npy")).to(self.device).movedim(-1, 1)
        self.labels = torch.from_numpy(np.load(folder / "labels.npy")).to(self.device)

    def site(self, number: int) -> tuple[Tensor, Tensor]:
        rows = slice(number * self.work.rows, (number + 1) * self.work.rows)
        return self.inputs[rows], self.labels[rows]

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.network.parameters(), self.work.lr, self.work.momentum, fused=True)

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.options.bf16):
            return nn.functional.cross_entropy(self.network(inputs), labels)

    def step(self, optimizer: torch.optim.Optimizer, inputs: Tensor, labels: Tensor) -> None:
        self.loss(inputs, labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    def end_round(self, rank: int = 0) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()
        with (self._out / f"ends-{rank}").open("a") as file:
            print(time.time(), file=file)

    def save(self, weights: dict[str, Tensor]) -> None:
        torch.save({name: tensor.cpu() for name, tensor in weights.items()}, self._out / "weights.pt")
