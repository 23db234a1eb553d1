"""What `fedlnl_plus` tells its users, on data whose truth is known."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import as_file, blobs, metrics, model_bytes, read_rows, settings, train

from common.models.saved_model import SavedModel
from common.protocol.messages import pack
from fedlnl.reports.closing import closing_summary
from server.checkpoints import CheckpointFolder
from server.matrix_file import read_matrix
from server.roster import Member
from server.strategies.fedavg import Briefing, MethodState
from server.strategies.fedlnl_plus import FedLNLPlusStrategy

LONG_ENOUGH = "federation.rounds=14", "federation.evaluate_every=14", "data.validation_rows=0"


def overlapping(rows):
    """Two classes, 3 to 1, of which the best model confuses a tenth."""
    rng, arrays = np.random.default_rng(0), {}
    for split in ("train", "test"):
        labels = (rng.random(rows) < 0.25).astype(int)
        arrays |= {f"x_{split}": rng.normal(size=(rows, 2)) + 1.6 * labels[:, None], f"y_{split}": labels}
    return arrays


def warnings(run):
    return " ".join(run.summary["details"]["warnings"])


@pytest.mark.parametrize("share", [0, 0.3])
def test_one_sided_noise_is_told_from_classes_that_overlap(tmp_path, share):
    (tmp_path / "t.csv").write_text(f"1,0\n{share},{1 - share}\n")
    noise = "noise=matrix", f"noise.path={tmp_path / 't.csv'}"
    run = train(
        tmp_path / "run", *as_file(tmp_path, overlapping(6000)), *noise, *LONG_ENOUGH, "train.epochs=1", "model=linear"
    )
    assert run.summary["method"] == "fedlnl_plus"
    learned, true = (read_matrix(run.folder / name, ["0", "1"]) for name in ("transition.csv", "true_transition.csv"))
    assert learned == pytest.approx(true, abs=0.06)
    assert run.summary["wrong_share"] == pytest.approx(run.summary["noise_rate"], abs=0.025)
    flagged = sum(site["flagged"] for site in run.summary["details"]["sites"].values())
    assert flagged / 6000 <= run.summary["wrong_share"] + 0.001


def test_each_site_gets_its_own_share_of_wrong_labels(tmp_path):
    noise = "noise=per_site", "noise.pattern=pair", "noise.rates=0,0.35,0.15"
    run = train(tmp_path / "run", *as_file(tmp_path, blobs(3000, classes=5)), *noise, *LONG_ENOUGH)
    for site in run.summary["details"]["sites"].values():
        assert site["wrong_share"] == pytest.approx(site["noise_rate"], abs=0.06)
    assert warnings(run) == ""
    assert "By site: site-1 3" in closing_summary(run.summary, run.folder)


def test_rare_and_absent_classes_are_named_and_right_rare_labels_are_not_suspects(tmp_path):
    arrays = blobs(2400, classes=4)
    kept = (arrays["y_train"] < 2) | ((arrays["y_train"] == 2) & (np.arange(2400) < 80))
    arrays |= {name: arrays[name][kept] for name in ("x_train", "y_train")}
    (tmp_path / "t.csv").write_text("0.8,0.2,0,0\n0,1,0,0\n0,0,1,0\n0,0,0,1\n")
    noise = "noise=matrix", f"noise.path={tmp_path / 't.csv'}"
    run = train(tmp_path / "run", *as_file(tmp_path, arrays), *noise, *LONG_ENOUGH)
    assert 'has the label "3"' in warnings(run)
    assert 'Too few rows to judge the labels of "2"' in warnings(run)
    assert "Too few rows to judge" in (run.folder / "report.html").read_text()
    assert "Warning: Too few rows" in closing_summary(run.summary, run.folder)
    top = read_rows(run.folder / "sites" / "site-0" / "label_issues.csv")[:25]
    assert {row["given_label"] for row in top} == {"1"}


@pytest.mark.parametrize(
    ("words", "warning"),
    [
        (["noise=symmetric", "noise.rate=0.65"], "half of the labels or more"),
        (["noise=symmetric", "noise.rate=1"], "cannot be trusted"),
        (["noise=pair", "noise.rate=0.48"], 'as common as the right one: "0" labelled as "1"'),
        (["federation.rounds=1"], "Training was too short"),
        (["partition.sites=500", "federation.rounds=3"], "Training was too short"),
    ],
)
def test_a_hopeless_case_gives_finite_numbers_and_a_warning(tmp_path, words, warning):
    run = train(tmp_path / "run", *as_file(tmp_path, blobs(1500, classes=5)), *LONG_ENOUGH, *words)
    assert warning in warnings(run)
    json.dumps(run.summary, allow_nan=False)
    assert np.isfinite(read_matrix(run.folder / "transition.csv", list("01234"))).all()


def test_a_model_that_learns_slowly_loses_no_class_to_the_correction(tmp_path):
    words = "data=digits", "noise=pair", "noise.rate=0.35", "train.lr=0.001", "federation.rounds=20"
    words += "partition.sites=10", "federation.evaluate_every=20"
    plus, plain = (train(tmp_path / method, *words, f"method={method}") for method in ("fedlnl_plus", "fedavg"))
    assert plus.accuracy > plain.accuracy - 0.05
    assert "train.lr" in warnings(plus)


def test_each_key_switches_its_part_off(tmp_path):
    def run(part, *others):
        words = "noise=symmetric", "federation.rounds=12", "method.warm_up_steps=10", "data.rows=600", "model=linear"
        folder = train(tmp_path / part, *words, "train.lr=0.03", "train.epochs=6", f"method.{part}", *others).folder
        state, lines = CheckpointFolder(folder / "checkpoint").load().state, metrics(folder)
        saved = SavedModel.load(folder).weights["1.weight"]
        return SimpleNamespace(
            warm_up=[line["stage"] for line in lines].count("warm_up"),
            loss=[line["train_loss"] for line in lines],
            kept=float(state.arrays.get("matrix", torch.eye(1)).diagonal().mean()),
            mixed=float(state.arrays.get("most_mixed", 0)),
            is_averaged=not torch.equal(saved, state.weights["1.weight"]),
        )

    usual = run("warm_up_steps=10")
    assert usual.warm_up < run("warm_up_steps=200").warm_up
    assert usual.kept < 0.6 < run("smoothing=0").kept
    assert usual.mixed > 0 == run("mixup=0").mixed
    assert (usual.is_averaged, run("averaging=0").is_averaged) == (True, False)
    assert run("stride=1").loss == run("mixup=0.7", "federation.server_optimizer=averaging").loss != usual.loss
    assert usual.loss[-1] < run("diversity_weight=0").loss[-1] - 0.1  # the regulariser is subtracted


def test_the_keys_of_parts_that_are_gone_are_accepted_and_say_so(tmp_path):
    usual = train(tmp_path / "usual", "method.revival=true", "method.stride=3")
    assert "revival" not in (usual.folder / "config.yaml").read_text()
    changed = train(tmp_path / "changed", "method.site_matrices=false", "method.freeze_after=9")
    assert model_bytes(changed.folder) == model_bytes(usual.folder)
    assert "method.site_matrices no longer has any effect" in warnings(changed)
    assert "no longer" not in warnings(usual)


def test_without_evidence_the_trial_ends_in_plain_training(tmp_path):
    words = *as_file(tmp_path, overlapping(3000)), *LONG_ENOUGH, "train.epochs=1"
    run = train(tmp_path / "run", *words)
    assert list(dict.fromkeys(line["stage"] for line in metrics(run.folder))) == ["warm_up", "trial", "plain"]
    assert read_matrix(run.folder / "transition.csv", ["0", "1"]).tolist() == [[1, 0], [0, 1]]
    assert run.summary["calibration_error"] < 0.03
    longer = train(tmp_path / "run", *words, "federation.rounds=50")
    assert [line["stage"] for line in metrics(longer.folder)[13::6]] == ["plain", "trial", *["plain"] * 5]


def test_the_warm_up_waits_for_a_model_half_as_sure_as_it_is_right_and_never_returns():
    plus = FedLNLPlusStrategy(Briefing(settings(), list("abcde"), None, None))
    plus.attach(MethodState(12, {"w": torch.ones(1)}, plus.initial_arrays()), {"s": Member("s", 2, 10, "")})
    tally = {name: torch.ones(form.shape) for name, form in plus.summed_arrays().items()}

    def phase_after(server_round, confidence):
        arrays = tally | {"agreeing": torch.tensor(6.0), "margins": -torch.full((5,), 1 - confidence).log()}
        content = pack({"rows": 10, "loss": 1.0}, weights=plus.state.weights, arrays=arrays)
        plus.take_in(server_round, {"s": SimpleNamespace(content=content)})
        return plus.stage.name

    # The model agrees with 60% of the labels, and the warm-up is due after a quarter of the rounds.
    played = [phase_after(number, sure) for number, sure in enumerate([0.9, 0.9, 0.29, 0.29, 0.31, 0.2], 1)]
    assert played == [*["warm_up"] * 4, "trial", "trial"]
