"""What users stored with the first release opens, whole, in this one. `make_version_1.py` wrote v1/: never edit it."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.torch
import yaml
from deployment import EXACT, Process
from PIL import Image
from support import draft, metrics, model_bytes, read_rows
from typer.testing import CliRunner

import fedlnl
from fedlnl.cli.commands import app
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_words
from fedlnl.deploy.bundle import Bundle
from fedlnl.deploy.provision import add_site, provision, renew_certificate
from fedlnl.deploy.server import run_server
from fedlnl.inference.export import export_onnx
from fedlnl.run_folder import default_folder
from fedlnl.supervision.children import free_port
from fedlnl.transport.address import Address

STORED = Path(__file__).parent / "v1"
RECORD = yaml.safe_load((STORED / "record.yaml").read_text())
RUNS, SITES = RECORD["runs"], ("north", "south")
FINISHED = "table", "pictures"
INTERRUPTED = [name for name in RUNS if name not in FINISHED]
# A published method's maths is fixed. The default's may improve, so its resumed runs need only be as good.
SAME_MATHS = "fedlnl", "fedcorr", "pictures-fedavg", "pictures-tuned"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "v1"))


def train_again(name, *words, out=None):
    stored = RUNS[name]
    return fedlnl.train(*stored["words"], *words, config=stored["config"], out=out or f"runs/{name}", progress=False)


def assert_predicts_as_released(run, name, tolerance=1e-4):
    predicted = fedlnl.load(run).predict(RUNS[name]["inputs"], probabilities=True)
    np.testing.assert_allclose(predicted.iloc[:, 3:], RUNS[name]["probabilities"], atol=tolerance)
    assert predicted["predicted_label"].tolist() == RUNS[name]["labels"]


def assert_history_goes_on(folder):
    before, after = metrics(STORED / folder), metrics(Path(folder))
    rounds = yaml.safe_load((STORED / folder / "config.yaml").read_text())["federation"]["rounds"]
    assert 0 < len(before) < rounds
    assert after[: len(before)] == before
    assert [line["round"] for line in after] == list(range(1, rounds + 1))


@pytest.mark.parametrize("name", FINISHED)
def test_a_model_predicts_what_it_did(name):
    assert_predicts_as_released(f"runs/{name}", name)


@pytest.mark.parametrize("name", FINISHED)
def test_a_model_exports(name):
    export_onnx(Path("runs", name), Path("model.onnx"))
    if name == "table":
        frame = pd.read_csv("tables/new.csv", index_col="record").fillna({"colour": ""})
        feed = {key: cells.to_numpy(object if key == "colour" else np.float32) for key, cells in frame.items()}
    else:
        feed = {"images": np.stack([Image.open(path) for path in sorted(Path("pictures/test").rglob("*.png"))])}
    (probs,) = onnxruntime.InferenceSession("model.onnx").run(["probabilities"], feed)
    np.testing.assert_allclose(probs, RUNS[name]["probabilities"], atol=1e-3)


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_gets_its_report(name):
    done = CliRunner().invoke(app, ["report", f"runs/{name}"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    page = Path("runs", name, "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in (*SITES, f"{RUNS[name]['accuracy']:.1%}"))


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_keeps_its_model_when_it_is_run_again(name):
    run = train_again(name)
    assert model_bytes(run.folder) == model_bytes(STORED / "runs" / name)
    assert metrics(run.folder) == metrics(STORED / "runs" / name)
    assert_predicts_as_released(run, name)


@pytest.mark.parametrize("name", FINISHED)
def test_training_starts_from_a_model(name):
    standing_still = "method=fedavg", "train.lr=1e-12", "federation.rounds=1"
    assert_predicts_as_released(train_again(name, f"train.init_from=runs/{name}", *standing_still, out="next"), name)


@pytest.mark.parametrize("by", ["the same command", "its config.yaml"])
@pytest.mark.parametrize("name", INTERRUPTED)
def test_a_checkpoint_resumes(name, by):
    out = f"runs/{name}"
    if by == "the same command":
        run = train_again(name)
    else:
        run = fedlnl.train(config=f"{out}/config.yaml", out=out, progress=False)
    assert_history_goes_on(out)
    assert run.accuracy >= RUNS[name]["accuracy"] - 0.05
    assert all(read_rows(run.folder / "sites" / site / "label_issues.csv") for site in SITES)
    if name in SAME_MATHS:
        assert_predicts_as_released(run, name, 1e-3)


@pytest.mark.parametrize("name", ["frozen", "pictures-fedavg"])
def test_a_resumed_run_resumes_again(name):
    train_again(name, "federation.rounds=9")
    run = train_again(name)
    assert_history_goes_on(f"runs/{name}")
    if name in SAME_MATHS:
        assert_predicts_as_released(run, name, 1e-3)


def test_a_checkpoint_still_refuses_other_data():
    table = Path("tables/north.csv")
    table.write_text(table.read_text().replace(",low\n", ",mid\n", 1))
    with pytest.raises(fedlnl.InputError, match="Changed since: the data of north"):
        train_again("frozen")


def test_a_checkpoint_still_refuses_another_backbone():
    weights = safetensors.torch.load(Path(path := "backbone/model.safetensors").read_bytes())
    safetensors.torch.save_file({name: 2 * tensor for name, tensor in weights.items()}, path)
    with pytest.raises(fedlnl.InputError, match="Changed since: the backbone's weights"):
        train_again("pictures-fedavg")


@pytest.mark.parametrize(("folder", "words"), RECORD["default_folders"].items())
def test_a_command_without_out_finds_its_run(folder, words):
    assert default_folder(resolve_settings(from_words(words))).name == folder


def test_profiles_draft_a_config():
    drafted = draft(Path(), *(Path("profiles", f"{site}.yaml") for site in SITES))
    now, then = (resolve_settings({}, path).data for path in (drafted, STORED / "shared.yaml"))
    assert (now.sites, now.classes, now.label, now.id) == (then.sites, then.classes, then.label, then.id)
    assert now.columns == then.columns


@pytest.mark.parametrize("name", FINISHED)
def test_a_drafted_config_trains_a_new_run(name):
    assert train_again(name, out="new").accuracy >= RUNS[name]["accuracy"] - 0.05


@pytest.mark.parametrize("name", FINISHED)
def test_bundles_take_a_new_site_and_a_new_certificate(name):
    bundles = Path("bundles", name)
    add_site(bundles, "west", None)
    assert Bundle.open(bundles / "west", "site").encoding == Bundle.open(bundles / "north", "site").encoding
    renew_certificate(bundles, None)
    assert (bundles / "server/server.crt").read_bytes() != (STORED / bundles / "server/server.crt").read_bytes()


def deploy(name, data, out, *words):
    """Run the server and both sites to their end, on a port that is free today."""
    bundles, address = Path("bundles", name), f"127.0.0.1:{free_port()}"
    for path in bundles.glob("*/bundle.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"address": address}))
    commands = {site: ("site", bundles / site, *EXACT, "--data", data.format(site)) for site in SITES}
    commands["server"] = "server", bundles / "server", *words, "--listen", address
    with ExitStack() as stack:
        processes = []
        for party, command in commands.items():
            processes.append(Process([*command, "--out", f"{out}/{party}"], Path(f"{party}.log").absolute()))
            stack.callback(processes[-1].kill)
        for process in reversed(processes):
            process.exits()
    for site in SITES:
        assert model_bytes(Path(out, site)) == model_bytes(Path(out, "server"))
        assert read_rows(Path(out, site, "label_issues.csv"))
    return json.loads(Path(out, "server", "summary.json").read_text())


def test_a_deployment_resumes_with_its_bundles_and_its_sites_state():
    summary = deploy("table", "tables/{}.csv", "deployed", *RECORD["deployed"])
    assert_history_goes_on("deployed/server")
    assert summary["accuracy"] > 0.65  # against labels of which 15% are wrong


@pytest.mark.slow
def test_table_bundles_train_a_new_job():
    assert deploy("table", "tables/{}.csv", "new", *RECORD["deployed"])["accuracy"] > 0.65


@pytest.mark.slow
def test_picture_bundles_train_a_new_job_with_their_own_preprocessing():
    words = [word for word in RUNS["pictures-fedavg"]["words"] if not word.startswith("runtime.")]
    deploy("pictures", "pictures/{}", "new", *words)
    assert_predicts_as_released("new/north", "pictures-fedavg", 1e-3)


def test_a_server_refuses_to_start_from_a_model_that_its_sites_cannot_feed():
    """The released model reads the class token at 112 pixels, and new bundles would give it other features."""
    provision(Path("pictures.yaml"), address := Address("127.0.0.1", free_port()), SITES, Path("new"), None)
    with pytest.raises(fedlnl.InputError, match="provision again from a config that sets it"):
        run_server(Path("new/server"), from_words(["train.init_from=runs/pictures"]), Path("run"), address)
    config = Path("pictures.yaml")
    config.write_text(config.read_text().replace("train:\n", "train:\n  init_from: runs/pictures\n"))
    provision(config, address, SITES, Path("again"), None)
    now, then = (Bundle.open(Path(folder, "north"), "site").encoding for folder in ("again", "bundles/pictures"))
    assert now == then


def test_a_run_without_a_config_keeps_the_guesses_that_it_began_with():
    """Today the new column would be guessed to be a date, and the run refused as another."""
    for path in Path("tables").glob("*.csv"):
        frame = pd.read_csv(path, dtype=str)
        frame.assign(seen=pd.date_range("2024-01-01", periods=len(frame))).to_csv(path, index=False)
    stored = yaml.safe_load(Path("runs/fedlnl/config.yaml").read_text())
    for key in ("classes", "label", "id", "columns"):
        del stored["data"][key]
    Path("runs/fedlnl/bare.yaml").write_text(yaml.safe_dump(stored))
    assert_predicts_as_released(
        fedlnl.train(config="runs/fedlnl/bare.yaml", out="runs/fedlnl", progress=False), "fedlnl", 1e-3
    )
