"""Write v1/: what users stored with the first release. The data is made up, and the keys guard nothing.

Run it against a checkout of that release (commit d81c067), never against later code:

    PYTHONPATH=CHECKOUT python tests/released/make_version_1.py

Pages and logs are left out, as nothing reads them back. Paths are made relative, so that the folder can be copied.
"""

# ruff: noqa: I001 (it imports the modules of that release, some of which have moved)

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import transformers
import yaml
from PIL import Image

import fedlnl
from common.files import FORMAT_VERSION
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_words
from fedlnl.deploy import credentials
from fedlnl.deploy.address import Address
from fedlnl.deploy.provision import provision
from fedlnl.onboarding.init import write_config, write_profile
from fedlnl.run_folder import default_folder
from fedlnl.runtimes.superlink import free_port
from server.results import MetricsFile

SITES = "north", "south"
EXACT = ["threads=1", "device=cpu", "precision=fp32"]
COMMON = [*EXACT, "runtime.workers=0", "train.batch_size=16", "federation.rounds=12"]
OWN_KEYS = [
    f"method.{word}"
    for word in (
        *("warm_up_steps=20", "freeze_after=2.0", "extrapolation=1.0", "stride=2.0", "revival=false"),
        *("averaging=0.2", "diversity_weight=0.01", "smoothing=1.0", "mixup=0.3", "site_matrices=false"),
    )
]
# The config, the further words, and the round after which the run is interrupted.
RUNS = {
    "table": ("table.yaml", [], None),
    "pictures": ("pictures.yaml", ["train.lr=0.02"], None),
    "warming-up": ("table.yaml", [], 2),
    "frozen": ("table.yaml", ["method.warm_up_steps=10"], 7),
    "own-keys": ("table.yaml", OWN_KEYS, 7),
    "fedlnl": ("table.yaml", ["method=fedlnl"], 5),
    "fedcorr": ("table.yaml", ["method=fedcorr"], 5),
    "pictures-frozen": ("pictures.yaml", ["train.lr=0.02"], 5),
    "pictures-fedavg": ("pictures.yaml", ["method=fedavg", "train.lr=0.02"], 5),
    "pictures-tuned": ("pictures.yaml", ["method=fedavg", "model.frozen=false", "federation.rounds=4"], 2),
}
DEPLOYED = [*EXACT, "train.batch_size=16", "federation.rounds=12", "method.warm_up_steps=10"]
# Without --out, a command must find its run again. These have no paths, which are part of a folder's name.
UNNAMED = [[], ["method=fedavg", "seed=3"], OWN_KEYS, ["model=transformers", "model.frozen=true"]]
CENTURIES = 200 * 365

DYING_SERVER = """
import os
from server.results import MetricsFile
append = MetricsFile.append
MetricsFile.append = lambda self, metrics: (append(self, metrics), metrics["round"] == 7 and os._exit(9))
"""


def write_table(path, rows, wrong, rng):
    lines = [["record", "weight", "age", "colour", "status"]]
    for number in range(rows):
        true = number % 3
        given = (true + (rng.random() < wrong)) % 3
        weight = "" if number % 13 == 5 else f"{60 + 15 * true + 3 * rng.normal():.1f}"
        colour = ["pale", "red", "grey"][true if rng.random() < 0.8 else rng.integers(3)] if number % 7 else ""
        lines.append([f"{path.stem}-{number:03}", weight, rng.integers(20, 90), colour, ["low", "mid", "top"][given]])
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(lines)


def write_pictures(folder, count, rng):
    for number in range(count):
        name, colour = [("blue", (40, 40, 200)), ("red", (200, 40, 40))][number % 2]
        (folder / name).mkdir(parents=True, exist_ok=True)
        pixels = np.clip(colour + 50 * rng.normal(size=(8, 8, 3)), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / name / f"{number:02}.png")


def write_backbone(folder):
    """A DINOv2 in miniature, with the real one's preprocessing."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_ratio": 2, "image_size": 56}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes, initializer_range=0.2)).save_pretrained(folder)
    processor = {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": 256},
        "do_center_crop": True,
        "crop_size": {"height": 224, "width": 224},
        "resample": 3,
        "image_mean": [0.485, 0.456, 0.406],
        "image_std": [0.229, 0.224, 0.225],
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor, indent=2) + "\n")


def write_inputs():
    rng, tables, pictures = np.random.default_rng(0), Path("tables"), Path("pictures")
    tables.mkdir()
    for site in SITES:
        write_table(tables / f"{site}.csv", 150, 0.15, rng)
        write_pictures(pictures / site, 12, rng)
        write_profile(tables / f"{site}.csv", "status", "record", Path("profiles", f"{site}.yaml"))
    write_table(tables / "test.csv", 90, 0, rng)
    write_pictures(pictures / "test", 8, rng)
    (tables / "new.csv").write_text(
        "record,weight,age,colour\na,61,30,pale\nb,,45,red\nc,83,,mauve\nd,68,70,\ne,999,20,grey\n"
    )
    write_backbone(Path("backbone"))
    write_config([tables / f"{site}.csv" for site in SITES], tables / "test.csv", "status", None, Path("table.yaml"))
    write_config([Path("profiles", f"{site}.yaml") for site in SITES], None, None, None, Path("shared.yaml"))
    write_config([pictures / site for site in SITES], pictures / "test", None, None, config := Path("pictures.yaml"))
    config.write_text(config.read_text().replace("  frozen: true\n", "  frozen: true\n  path: backbone\n"))


def train(config, words, out, last_round):
    append = MetricsFile.append

    def interrupting(self, metrics):
        append(self, metrics)
        if metrics["round"] == last_round:
            raise KeyboardInterrupt

    with patch.object(MetricsFile, "append", interrupting), suppress(KeyboardInterrupt):
        fedlnl.train(*words, config=config, out=out, progress=False)


def write_runs(scratch):
    runs = {}
    for name, (config, words, last_round) in RUNS.items():
        out, words = Path("runs", name), [*COMMON, *words]
        train(config, words, out, last_round)
        runs[name] = {"config": config, "words": words}
        if last_round:
            train(config, words, out := scratch / name, None)
        inputs = "tables/new.csv" if config == "table.yaml" else "pictures/test"
        predicted = fedlnl.load(out).predict(inputs, probabilities=True)
        runs[name] |= {
            "inputs": inputs,
            "labels": predicted["predicted_label"].tolist(),
            "probabilities": predicted.iloc[:, 3:].astype(float).round(6).to_numpy().tolist(),
            "accuracy": json.loads((out / "summary.json").read_text())["accuracy"],
        }
    return runs


def write_deployment():
    """Provision, then kill the server in mid-run, at a time when its sites keep state."""
    address = Address("127.0.0.1", free_port())
    with (
        patch.object(credentials, "AUTHORITY_DAYS", CENTURIES),
        patch.object(credentials.server_certificate, "__defaults__", (CENTURIES,)),
    ):
        provision(Path("shared.yaml"), address, SITES, Path("bundles/table"), None)
        provision(Path("pictures.yaml"), address, SITES, Path("bundles/pictures"), None)

    def start(*words, before=""):
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        code = f"{before}\nfrom fedlnl.cli.main import main\nmain()"
        return subprocess.Popen([sys.executable, "-c", code, *words], env=environment)

    places = {site: ("--data", f"tables/{site}.csv", "--out", f"deployed/{site}") for site in SITES}
    sites = [start("site", f"bundles/table/{site}", *EXACT[:2], *places[site]) for site in SITES]
    where = "--listen", str(address), "--out", "deployed/server"
    try:
        assert start("server", "bundles/table/server", *DEPLOYED, *where, before=DYING_SERVER).wait() == 9
    finally:
        for site in sites:
            site.kill()
            site.wait()


def make_portable(root):
    for path in [path for path in root.rglob("*") if path.is_file()]:
        if path.suffix in (".html", ".log") or path.name.startswith("."):
            path.unlink()
        elif str(root).encode() in path.read_bytes():
            path.write_text(path.read_text().replace(str(root), os.path.relpath(root, path.parent)))


def main():
    assert FORMAT_VERSION == 1, "PYTHONPATH must name a checkout of the first release"
    root = Path(__file__).resolve().parent / "v1"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    os.chdir(root)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        write_inputs()
        runs = write_runs(Path(scratch))
        write_deployment()
    folders = {default_folder(resolve_settings(from_words(words))).name: words for words in UNNAMED}
    record = {"runs": runs, "deployed": DEPLOYED, "default_folders": folders}
    Path("record.yaml").write_text(
        "# The commands, and what the release predicted at the end of each run when nothing interrupted it.\n"
        + yaml.safe_dump(record, sort_keys=False, default_flow_style=None, width=120)
    )
    make_portable(root)


if __name__ == "__main__":
    main()
