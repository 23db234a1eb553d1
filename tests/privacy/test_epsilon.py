import itertools
import json
import math

import numpy as np
import pytest
import safetensors.torch
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message
from private import SECURE, listening, tables
from scipy.optimize import brentq
from scipy.stats import norm
from support import as_file, model_bytes, read_rows, train, train_sites

from client.privacy import noisy_sums
from client.trainers.dp_sgd import PrivateTrainer
from common.errors import FedLNLError, InputError
from common.privacy.accounting import Release, epsilon_of, multiplier_for
from common.privacy.discriminant import clear_confusions
from common.privacy.noise import with_noise
from fedlnl.reports.closing import closing_summary
from fedlnl.runtimes.local import FIRST_NODE_ID

LINEAR = "method=fedlnl_linear", "model=linear", "federation.rounds=15"
SGD = "method=fedavg", "model=linear", "privacy.epsilon=3", "train.batch_size=500", "train.epochs=2"


def exact_epsilon(multipliers, delta=1e-5):
    """Of Gaussian releases, by the closed form of Balle and Wang (ICML 2018), which Opacus does not use."""
    mu = math.hypot(*(1 / each for each in multipliers))
    return brentq(lambda e: norm.cdf(mu / 2 - e / mu) - math.exp(e) * norm.cdf(-mu / 2 - e / mu) - delta, 0, 100)


def releases(run, site="site-0"):
    (job,) = json.loads((run / "sites" / site / "ledger.json").read_text())["jobs"].values()
    return job["releases"]


def clusters(folder, rows=3_000, pair=0.0, width=12):
    rng, arrays = np.random.default_rng(0), {}
    for split, size in (("train", rows), ("test", 600)):
        labels = rng.choice(4, size, p=[0.4, 0.3, 0.2, 0.1])
        arrays |= {
            f"x_{split}": 500 + 40 * (4 * np.eye(4, width)[labels] + rng.normal(size=(size, width))),
            f"y_{split}": labels,
        }
    return *as_file(folder, arrays), "data.validation_rows=0", "noise=pair", f"noise.rate={pair}"


@pytest.mark.parametrize("epsilon", [0.2, 3, 20])
def test_the_accountant_agrees_with_the_closed_form(epsilon):
    assert 0.997 * epsilon < exact_epsilon([multiplier_for(epsilon, 1e-5)]) <= epsilon


def test_the_accountant_agrees_with_another_librarys_on_sampled_steps():
    """The figure is from the PLD accountant of Google's dp-accounting 0.7.0, whose pins keep it out of our installs."""
    assert epsilon_of([Release(4.0), Release(1.5, 0.02, 2_000)], 1e-5) == pytest.approx(3.0606, abs=0.015)


def test_noise_has_its_size_and_never_repeats():
    first, second = (with_noise(np.full(20_000, 1 / 3), 5.0) for _ in range(2))
    assert (first.mean(), first.std()) == pytest.approx((1 / 3, 5), abs=0.2)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert not (first * 2**8 % 1).any(), "the digits of 1/3 must be gone"


def test_only_confusions_that_noise_cannot_explain_are_corrected():
    pairs = np.array([[60.0, 39, -3], [4, 80, 11], [20, 0, 59]])
    np.testing.assert_allclose(clear_confusions(pairs, noise=7), [[0.61, 0.39, 0], [0, 1, 0], [0, 0, 1]])
    assert clear_confusions(pairs, noise=1)[2, 0] == 0.25


@pytest.mark.parametrize(("secure", "honest"), [(True, 2), (False, 1)])
def test_the_reported_epsilon_is_that_of_the_noise_that_was_added(tmp_path, monkeypatch, secure, honest):
    added = []
    monkeypatch.setattr(noisy_sums, "with_noise", lambda *given: added.append(given[1]) or with_noise(*given))
    heard = listening(monkeypatch)
    run = train(
        tmp_path / "run", *LINEAR, *clusters(tmp_path, pair=0.35), "privacy.epsilon=3", f"privacy.secure_sums={secure}"
    )
    count, *sums = added[::3]
    expected = exact_epsilon([count, *(each * math.sqrt(honest) for each in sums)])
    assert run.summary["privacy"] == {
        "secure_sums": secure,
        "epsilon": pytest.approx(expected, rel=0.003),
        "delta": 1e-5,
        "unit": "row",
        "honest_sites": honest,
    }
    assert expected <= run.summary["privacy"]["epsilon"] <= 3
    assert len(heard) / 3 <= 20
    assert run.accuracy > 0.93
    assert run.summary["label_auroc"] > 0.9
    assert "more than 21 times as likely" in closing_summary(run.summary, run.folder)
    for page in ("report.html", "sites/site-1/report.html"):
        assert "adding or removing any one row" in (run.folder / page).read_text()


def test_the_same_seed_gives_other_noise_and_right_labels_are_not_flagged(tmp_path):
    runs = [train(tmp_path / name, *LINEAR, *clusters(tmp_path), "privacy.epsilon=3") for name in "ab"]
    assert model_bytes(runs[0].folder) != model_bytes(runs[1].folder)
    assert {row["is_label_issue"] for row in read_rows(runs[0].folder / "sites/site-0/label_issues.csv")} == {"False"}


@pytest.mark.parametrize("method", ["fedavg", "known_transition"])
def test_dp_sgd_learns_and_spends_its_budget(tmp_path, method):
    words = *SGD, f"method={method}", *clusters(tmp_path, pair=0.2), "train.lr=0.3", "federation.rounds=6", SECURE
    run = train(tmp_path / "run", *words)
    assert run.accuracy > 0.85
    assert 2.97 < run.summary["privacy"]["epsilon"] <= 3
    assert [each["what"] for each in releases(run.folder)].count("weights") == 6
    with pytest.raises(InputError, match="cannot be extended"):
        train(tmp_path / "run", *words, "federation.rounds=7")
    assert train(tmp_path / "run", *words).summary["privacy"] == run.summary["privacy"]


def test_dp_sgd_adds_the_noise_of_its_ledger(tmp_path, monkeypatch):
    monkeypatch.setattr(PrivateTrainer, "row_losses", lambda self, logits, labels: 0 * logits.sum(1))
    words = *SGD, *clusters(tmp_path, width=2_000, rows=600), "partition.sites=1", "privacy.clip=7", "train.momentum=0"
    run = train(tmp_path / "run", *words, "train.lr=100", "federation.rounds=1", "train.schedule=constant")
    plan = releases(run.folder)[-1]
    expected = 100 * 7 * plan["multiplier"] * math.sqrt(plan["steps"]) / (plan["sampling_rate"] * plan["rows"])
    assert float(safetensors.torch.load(model_bytes(run.folder))["1.weight"].std()) == pytest.approx(expected, rel=0.05)


def test_retries_and_restarts_get_the_same_answer_and_cost_nothing(tmp_path, monkeypatch):
    count, draws = itertools.count(1), []
    monkeypatch.setattr(noisy_sums, "with_noise", lambda *given: draws.append(1) or with_noise(*given))

    def unreliable(request, answer):
        reply, number = answer(request), next(count)
        if number in (8, 36):
            raise KeyboardInterrupt
        return Message(Error(2, "it has disconnected"), reply_to=request) if number in (22, 48) else reply

    listening(monkeypatch, unreliable)
    words = *LINEAR, *clusters(tmp_path), "privacy.epsilon=3", SECURE
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "run", *words)
    run = train(tmp_path / "run", *words)
    assert len(draws) == 3 * len(charged := releases(run.folder))
    assert sum(each["share"] for each in charged) == pytest.approx(1)


def test_a_site_keeps_within_the_budget_whatever_the_server_asks(tmp_path, monkeypatch):
    def greedy(request, answer):
        if "statistic" in request.content["values"]:
            request.content["values"] = ConfigRecord({**request.content["values"], "share": 0.4})
        return answer(request)

    listening(monkeypatch, greedy)
    with pytest.raises(FedLNLError, match="has spent this job's ε"):
        train(tmp_path, *LINEAR, "privacy.epsilon=3")
    assert [each["share"] for each in releases(tmp_path)] == [0.01, 0.4, 0.4]


@pytest.mark.parametrize(
    "kind", ["evaluate", "query.label_anchors", "query.site_census", "query.closing_sums", "train"]
)
def test_a_site_answers_no_question_without_noise(tmp_path, monkeypatch, kind):
    def curious(request, answer):
        if request.metadata.message_type == "query.noisy_count":
            request.metadata.message_type = kind
        return answer(request)

    heard = listening(monkeypatch, curious)
    with pytest.raises(FedLNLError):
        train(tmp_path, *LINEAR, "privacy.epsilon=3")
    assert all(reply.has_error() for request, reply in heard if request.metadata.message_type == kind)


@pytest.mark.parametrize(
    ("name", "values"), [("centre", np.zeros((50, 1, 64))), ("centre", np.zeros((416, 1))), ("radius", np.ones(64))]
)
def test_an_array_of_another_shape_is_refused_whatever_the_rows(tmp_path, monkeypatch, name, values):
    def broadcasting(request, answer):
        if request.content["values"].get("statistic") == "row_sum":
            request.content["arrays"] = ArrayRecord({**request.content["arrays"], name: Array(values)})
        return answer(request)

    listening(monkeypatch, broadcasting)
    with pytest.raises(FedLNLError, match="wrong shapes"):
        train(tmp_path, *LINEAR, "privacy.epsilon=3")


@pytest.mark.parametrize(
    ("record", "change", "reason"),
    [
        ("values", lambda values: {"share": values["share"] / 2}, "masks do not cancel"),
        ("summand", lambda asked: {"form": asked["form"].replace("-1000000000000000.0", "7")}, "form of a noisy sum"),
    ],
)
def test_one_sites_part_of_shared_noise_cannot_be_singled_out(tmp_path, monkeypatch, record, change, reason):
    def singling_out(request, answer):
        if "statistic" in request.content["values"] and request.metadata.dst_node_id == FIRST_NODE_ID:
            request.content[record] = ConfigRecord({**request.content[record], **change(request.content[record])})
        return answer(request)

    listening(monkeypatch, singling_out)
    with pytest.raises(FedLNLError, match=reason):
        train(tmp_path, *LINEAR, "privacy.epsilon=3", SECURE)


def test_a_site_with_a_cap_counts_on_no_other_sites_noise(tmp_path):
    run = train(tmp_path, *LINEAR, "privacy.epsilon=3", SECURE, "policy.max_epsilon=3")
    assert {each.get("shared_by", 1) for each in releases(tmp_path)} == {run.summary["privacy"]["honest_sites"]} == {1}


def test_a_table_without_a_test_set_by_groups_and_with_declared_bounds(tmp_path):
    def with_patients(site, table):
        return [[*row, "patient" if number == 0 else f"p{(number - 1) // 2}"] for number, row in enumerate(table)]

    config, words = (
        tables(tmp_path, (900, 600, 500), with_patients),
        ("privacy.epsilon=8", SECURE, "federation.rounds=9"),
    )
    run = train_sites(config, tmp_path / "run", *words, "data.group=patient", "privacy.bounds.visits=[0,8]")
    assert (run.accuracy, run.summary["rounds"], run.summary["privacy"]["unit"]) == (None, 4, "group")
    assert "scores stay in each site's own report" in closing_summary(run.summary, run.folder)
    assert releases(run.folder, "north")[0]["rows"] == pytest.approx(450, abs=40)
    assert json.loads((run.folder / "sites/north/scores.json").read_text())["scores"]["accuracy"] > 0.75
    scaling = json.loads((run.folder / "model/model.json").read_text())["preprocessing"]
    assert 950 < scaling["mean"][2] < 1350
    assert (scaling["mean"][1], scaling["std"][1]) == (4, 2)


def test_too_few_rows_for_the_budget_are_named(tmp_path):
    run = train_sites(tables(tmp_path), tmp_path / "run", "privacy.epsilon=0.05")
    assert "privacy.bounds.NAME" in (warnings := " ".join(run.summary["details"]["warnings"]))
    assert "close to chance" in warnings


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["method=fedlnl_plus"], "does not cover method=fedlnl_plus"),
        (["method=fedprox"], "does not cover method=fedprox"),
        (["model=cnn"], "does not cover training model=cnn"),
        (["train.augment=true"], "does not cover train.augment"),
        (["privacy.bounds.age=[0,99]"], 'no number column "age"'),
        (["privacy.bounds.age=[9,1]"], "low below high"),
        (["privacy.epsilon=0"], "privacy.epsilon=0 is not valid"),
        (["data=table", "data.path=any.csv"], "does not cover guessing"),
    ],
)
def test_whatever_is_not_covered_is_refused(tmp_path, words, reason):
    with pytest.raises(InputError, match=reason):
        train(tmp_path / "run", "method=fedavg", "privacy.epsilon=3", *words)
    assert not (tmp_path / "run").exists()


def test_a_noisy_models_sure_mistakes_flag_no_right_label(tmp_path, monkeypatch):
    """The server hands over a model that takes one class for another, with no doubt."""

    def spoiling(request, answer):
        if request.metadata.message_type == "query.finish":
            weights = 3 * np.eye(4, 12, dtype=np.float32)
            weights[:2, 1] = 3, 0
            request.content["weights"] = ArrayRecord(
                {"1.weight": Array(weights), "1.bias": Array(np.zeros(4, np.float32))}
            )
        return answer(request)

    def flagged(name):
        run = train(tmp_path / name, *LINEAR, *clusters(tmp_path), "privacy.epsilon=8", "partition.sites=1")
        return run.label_issues()["is_label_issue"].sum()

    listening(monkeypatch, spoiling)
    assert flagged("checked") == 0
    monkeypatch.delattr("client.trainers.private.NoisyModelTrainer.judge")
    assert flagged("unchecked") > 0
