"""The examples: a plug-in package, and a Flower app that gains FedLNL."""

import csv
import difflib
import io
import os
import runpy
import tomllib

import pytest
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from support import PROJECT, command, metrics, python, settings, train

import fedlnl
from common import plugins
from common.models.saved_model import SavedModel
from fedlnl.flower import FedLNL, FedLNLLoss, rank_labels
from fedlnl.runtimes.local import FIRST_NODE_ID, InProcessGrid
from fedlnl.transport.grid import new_context

EXAMPLES = PROJECT / "examples"
JOB = "method=gce", "model=deep_mlp", "partition.sites=3", "federation.rounds=2", "threads=1", "precision=fp32"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Declare the example's entry points as pip would, beside two that are broken."""
    groups = tomllib.loads((EXAMPLES / "plugin" / "pyproject.toml").read_text())["project"]["entry-points"]
    groups["fedlnl.methods"] |= {"lost": "no_such_module:x", "odd": "math:pi", "fedavg": "math:pi"}
    info = tmp_path / "site" / "fedlnl_example-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: fedlnl-example\nVersion: 1.0\n")
    sections = (f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in each.items()) for group, each in groups.items())
    (info / "entry_points.txt").write_text("\n".join(sections))
    for folder in (info.parent, EXAMPLES / "plugin"):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    plugins._entries.cache_clear()
    yield
    plugins._entries.cache_clear()


@pytest.mark.usefixtures("installed")
def test_a_plug_in_has_checked_settings_and_a_model_that_predicts(tmp_path):
    assert settings("method=gce", "method.q=0.5").method.options == {"q": 0.5, "server_lr": 1.5}
    with pytest.raises(fedlnl.InputError, match=r"method\.q=-1 is not valid"):
        settings("method=gce", "method.q=-1")
    run = train(tmp_path / "a", *JOB)
    # Among ten classes, the first loss is nearly that of p = 0.1: (1 - p^q) / q.
    slow = train(tmp_path / "q", *JOB, "method.q=0.5", "train.lr=1e-9")
    assert metrics(slow.folder)[0]["train_loss"] == pytest.approx((1 - 0.1**0.5) / 0.5, abs=0.02)
    runs = (train(tmp_path / step, *JOB, "federation.rounds=1", f"method.server_lr={step}") for step in "123")
    one, two, three = (SavedModel.load(each.folder).weights["1.weight"] for each in runs)
    torch.testing.assert_close(three - one, 2 * (two - one))
    assert (two - one).abs().max() > 1e-4
    assert len(fedlnl.load(run).predict(torch.zeros(2, 8, 8, dtype=torch.uint8).numpy())) == 2


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(("name", "message"), [("lost", "cannot be loaded"), ("odd", r"must be a fedlnl\.Method")])
def test_a_broken_plug_in_is_named(name, message):
    with pytest.raises(fedlnl.InputError, match=f'"{name}".*{message}'):
        settings(f"method={name}")


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    "runtime", ["local", *(pytest.param(name, marks=pytest.mark.slow) for name in ("processes", "simulation"))]
)
def test_a_plug_in_runs_in_a_sweep_on_real_processes(tmp_path, runtime):
    done = command("sweep", *JOB, f"runtime={runtime}", "--out", tmp_path / "sweep")
    assert done.returncode == 0, done.stderr
    assert "gce" in (tmp_path / "sweep" / "report.html").read_text()
    (line,) = csv.DictReader(io.StringIO(command("table", tmp_path / "sweep", "--format", "csv").stdout))
    assert (line["method"], float(line["accuracy_mean"])) == ("gce", train(tmp_path / "alone", *JOB).accuracy)


def test_a_flower_app_gains_fedlnl_in_a_few_lines(capsys):
    paths = [EXAMPLES / "flower_app" / f"with_{name}.py" for name in ("fedavg", "fedlnl")]
    changes = difflib.ndiff(*(path.read_text().splitlines() for path in paths))
    assert sum(line[0] in "+-" for line in changes) <= 15
    plain, corrected = (accuracy_of(runpy.run_path(path), capsys) for path in paths)
    assert corrected > plain + 0.05


def accuracy_of(app, capsys):
    def answer(message):
        context = new_context(message.metadata.dst_node_id)
        context.node_config["partition-id"] = context.node_id - FIRST_NODE_ID
        return app["client_app"](message, context)

    torch.manual_seed(0)
    app["server_app"](InProcessGrid(app["NODES"], answer), new_context())
    return float(capsys.readouterr().out.rpartition("Accuracy: ")[2])


def test_the_flower_strategy_averages_beliefs_by_rows_and_leaves_out_a_spoilt_one():
    strategy, replies = FedLNL(2), []
    requests = strategy.configure_train(1, ArrayRecord([torch.ones(1).numpy()]), ConfigRecord(), InProcessGrid(3, None))
    for request, rows, value in zip(requests, (1, 3, 50), (4.0, 8.0, torch.nan), strict=True):
        loss = FedLNLLoss(request)
        loss.concentration = torch.tensor([[value, 1], [0, 2]])
        content = {"arrays": ArrayRecord([torch.tensor([value]).numpy()]), "m": MetricRecord({"num-examples": rows})}
        replies.append(Message(loss.attach(RecordDict(content)), reply_to=request))
    arrays, _ = strategy.aggregate_train(1, replies)
    assert arrays.to_numpy_ndarrays()[0].tolist() == [7]
    assert strategy.transition.tolist() == [[7 / 8, 1 / 8], [0, 1]]


def test_the_flower_ranking_by_hand():
    ranked = rank_labels(torch.tensor([[0.5, 0.5], [0.9, 0.1]]).log(), torch.tensor([0, 1]), torch.eye(2))
    # The softened identity is 0.75 on the diagonal.
    assert ranked["label_score"].tolist() == pytest.approx([0.075 / (0.075 + 0.225), 0.75])
    assert ranked[["id", "is_label_issue", "predicted_label"]].to_numpy().tolist() == [[1, True, 0], [0, False, 0]]


def test_the_flower_module_needs_no_hydra_and_lives_beside_a_client_py(tmp_path):
    for name in ("client", "server"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    done = python("import sys, fedlnl.flower; print('hydra' in sys.modules)", tmp_path)
    assert done.stdout == "False\n", done.stderr


def test_every_public_name_is_the_thing_of_that_name():
    assert [getattr(fedlnl, name).__name__ for name in fedlnl.__all__] == fedlnl.__all__
    assert (fedlnl.Batch._fields, hasattr(fedlnl.Model, "predict")) == (("inputs", "labels", "rows"), True)
