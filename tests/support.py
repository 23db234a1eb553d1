"""Small data sets, and ways to run the product as its users do."""

import json
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np

import fedlnl
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_words

FEDLNL = str(Path(sysconfig.get_path("scripts")) / "fedlnl")
PROJECT = Path(__file__).resolve().parent.parent
QUICK = ("runtime.workers=0", "threads=1", "device=cpu", "federation.rounds=2", "partition.sites=3")


def settings(*words):
    return resolve_settings(from_words(words))


def train(out, *words, **keywords):
    """Train in this process, briefly unless the words say otherwise."""
    return fedlnl.train(*QUICK, *words, out=out, progress=False, **keywords)


def command(*words, cwd=None, env=None):
    return subprocess.run([FEDLNL, *map(str, words)], cwd=cwd, env=env, capture_output=True, text=True, timeout=900)


def python(code, cwd):
    script = cwd / "script.py"
    script.write_text(code)
    return subprocess.run([sys.executable, script], cwd=cwd, capture_output=True, text=True, timeout=300)


def blobs(rows=240, classes=3, seed=0):
    """Return well separated classes, in features of very different scales."""
    rng = np.random.default_rng(seed)
    arrays = {}
    for split, size in (("train", rows), ("test", 90)):
        labels = rng.permutation(np.arange(size) % classes)
        features = 5 * np.eye(classes, classes + 1)[labels] + rng.normal(size=(size, classes + 1))
        arrays |= {f"x_{split}": features * 10.0 ** np.arange(classes + 1), f"y_{split}": labels}
    return arrays


def pictures(rows, side=8, classes=2):
    rng = np.random.default_rng(0)
    arrays = {}
    for split, size in (("train", rows), ("test", 6)):
        arrays[f"x_{split}"] = rng.integers(256, size=(size, side, side, 3), dtype=np.uint8)
        arrays[f"y_{split}"] = np.arange(size) % classes
    return arrays


def as_file(folder, arrays):
    """Save arrays, and return the settings that name them."""
    np.savez(folder / "data.npz", **arrays)
    return "data=arrays", f"data.path={folder / 'data.npz'}"


def model_bytes(run_folder):
    return (run_folder / "model" / "model.safetensors").read_bytes()


def metrics(run_folder):
    path = run_folder / "metrics.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
