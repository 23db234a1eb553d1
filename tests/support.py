"""Small data sets, and ways to run the product as its users do."""

import csv
import json
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import fedlnl
from client.data.site_data import SiteData
from client.site import Site
from client.trainers import TRAINERS
from client.visit import Visit
from common.data.encoding import Encoding
from common.data.rows import Rows
from common.models.classifier import Classifier
from common.protocol.messages import Envelope, Job, pack
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_words
from fedlnl.onboarding.init import write_config
from server.strategies import STRATEGIES
from server.strategies.fedavg import Briefing, MethodState

FEDLNL = str(Path(sysconfig.get_path("scripts")) / "fedlnl")
PROJECT = Path(__file__).resolve().parent.parent
QUICK = (
    "federation.train_alone=false",
    "runtime.workers=0",
    "threads=1",
    "device=cpu",
    "precision=fp32",
    "federation.rounds=2",
    "partition.sites=3",
)


def model_for(method, usual):
    return f"model={'linear' if method == 'fedlnl_linear' else usual}"


def settings(*words):
    return resolve_settings(from_words(words))


def train(out, *words, **keywords):
    """Train in this process, briefly unless the words say otherwise."""
    return fedlnl.train(*QUICK, *words, out=out, progress=False, **keywords)


def trainer(*words, device="cpu", **arrays):
    """A method's trainer for five 8×8 pictures of two classes, in the last round, which has 20 rows."""
    chosen, device, classes = settings(*words), torch.device(device), ["x", "y"]
    data = SiteData(Rows.of(pictures(5)["x_train"], pictures(5)["y_train"]), list("abcde"))
    site = Site("a", classes, Encoding(input_shape=(8, 8, 3)), data, chosen.data, None, None, device, 1)
    strategy = STRATEGIES[chosen.method.name](Briefing(chosen, classes, data.raw, np.eye(2)))
    model = chosen.model.model_copy(update={"networks": strategy.networks})
    weights = Classifier(model, site.encoding, 2, torch.device("cpu"), "fp32").weights()
    learned = {"adapting": True, "noise": {"a": 0.5}}
    strategy.attach(MethodState(10, weights, strategy.initial_arrays(), values=learned), {})
    values = {"lr": 0.1, "total_rows": 20, "planned_rounds": 10, "screening": True} | strategy.site_values("a")
    request, classifier = (
        pack(arrays=strategy.state.arrays | arrays),
        Classifier(model, site.encoding, 2, device, "fp32"),
    )
    visit = Visit(site, Job.of(chosen), Envelope(job="j", round=10), request, values, classifier, {})
    return TRAINERS[chosen.method.name](visit)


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


def people(rows, seed=0, wrong=0.0, prefix=""):
    """Return a table, header first, and its true labels. Weight or colour tells the class."""
    rng = np.random.default_rng(seed)
    table, truth = [["record", "weight", "colour", "visits", "status"]], {}
    for number in range(rows):
        ill = number % 2
        weight = "" if number % 17 == 5 else f"{1000.5 + 300 * ill + 40 * rng.normal():.2f}"
        colour = ["pale green", "Red"][ill] if number % 7 else ""
        truth[f"{prefix}{number:06}"] = ["well", "ill"][ill]
        given = ["well", "ill"][ill ^ (rng.random() < wrong)]
        table.append([f"{prefix}{number:06}", weight, colour, str(rng.integers(9)), given])
    return table, truth


def write_table(path, table, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(table)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}


def write_photos(folder, count, wrong_every=0, classes=tuple(COLOURS), seed=0):
    """Fill class folders with noisy patches of colour, and return the true labels by id."""
    rng, truth = np.random.default_rng(seed), {}
    for number in range(count):
        true = classes[number % len(classes)]
        given = classes[(number + 1) % len(classes)] if wrong_every and number % wrong_every == 0 else true
        (folder / given).mkdir(parents=True, exist_ok=True)
        pixels = np.clip(COLOURS[true] + 30 * rng.normal(size=(12, 16, 3)), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / given / f"secret-{number:03}.png")
        truth[f"{given}/secret-{number:03}.png"] = true
    return truth


def draft(folder, *paths, **options):
    """Run `init`, and return the config's path."""
    write_config(paths, options.get("test"), options.get("label"), options.get("id"), folder / "shared.yaml")
    return folder / "shared.yaml"


def train_sites(config, out, *words):
    return fedlnl.train(*QUICK[:-1], *words, config=config, out=out, progress=False)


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
