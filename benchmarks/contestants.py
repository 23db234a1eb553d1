"""One timed run of a job, by fedlnl or by a peer."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import mean

import safetensors.torch
import torch
from measuring import FEDLNL, finished_rounds, stock_superlink
from workloads import Job

from fedlnl.runtimes.simulation import ray_environment
from fedlnl.supervision.children import child_environment, free_port

PEERS = Path(__file__).resolve().parent / "peers"
# What fedlnl sets for itself. The bare loop gets it too, as it stands for the limit.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


@dataclass(frozen=True)
class Timing:
    started: float
    round_ends: list[float]
    ended: float
    accuracy: float | None

    @property
    def first_round(self) -> float:
        return self.round_ends[0] - self.started

    @property
    def round(self) -> float:
        """Return the mean seconds of a round, the first apart."""
        return mean(end - start for start, end in pairwise(self.round_ends))

    @property
    def whole(self) -> float:
        return self.ended - self.started


@dataclass(frozen=True)
class Setting:
    processes: int
    threads: int
    bf16: bool
    device: str
    compile: bool = False

    def __str__(self) -> str:
        return f"{self.processes}×{self.threads}, {'bf16' if self.bf16 else 'fp32'}" + ", compiled" * self.compile


def round_ends(run: Path) -> list[float]:
    """fedlnl logs a round once it is checked, averaged and on disk."""
    stamps = re.findall(r"^(.*) INFO Round \d+: accuracy", (run / "train.log").read_text(), re.MULTILINE)
    return [datetime.fromisoformat(stamp).timestamp() for stamp in stamps]


def run_fedlnl(job: Job | None, words: Sequence[str], rounds: int | None = None) -> Timing:
    """With `rounds`, stop there. More are planned, as the last one ends with a test of the labels that no peer runs."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        run, started = Path(scratch), time.time()
        command = [FEDLNL, "train", *(job.words() if job else ()), *words, "--out", scratch]
        command += (
            [f"federation.rounds={2 * rounds}", f"federation.evaluate_every={2 * rounds}"] if job and rounds else []
        )
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            while rounds and process.poll() is None and finished_rounds(run) < rounds:
                time.sleep(0.05)
            if rounds:
                time.sleep(0.05)
                process.terminate()
        ended = time.time()
        if process.returncode not in (0, 130):
            log.seek(0)
            raise SystemExit(log.read())
        state = safetensors.torch.load_file(run / "checkpoint/latest.safetensors")
        weights = {name.removeprefix("weights/"): each for name, each in state.items() if name.startswith("weights/")}
        return Timing(started, round_ends(run)[:rounds], ended, job and job.accuracy(weights))


def run_peer(name: str, job: Job, setting: Setting, seed: int, pfl_python: str | None = None) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        options = {"job": str(job.folder), "out": scratch, "seed": seed, **asdict(setting)}
        environment = child_environment(out) | {"PEER_OPTIONS": json.dumps(options), "PYTHONPATH": str(PEERS)}
        environment["OMP_NUM_THREADS"] = str(setting.threads)
        started = time.time()
        if name == "Flower":
            ended = _flower(job, setting, environment, out)
        elif name == "pfl":
            ended = _ranks([str(pfl_python), str(PEERS / "with_pfl.py")], setting, environment, out)
        else:
            ended = _ranks([sys.executable, str(PEERS / "bare.py")], setting, environment | _KEEP_FREED_MEMORY, out)
        ranks = [[float(end) for end in path.read_text().split()] for path in out.glob("ends-*")]
        if not ranks or min(map(len, ranks)) < job.workload.rounds:
            raise SystemExit(f"{name} failed:\n{(out / 'log').read_text()[-3000:]}")
        accuracy = job.accuracy(torch.load(out / "weights.pt")) if name in ("Flower", "pfl") else None
        return Timing(started, [mean(ends) for ends in zip(*ranks, strict=True)], ended, accuracy)


def _ranks(command: list[str], setting: Setting, environment: dict[str, str], out: Path) -> float:
    environment = environment | {"GLOO_SOCKET_IFNAME": "lo", "PFL_PYTORCH_DEVICE": setting.device}
    if setting.processes > 1:
        environment["PFL_WORKER_ADDRESSES"] = ",".join(f"127.0.0.1:{free_port()}" for _ in range(setting.processes))
    with (out / "log").open("ab") as log, ExitStack() as stack:
        for rank in map(str, range(setting.processes)):
            own = environment | {"RANK": rank} | ({"PFL_WORKER_RANK": rank} if setting.processes > 1 else {})
            stack.enter_context(subprocess.Popen(command, env=own, cwd=out, stdout=log, stderr=log))
    return time.time()


def _flower(job: Job, setting: Setting, environment: dict[str, str], out: Path) -> float:
    environment = ray_environment(environment, out / "home") | {"RAY_TMPDIR": os.fspath(out)}
    share = 1 / setting.processes if setting.device == "cuda" else 0.0
    config = (
        f"num-supernodes={job.workload.sites} client-resources-num-cpus=1 client-resources-num-gpus={share} "
        f"init-args-num-cpus={setting.processes}"
    )
    with stock_superlink(environment, out, out / "log", "--simulation"), (out / "log").open("ab") as log:
        submit = ["flwr", "run", str(PEERS / "flower_fedavg"), "--stream", "--federation-config", config]
        subprocess.run(submit, env=environment, stdout=log, stderr=log)
        return time.time()
