"""From `init` to the lists, on tables that mislead: nothing is accused without evidence, and what is there is found."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import as_file, blobs, draft, metrics, read_rows, train, train_sites, write_table

import fedlnl
from client.trainers import TRAINERS
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_words
from fedlnl.deploy.provision import provision
from fedlnl.inference.export import export_onnx
from fedlnl.onboarding.check import check_site
from fedlnl.transport.address import Address
from server.matrix_file import read_matrix

SOLVED = ("federation.rounds=15",)


def drafted(folder, columns, labels, true=None, sites=2):
    """Deal two thirds of the rows to the sites, and the rest, with their true labels, to a test set."""
    table, place = pd.DataFrame(columns).rename_axis("id"), np.arange(len(labels))
    folder.mkdir(exist_ok=True)
    table.assign(label=labels if true is None else true)[place % 3 == 2].to_csv(folder / "test.csv")
    paths = [folder / f"s{site}.csv" for site in range(sites)]
    for site, path in enumerate(paths):
        table.assign(label=labels)[(place % 3 < 2) & (place // 3 % sites == site)].to_csv(path)
    return draft(folder, *paths, test=folder / "test.csv")


def flagged(run):
    return sum(site["flagged"] for site in run.summary["details"]["sites"].values())


@pytest.mark.parametrize("words", [SOLVED, ("method=fedlnl_plus", "model=mlp", "federation.rounds=16")])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_rare_outcome_that_is_partly_chance_is_not_accused(tmp_path, words, seed):
    rng = np.random.default_rng(7)
    risk = rng.normal(size=2400)
    ill = rng.random(2400) < 1 / (1 + np.exp(3.6 - 1.4 * risk))
    config = drafted(tmp_path, {"risk": risk, "other": rng.normal(size=2400)}, np.where(ill, "ill", "well"))
    run = train_sites(config, tmp_path / "run", *words, f"seed={seed}")
    assert (run.summary["wrong_share"], flagged(run), run.summary["details"]["label_confusions"]) == (0, 0, [])
    assert run.summary["auc"] > roc_auc_score(ill[2::3], risk[2::3]) - 0.015
    assert run.summary["calibration_error"] < 0.035
    scores = [float(row["label_score"]) for row in read_rows(run.folder / "sites/s0/label_issues.csv")]
    assert scores == sorted(scores)
    assert 0.5 < scores[0] < scores[-1]


def test_a_class_that_catches_the_others_errors_is_found_and_corrected(tmp_path):
    rng = np.random.default_rng(0)
    true = rng.integers(3, size=1800)
    given = np.where(rng.random(1800) < np.array([0, 0.35, 0.2])[true], 0, true)
    config = drafted(
        tmp_path, dict(zip("xyz", (4 * np.eye(3)[true] + rng.normal(size=(1800, 3))).T, strict=True)), given, true
    )
    run, wrong = train_sites(config, tmp_path / "run", *SOLVED), (given != true)[np.arange(1800) % 3 < 2].mean()
    assert run.summary["method"] == "fedlnl_linear"
    assert wrong - 0.03 < run.summary["wrong_share"] < wrong + 0.01
    expected = [[1, 0, 0], [0.35, 0.65, 0], [0.2, 0, 0.8]]
    assert read_matrix(run.folder / "transition.csv", list("012")) == pytest.approx(np.array(expected), abs=0.06)
    assert run.accuracy > 0.98
    assert run.summary["calibration_error"] < 0.05


SPOILT = {
    "one wild value": lambda x: np.where(np.arange(len(x)) == 0, 1e30, x),
    "a code for unknown": lambda x: np.where(np.arange(len(x)) % 150 == 0, 999, x),
    "a heavy tail": lambda x: np.exp(5 * x),
    "a timestamp": lambda x: 1_700_000_000 + (20 * x).round(),
}


@pytest.mark.parametrize("words", [SOLVED, ("model=mlp", "federation.rounds=30")])
@pytest.mark.parametrize("kind", SPOILT)
def test_an_awkward_column_does_not_ruin_the_model(tmp_path, kind, words):
    x, z = np.random.default_rng(0).normal(size=(2, 900))
    config = drafted(tmp_path, {"x": SPOILT[kind](x), "z": z}, np.where(x > 0.125, "yes", "no"))
    run = train_sites(config, tmp_path / "run", *words)
    assert run.accuracy > (0.98 if words == SOLVED else 0.9)
    assert flagged(run) == 0


def test_a_site_that_holds_out_nothing_is_still_scored_on_unseen_rows_and_against_itself_alone(tmp_path):
    columns = np.random.default_rng(0).normal(size=(30, 450))
    config = drafted(tmp_path, {f"x{n}": each for n, each in enumerate(columns)}, columns.sum(0) > 0, sites=6)
    run = train_sites(config, tmp_path / "run", *SOLVED, "federation.train_alone=auto")
    findings = json.loads((run.folder / "sites/s0/scores.json").read_text())
    assert findings["unseen"]
    assert 0.8 < findings["scores"]["accuracy"] < 1
    assert findings["alone"]["scores"]["accuracy"]["gain"] > 0.1


def test_check_names_a_wild_cell(tmp_path):
    x = np.random.default_rng(0).normal(size=90)
    config = drafted(tmp_path, {"dose": np.r_[999, x[1:]]}, x > 0)
    (problem,) = check_site(tmp_path / "s0.csv", resolve_settings({}, config), None)["problems"]
    assert problem["message"].startswith('Column "dose" has 1 value far from all others: 999 (id 0).')


def test_two_columns_may_interact(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 900))
    config = drafted(tmp_path, {"x": x, "y": y}, x * y > 0)
    assert train_sites(config, tmp_path / "run", *SOLVED).accuracy > 0.93


def test_the_model_is_the_same_however_the_rows_are_spread_and_exports_with_its_timestamps(tmp_path):
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=450), rng.choice(["a", "b", ""], 450)
    columns = {"when": 1_700_000_000 + (20 * x).round(), "kind": kind, "z": np.where(x > 1, np.nan, rng.random(450))}
    labels, predictions = x + (kind == "a") + rng.normal(size=450) > 0, []
    for sites in (1, 4):
        run = train_sites(drafted(tmp_path / str(sites), columns, labels, sites=sites), tmp_path / f"r{sites}", *SOLVED)
        predictions.append(fedlnl.load(run).predict(pd.DataFrame(columns), probabilities=True).iloc[:, 3:].to_numpy())
    np.testing.assert_allclose(*predictions, atol=1e-5)
    export_onnx(run.folder, tmp_path / "model.onnx")
    feed = columns | {"kind": kind.astype(object), "z": columns["z"].astype(np.float32)}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], feed)
    np.testing.assert_allclose(exported, predictions[1], atol=1e-3)


@pytest.mark.parametrize(
    ("words", "method", "rounds"),
    [
        ((), "fedlnl_linear", 15),
        (("federation.rounds=40",), "fedlnl_linear", 40),
        (("model=mlp",), "fedlnl_plus", 300),
        (("method.smoothing=0",), "fedlnl_plus", 300),
        (("train.lr=0.1",), "fedlnl_plus", 300),
        (("method=fedavg",), "fedavg", 300),
    ],
)
def test_a_drafted_config_and_its_bundle_take_any_model_and_method(tmp_path, words, method, rounds):
    x = np.random.default_rng(0).normal(size=90)
    config = drafted(tmp_path, {"x": x}, x > 0)
    provision(config, Address("127.0.0.1", 9092), [], tmp_path / "bundles", None)
    for path in (config, tmp_path / "bundles/server/config.yaml"):
        chosen = resolve_settings(from_words(words), path)
        assert (chosen.method.name, chosen.federation.rounds) == (method, rounds)


def test_the_linear_method_refuses_a_network_by_name(tmp_path):
    with pytest.raises(fedlnl.InputError, match="Use model=splines for a table"):
        train(tmp_path / "run", "method=fedlnl_linear", "model=mlp")


@pytest.mark.parametrize("method", sorted(TRAINERS.maps[0]))
def test_no_method_accuses_right_labels_after_a_short_run(tmp_path, method):
    run = train(tmp_path / "run", f"method={method}", "model=linear", "noise=none")
    assert (run.summary["wrong_share"], flagged(run)) == (0, 0)


def test_an_unsure_model_does_not_count_its_doubt_as_wrong_labels(tmp_path):
    words = "method=fedavg", "partition.sites=10", "federation.rounds=10"
    summary = train(tmp_path / "run", *words).summary
    assert 0.1 < summary["wrong_share"] < summary["noise_rate"]
    assert "its estimate is low" in summary["details"]["warnings"][-1]


def test_a_model_that_has_memorised_the_labels_leaves_the_judging_to_its_earlier_self(tmp_path):
    arrays, rng = blobs(900, classes=8), np.random.default_rng(0)
    mixing = rng.normal(size=(9, 100))
    for name in ("x_train", "x_test"):
        arrays[name] = arrays[name] / 10.0 ** np.arange(9) @ mixing + 2 * rng.normal(size=(len(arrays[name]), 100))
    words = *as_file(tmp_path, arrays), "method=fedavg", "noise=pair", "noise.rate=0.25"
    run = train(tmp_path / "run", *words, "federation.rounds=40")
    assert 0.15 < run.summary["wrong_share"] < run.summary["noise_rate"]
    (run.folder / "checkpoint/early.safetensors").unlink()
    assert train(run.folder, *words, "federation.rounds=41").summary["wrong_share"] == 0


def corrected_run(config, out, words, rows_by_site, label_by_id):
    for site, rows in rows_by_site.items():
        lines = [("id", "corrected_label"), *((row["id"], label_by_id[int(row["id"])]) for row in rows)]
        words = *words, f"data.corrections.{site}={write_table(out.with_name(f'fix-{site}.csv'), lines)}"
    return train_sites(config, out, *words)


def test_confirmed_labels_no_longer_count_as_wrong(tmp_path):
    x, rng = np.random.default_rng(0).normal(size=1800), np.random.default_rng(1)
    config = drafted(tmp_path, {"x": x}, (x > 0) ^ (rng.random(1800) < 0.2), x > 0)
    first = train_sites(config, tmp_path / "first", *SOLVED)
    suspects = [row for row in read_rows(first.folder / "sites/s0/label_issues.csv") if row["is_label_issue"] == "True"]
    given = {int(row["id"]): row["given_label"] for row in suspects}
    second = corrected_run(config, tmp_path / "second", SOLVED, {"s0": suspects}, given)
    before, after = (run.summary["details"]["sites"]["s0"]["wrong_share"] for run in (first, second))
    assert before > 0.15
    assert after < 0.05


@pytest.mark.parametrize("words", [SOLVED, ("method=fedlnl_plus", "model=linear", "federation.rounds=16")])
def test_correcting_the_suspects_does_not_hide_the_other_errors_and_correcting_all_leaves_no_flag(tmp_path, words):
    x, rng = np.random.default_rng(0).normal(size=4500), np.random.default_rng(1)
    truth = np.where(rng.random(4500) < 1 / (1 + np.exp(-5 * x)), "yes", "no")
    config = drafted(tmp_path, {"x": x}, np.where(rng.random(4500) < 0.3, "no", truth), truth)
    first = train_sites(config, tmp_path / "first", *words)
    lists = {site: read_rows(first.folder / f"sites/{site}/label_issues.csv") for site in ("s0", "s1")}
    wrong = {site: [row for row in rows if row["given_label"] != truth[int(row["id"])]] for site, rows in lists.items()}

    top = {site: rows[:150] for site, rows in lists.items()}
    left = sum(row not in top[site] for site, rows in wrong.items() for row in rows) / 3000
    second = corrected_run(config, tmp_path / "second", words, top, truth)
    assert left / 2 < second.summary["wrong_share"] < left + 0.02
    assert second.accuracy > first.accuracy - 0.01

    third = corrected_run(config, tmp_path / "third", words, wrong, truth)
    assert third.summary["wrong_share"] < 0.01
    assert flagged(third) < 15
    assert third.accuracy > first.accuracy - 0.01
    assert third.summary["calibration_error"] < 0.1


def test_a_row_that_a_reviewer_has_checked_does_not_train_through_the_matrix(tmp_path):
    x, rng = np.random.default_rng(0).normal(size=1800), np.random.default_rng(1)
    truth = np.where(rng.random(1800) < 1 / (1 + np.exp(-5 * x)), "yes", "no")
    config = drafted(tmp_path, {"x": x}, np.where(rng.random(1800) < 0.4, "no", truth), truth)
    rows = {f"s{site}": read_rows(tmp_path / f"s{site}.csv") for site in range(2)}
    words = "method=fedlnl_plus", "model=linear", "federation.rounds=16", "method.smoothing=0"
    run = corrected_run(config, tmp_path / "run", words, rows, truth)
    assert metrics(run.folder)[-1]["stage"] == "correcting"
    predicted = fedlnl.load(run.folder).predict(tmp_path / "test.csv")["predicted_label"] == "yes"
    assert predicted.mean() == pytest.approx((x[2::3] > 0).mean(), abs=0.025)


def test_a_failing_site_does_not_stop_the_linear_method_whichever_turn_it_is_asked_in(tmp_path, monkeypatch):
    class Failing(TRAINERS["fedlnl_linear"]):
        def train(self):
            assert self.visit.site.name != "site-20"
            return super().train()

    monkeypatch.setitem(TRAINERS, "fedlnl_linear", Failing)
    run = train(
        tmp_path / "run", *as_file(tmp_path, blobs()), "method=fedlnl_linear", "model=linear", "partition.sites=21"
    )
    assert [line["replies"] for line in metrics(run.folder)] == [20, 20]
