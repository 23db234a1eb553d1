"""What the benchmarks share: running a command while watching its time, its memory and its rounds. Linux only."""

import json
import os
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from common.files import write_text
from fedlnl.supervision.children import free_port, running, wait_for_port

FEDLNL = str(Path(sysconfig.get_path("scripts")) / "fedlnl")


@dataclass(frozen=True)
class Watched:
    seconds: float
    """Of processor time, in all processes."""
    peaks: dict[int, int]
    """The most bytes in use while so many rounds were finished."""

    @property
    def peak(self) -> int:
        return max(self.peaks.values())


def memory_of_tree(root: psutil.Process) -> int:
    """Add up proportional set sizes, so that a page which processes share counts once. Mapped files count too."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total


def finished_rounds(run: Path) -> int:
    path = run / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def _processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def watch_training(
    words: Sequence[object], run: Path, environment: Mapping[str, str] | None = None, stop_after: int | None = None
) -> Watched:
    arguments, log = [FEDLNL, "train", *map(str, words), "--out", str(run)], run.with_suffix(".log")
    started, peaks = _processor_seconds(), dict[int, int]()
    with log.open("wb") as output, psutil.Popen(arguments, stdout=output, stderr=output, env=environment) as process:
        while process.poll() is None:
            rounds = finished_rounds(run)
            peaks[rounds] = max(peaks.get(rounds, 0), memory_of_tree(process))
            if stop_after and rounds >= stop_after:
                process.terminate()
                process.wait()
            time.sleep(0.2)
    if process.returncode not in (0, 130):
        raise SystemExit(log.read_text())
    return Watched(_processor_seconds() - started, peaks)


def fedlnl(*words: object) -> str:
    done = subprocess.run([FEDLNL, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


@contextmanager
def stock_superlink(environment: dict[str, str], folder: Path, log: Path, *options: str) -> Iterator[int]:
    """Run a SuperLink on loopback as the default connection of `flwr`, and yield its port."""
    port = free_port()
    connection = f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    write_text(Path(environment["FLWR_HOME"]) / "config.toml", connection)
    command = ["flower-superlink", "--insecure", "--port", str(port), *options]
    with running("The SuperLink", command, environment, folder, log) as link:
        wait_for_port(port, link)
        yield port


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"


def spread(values: Iterable[float], digits: int = 2) -> str:
    """Return the median, and the range in brackets."""
    ordered = sorted(values)
    median = statistics.median(ordered)
    if len(ordered) == 1:
        return f"{median:.{digits}f}"
    return f"{median:.{digits}f} ({ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f})"


def default_runs(sweep: Path, case: str) -> list[Path]:
    """Return a sweep's finished runs of fedlnl_plus in one case."""
    cases = json.loads((sweep / "sweep.json").read_bytes())["cases"]
    return [path.parent for path in sweep.glob("fedlnl_plus-*/summary.json") if cases[path.parent.name] == case]
