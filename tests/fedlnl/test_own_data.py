"""From the sites' files to a model, label lists, predictions and an export."""

import json
import pickle
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
import transformers
from PIL import Image
from support import (
    command,
    draft,
    metrics,
    model_bytes,
    people,
    read_rows,
    train,
    train_sites,
    write_photos,
    write_table,
)

import fedlnl
from client.data.site_data import hold_out
from common.errors import InputError
from common.models.forward import Forward
from common.models.saved_model import SavedModel
from fedlnl.inference.export import export_onnx
from fedlnl.reports.closing import closing_summary
from fedlnl.runtimes import local

LONGER = "federation.rounds=8", "train.batch_size=16"


@pytest.fixture
def clinics(tmp_path):
    truth = {}
    for seed, name in enumerate(["north", "south"]):
        table, truth[name] = people(200, seed, wrong=0.15, prefix="secret-")
        write_table(tmp_path / f"{name}.csv", table)
    return draft(tmp_path, tmp_path / "north.csv", tmp_path / "south.csv"), truth


@pytest.fixture
def studios(tmp_path):
    truth = write_photos(tmp_path / "north", 60, wrong_every=7)
    write_photos(tmp_path / "west", 20, classes=("red", "blue"), seed=1)
    write_photos(tmp_path / "test", 30, seed=2)
    return draft(tmp_path, tmp_path / "north", tmp_path / "west", tmp_path / "test"), truth


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    """Tiny backbones on disk, with random weights in place of pretrained ones."""
    folder = tmp_path_factory.mktemp("backbones")
    torch.manual_seed(0)  # a module's fixture is made before `same_draws`
    resnet = timm.create_model("test_resnet", zero_init_last=False)
    for _ in range(30):  # batch norm learns its statistics, without which the features of all pictures are alike
        resnet(torch.randn(8, 3, 1, 1) + torch.randn(8, 3, 32, 32) / 2)
    safetensors.torch.save_file(resnet.state_dict(), folder / "resnet.safetensors")
    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    transformers.Dinov2Model(config).save_pretrained(folder / "dino")
    (folder / "dino" / "preprocessor_config.json").write_text(
        '{"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}'
    )
    return {
        "timm": (
            "model=timm",
            "model.backbone=test_resnet",
            f"model.path={folder}/resnet.safetensors",
            "model.input_size=32",
        ),
        "transformers": (f"model.path={folder}/dino", "model.input_size=28"),
    }


@pytest.mark.parametrize("method", ["fedlnl_plus", "fedavg"])
def test_every_row_is_listed_with_the_wrong_ones_first(tmp_path, clinics, method):
    config, truth = clinics
    run = train_sites(config, tmp_path / "run", f"method={method}", *LONGER)
    lines = read_rows(run.folder / "sites" / "north" / "label_issues.csv")
    assert list(lines[0]) == ["id", "is_label_issue", "label_score", "given_label", "predicted_label"]
    assert sorted(line["id"] for line in lines) == sorted(truth["north"])
    scores = [float(line["label_score"]) for line in lines]
    assert scores == sorted(scores)
    wrong = [line["given_label"] != truth["north"][line["id"]] for line in lines]
    assert np.mean(wrong[: sum(wrong)]) > 0.9
    assert run.summary["evaluated_on"] == "noisy_holdout"
    assert 0.7 < run.accuracy < 0.97
    assert "understates" in closing_summary(run.summary, run.folder)
    held_out = sum(site["held_out"] for site in run.summary["details"]["sites"].values())
    assert sum(each["rows"] for each in run.summary["details"]["classes"].values()) == held_out > 20


def test_known_transition_asks_for_a_matrix(tmp_path, clinics):
    with pytest.raises(InputError, match=r"method\.path"):
        train_sites(clinics[0], tmp_path / "run", "method=known_transition")


def test_a_file_saved_another_way_gives_the_same_model(tmp_path, clinics):
    clean = train_sites(clinics[0], tmp_path / "clean")
    header, *rows = ([cell.replace(".", ",") for cell in row[::-1]] for row in people(200, 0, 0.15, "secret-")[0])
    write_table(tmp_path / "north.csv", [["\ufeffNorth clinic"], [], header, *rows[::-1], [""] * 5], delimiter=";")
    assert model_bytes(train_sites(clinics[0], tmp_path / "saved").folder) == model_bytes(clean.folder)


def test_no_id_leaves_a_site(tmp_path, studios, monkeypatch):
    sent, honest_sites = [], local.local_sites

    def recording_sites(workspace, worker):
        def answer(message):
            sent.append(honest_sites(workspace, worker)(message))
            return sent[-1]

        return answer

    monkeypatch.setattr(local, "local_sites", recording_sites)
    (tmp_path / "north" / "red" / "secret-broken.png").write_text("")
    run = train_sites(studios[0], tmp_path / "run", "model=mlp", "data.test=")
    assert {message.metadata.message_type for message in sent} == {
        "query.hello",
        "train",
        "evaluate",
        "query.label_anchors",
        "query.label_evidence",
        "query.finish",
    }
    assert b"secret" not in pickle.dumps(sent)
    assert {
        path.parts[len(run.folder.parts)] for path in run.folder.rglob("*.*") if b"secret-" in path.read_bytes()
    } == {"sites"}
    assert read_rows(run.folder / "sites" / "north" / "skipped.csv")[0]["id"] == "red/secret-broken.png"
    assert run.summary["details"]["sites"]["north"]["skipped"] == 1


def test_reviewed_rows_are_not_flagged_again_and_training_can_start_from_the_last_model(tmp_path, clinics):
    config, _ = clinics
    first = train_sites(config, tmp_path / "first", *LONGER)
    kept, changed, dropped = read_rows(first.folder / "sites" / "north" / "label_issues.csv")[:3]
    decisions = [
        [kept["id"], kept["given_label"]],
        [changed["id"], changed["predicted_label"]],
        [dropped["id"], "(exclude)"],
    ]
    fixes = f"data.corrections.north={write_table(tmp_path / 'fixes.csv', [['id', 'corrected_label'], *decisions])}"
    with pytest.raises(InputError, match=r"data\.corrections\.north was not set"):
        train_sites(config, first.folder, *LONGER, fixes)
    second = train_sites(config, tmp_path / "second", fixes, f"train.init_from={first.folder}", "train.lr=1e-12")
    lines = {line["id"]: line for line in read_rows(second.folder / "sites" / "north" / "label_issues.csv")}
    assert (lines[kept["id"]]["is_label_issue"], lines[kept["id"]]["label_score"]) == ("False", "1")
    assert lines[changed["id"]]["given_label"] == changed["predicted_label"]
    assert dropped["id"] not in lines
    assert "1 changed, 1 confirmed, 1 excluded" in closing_summary(second.summary, second.folder)
    before, after = (fedlnl.load(run).predict(tmp_path / "south.csv")["confidence"] for run in (first, second))
    np.testing.assert_allclose(before, after, atol=1e-5)
    with pytest.raises(InputError, match="another model"):
        train_sites(config, tmp_path / "third", f"train.init_from={first.folder}", "model=linear")


def test_groups_stay_on_one_side_and_a_class_may_have_no_rows(tmp_path, clinics):
    words = "data.group=visits", "data.columns.visits=", "data.classes=[well,gone,ill]"
    run = train_sites(clinics[0], tmp_path / "run", *words)
    sizes = pd.read_csv(tmp_path / "north.csv")["visits"].astype(str).value_counts()
    held = [visits for visits, is_held in zip(sizes.index, hold_out(list(sizes.index), 0.1), strict=True) if is_held]
    assert run.summary["details"]["sites"]["north"]["held_out"] == sizes[held].sum()
    assert run.summary["details"]["classes"]["gone"]["rows"] == 0


def test_one_table_can_be_split_into_a_rehearsal(tmp_path):
    path = write_table(tmp_path / "all.csv", people(400)[0])
    run = train(tmp_path / "run", "data=table", f"data.path={path}", "noise=symmetric", "noise.rate=0.2", *LONGER)
    assert run.accuracy > 0.9
    assert run.summary["label_auroc"] > 0.95


def test_a_table_model_predicts_and_exports(tmp_path, clinics):
    run = train_sites(clinics[0], tmp_path / "run", *LONGER)
    new = [
        ["colour", "record", "visits", "weight"],
        ["RED", "=1+1", 1, 1300],
        ["mauve", "007", 2, 990],
        ["pale green", "x", 3, ""],
    ]
    printed = command(
        "predict", run.folder, write_table(tmp_path / "new.csv", new), "--probabilities"
    ).stdout.splitlines()
    assert printed[0] == "id,predicted_label,confidence,probability_ill,probability_well"
    assert [line.split(",")[:2] for line in printed[1:]] == [["'=1+1", "ill"], ["007", "well"], ["x", "well"]]
    frame = pd.read_csv(tmp_path / "new.csv").drop(columns="record").set_axis([7, 8, 9])
    predicted = fedlnl.load(run.folder / "model").predict(frame, probabilities=True)
    assert predicted["id"].tolist() == [7, 8, 9]
    with pytest.raises(InputError, match='no column "weight"'):
        fedlnl.load(run).predict(frame.drop(columns="weight"))

    export_onnx(run.folder, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    feed = {name: cells.to_numpy(object if name == "colour" else np.float32) for name, cells in frame.items()}
    probs, labels = session.run(["probabilities", "label"], feed)
    np.testing.assert_allclose(probs, predicted.iloc[:, 3:], atol=1e-5)
    assert labels.tolist() == ["ill", "well", "well"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["ill", "well"]


@pytest.mark.parametrize("kind", ["cnn", "timm", "transformers", "fine-tuned", "shrinking"])
def test_an_image_model_predicts_and_exports(tmp_path, studios, backbones, kind):
    variants = {
        "cnn": ("model=cnn",),
        "fine-tuned": (*backbones["transformers"], "model.frozen=false"),
        "shrinking": (*backbones["transformers"], "data.image_size=64"),
    }
    words = (backbones | variants)[kind]
    run = train_sites(studios[0], tmp_path / "run", *words, "federation.rounds=8", "train.batch_size=16")
    (tmp_path / "test" / "red" / "broken.png").write_text("")
    predicted = fedlnl.load(run).predict(tmp_path / "test", probabilities=True).set_index("id")
    assert predicted.loc["red/broken.png"].isna().all()
    predicted = predicted.drop("red/broken.png")
    assert np.mean([name.startswith(label) for name, label in predicted["predicted_label"].items()]) == run.accuracy
    assert run.accuracy > 0.9

    export_onnx(run.folder, tmp_path / "m.onnx")
    originals = np.stack([Image.open(tmp_path / "test" / name) for name in predicted.index])
    (probs,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["probabilities"], {"images": originals})
    np.testing.assert_allclose(probs, predicted.iloc[:, 2:], atol=0.03)


def test_a_frozen_backbone_runs_once_and_is_never_sent(tmp_path, studios, backbones, monkeypatch):
    words = *backbones["transformers"], "method=fedlnl_plus"
    first = train_sites(studios[0], tmp_path / "first", *words)
    assert metrics(first.folder)[0]["bytes_up"] < 5000
    monkeypatch.setattr(Forward, "_in_pytorch", None)
    assert model_bytes(train_sites(studios[0], tmp_path / "again", *words).folder) == model_bytes(first.folder)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_resume_keeps_its_preprocessing_but_refuses_another_backbone(tmp_path, studios, backbones, frozen):
    folder = shutil.copytree(backbones["transformers"][0].partition("=")[2], tmp_path / "dino")
    words = f"model.path={folder}", f"model.frozen={frozen}", "method=fedavg", "train.schedule=constant"
    (processor := folder / "preprocessor_config.json").write_text('{"size": 28, "resample": 3}')
    whole = train_sites(studios[0], tmp_path / "whole", *words)
    train_sites(studios[0], tmp_path / "run", *words, "federation.rounds=1")
    processor.write_text('{"size": 42, "resample": 2}')
    assert model_bytes(train_sites(studios[0], tmp_path / "run", *words).folder) == model_bytes(whole.folder)
    train_sites(studios[0], tmp_path / "new", *words)
    specs = (SavedModel.load(tmp_path / name).encoding.backbone for name in ("run", "new"))
    assert [(spec.input_size, spec.interpolation) for spec in specs] == [(28, "bicubic"), (42, "bilinear")]

    narrower = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    transformers.Dinov2Model(narrower).save_pretrained(folder)
    with pytest.raises(InputError, match=r"Changed since: .*image size or backbone"):
        train_sites(studios[0], tmp_path / "run", *words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model=timm model.backbone=resnet19", 'Did you mean "resnet'),
        ("model=timm", "use model=transformers"),
        ("model.path=gone", "does not exist"),
        ("model.pretrained=false", "random weights"),
        ("noise=pair", "data.sites is used as it is"),
        ("data.sites.east=", "has no path"),
        ("data.sites.../up=x", "cannot name a site"),
    ],
)
def test_what_cannot_run_is_explained(tmp_path, studios, words, message):
    with pytest.raises(InputError, match=message):
        train_sites(studios[0], tmp_path / "run", *words.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("words", [(), ("model=timm", "model.backbone=resnet18.a1_in1k")])
def test_a_backbone_is_fetched_by_name(tmp_path, studios, words):
    assert train_sites(studios[0], tmp_path / "run", *words, *LONGER).accuracy > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["local", "processes", "simulation"])
def test_every_runtime_trains_the_same_model_on_own_data(tmp_path, studios, backbones, runtime):
    words = *backbones["transformers"], "data.test=", "threads=1", "federation.rounds=2"
    done = command("train", "--config", studios[0], *words, f"runtime={runtime}", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert model_bytes(tmp_path / "run") == model_bytes(train_sites(studios[0], tmp_path / "here", *words).folder)
