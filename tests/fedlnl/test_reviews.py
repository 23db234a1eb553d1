"""Round the loop: a run, its queues, the true labels as the reviewer, and the next run."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from reviewers import SITES, misled_sites, mix, queue, review
from support import QUICK, as_file, model_bytes, pictures, read_rows, train, train_sites, write_table

import fedlnl
from client.review import refit
from common.errors import InputError
from fedlnl.applying import apply_reviews
from fedlnl.reports.closing import closing_summary
from fedlnl.sweeps.results import compare
from fedlnl.sweeps.tables import as_markdown
from server.roster import Roster

SOLVED = "model=linear", "federation.rounds=15"
STEPPED = "method=fedlnl_plus", "model=mlp", "federation.rounds=8"


@pytest.fixture(scope="module")
def misled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("misled")
    config, truth = misled_sites(folder)
    return config, truth, train_sites(config, folder / "first", *SOLVED)


@pytest.mark.parametrize("words", [SOLVED, STEPPED])
def test_a_few_reviews_mend_errors_that_follow_the_data_and_the_audit_measures_them(tmp_path, misled, words):
    config, truth, first = misled
    assert (first.accuracy < 0.82, first.summary["wrong_share"], first.summary["audit"]) == (True, 0, None)
    run = train_sites(config, tmp_path / "run", *words, *review(tmp_path, truth, mix(first, 40)))
    audit, reviews = run.summary["audit"], run.summary["reviews"]
    assert run.accuracy > 0.92 > 0.85 > reviews["accuracy_before_refit"]
    predicted = fedlnl.load(run).predict(config.with_name("test.csv"))
    assert (predicted["predicted_label"] == predicted["id"].map(truth)).mean() == pytest.approx(run.accuracy)

    rows = [row for site in SITES for row in read_rows(config.with_name(f"{site}.csv"))]
    wrong = sum(row["label"] != truth[row["id"]] for row in rows)
    assert audit["wrong_share_range"][0] < wrong / 800 < audit["wrong_share_range"][1]
    assert audit["wrong_left_range"][0] < wrong - reviews["corrected"] < audit["wrong_left_range"][1]
    assert audit["accuracy_range"][0] < run.accuracy < audit["accuracy_range"][1]
    assert [site["audit"]["rows"] >= 40 for site in run.summary["details"]["sites"].values()] == [True, True]
    assert reviews["more_would_teach"]

    flags = [row for row in read_rows(run.folder / "sites/north/label_issues.csv") if row["is_label_issue"] == "True"]
    assert len(flags) > 20
    assert np.mean([row["given_label"] != truth[row["id"]] for row in flags]) > 0.9
    assert queue(run, "north", "audit.csv") == queue(first, "north", "audit.csv")
    assert not set(queue(run, "north", "next.csv")) & set(mix(first, 40)["north"])
    for text in (closing_summary(run.summary, run.folder), (run.folder / "report.html").read_text()):
        assert all(words in text for words in ("refitted without it", "wrong labels that remain", "are worth it"))
    assert "True accuracy" in (run.folder / "sites/north/report.html").read_text()
    assert not list(run.folder.rglob("refit-*"))


def test_reviewing_the_suspects_alone_does_no_harm_and_does_not_look_finished(tmp_path, misled):
    config, truth, first = misled
    ids = {site: queue(first, site, "label_issues.csv")[:40] for site in SITES}
    run = train_sites(config, tmp_path / "run", *SOLVED, *review(tmp_path, truth, ids))
    wrong = sum(
        row["label"] != truth[row["id"]] for site in SITES for row in read_rows(config.with_name(f"{site}.csv"))
    )
    assert run.accuracy >= first.accuracy
    assert 30 < run.summary["reviews"]["expected_left"] < wrong - run.summary["reviews"]["corrected"]
    assert "Only an audit can measure" in closing_summary(run.summary, run.folder)


def test_a_model_that_memorises_random_labels_gets_no_credit_from_the_audit(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {f"x_{split}": rng.normal(size=(size, 60)) for split, size in (("train", 240), ("test", 50))}
    arrays |= {f"y_{split}": rng.integers(2, size=size) for split, size in (("train", 240), ("test", 50))}
    words = *as_file(tmp_path, arrays), "method=fedavg", "partition.sites=1", "data.validation_rows=0", "train.lr=0.1"
    first = train(tmp_path / "first", *words, "federation.rounds=20")
    assert first.summary["details"]["sites"]["site-0"]["accuracy"] > 0.95
    truth = {str(row): label for row, label in enumerate(arrays["y_train"])}
    fixes = review(tmp_path, truth, {"site-0": queue(first, "site-0", "audit.csv")[:60]})
    audit = train(tmp_path / "second", *words, *fixes, "federation.rounds=20").summary["audit"]
    assert audit["accuracy_range"][0] < 0.5 < audit["accuracy_range"][1]
    assert audit["wrong_share"] == audit["wrong_share_range"][0] == 0


@pytest.mark.slow
def test_a_refit_is_the_same_in_workers_and_after_a_resume_and_other_reviews_are_refused(tmp_path, misled):
    config, truth, first = misled
    words = *STEPPED, "train.schedule=constant", "method=fedavg", *review(tmp_path, truth, mix(first, 10))
    whole = train_sites(config, tmp_path / "whole", *words)
    train_sites(config, tmp_path / "parts", *words, "federation.rounds=3")
    for _ in range(2):
        parts = train_sites(config, tmp_path / "parts", *words, "runtime.workers=2")
        assert model_bytes(parts.folder) == model_bytes(whole.folder)
        assert [parts.summary[key] == whole.summary[key] for key in ("audit", "reviews")] == [True, True]
    right = next(
        row for row in read_rows(parts.folder / "sites/north/next.csv") if row["given_label"] == truth[row["id"]]
    )
    review(tmp_path, truth, {"north": [*mix(first, 10)["north"], right["id"]]})
    with pytest.raises(InputError, match="the data of north"):
        train_sites(config, tmp_path / "parts", *words)


def test_a_run_from_before_the_refit_goes_on_as_it_began(tmp_path, misled, monkeypatch):
    config, truth, first = misled
    words = *STEPPED, *review(tmp_path, truth, mix(first, 10))
    with monkeypatch.context() as patch:
        patch.setattr("server.identity.RunIdentity.__init__.__defaults__", (False, None))
        patch.setattr(Roster, "trusts_reviews", property(lambda _: False, lambda *_: None), raising=False)
        before = model_bytes(train_sites(config, tmp_path / "run", *words).folder)
    assert "trusts_reviews" not in json.loads((tmp_path / "run/checkpoint/origin.json").read_text())
    assert model_bytes(train_sites(config, tmp_path / "run", *words).folder) == before
    longer = train_sites(config, tmp_path / "run", *words, "federation.rounds=9").summary
    assert (longer["reviews"]["refit_rows"], longer["audit"]["accuracy"]) == (0, None)


def test_a_site_that_fails_in_the_refit_is_left_out_of_it_and_named(tmp_path, misled, monkeypatch):
    config, truth, first = misled
    working = refit._add_up
    monkeypatch.setattr(refit, "_add_up", lambda site, *rest: working(site, *rest) if site.name == "north" else 1 / 0)
    run = train_sites(config, tmp_path / "run", *SOLVED, *review(tmp_path, truth, ids := mix(first, 30)))
    assert run.summary["reviews"]["refit_rows"] == len(set(ids["north"]))
    assert any("reviews of south" in warning for warning in run.summary["details"]["warnings"])
    assert run.accuracy > first.accuracy + 0.1


@pytest.mark.parametrize("rows", [5, 9, 12, 27])
def test_no_fold_of_a_sites_reviews_has_under_five_rows(rows):
    site = SimpleNamespace(
        name="a", data=SimpleNamespace(ids=range(40)), sample=SimpleNamespace(trusted=np.arange(rows), fewest=5)
    )
    sizes = refit.folds_of(site).bincount()[:-1]
    assert (sizes.sum(), sizes[sizes > 0].min() >= 5) == (rows, True)


def test_a_list_of_errors_alone_only_replaces_labels(tmp_path, misled):
    config, truth, _ = misled
    wrong = [row["id"] for row in read_rows(config.with_name("north.csv")) if row["label"] != truth[row["id"]]]
    run = train_sites(config, tmp_path / "run", *SOLVED, *review(tmp_path, truth, {"north": wrong}))
    assert (run.summary["reviews"]["refit_rows"], run.summary["audit"]) == (0, None)
    assert "only replaced labels" in closing_summary(run.summary, run.folder)


@pytest.mark.parametrize("words", [("model=cnn",), ("method=dividemix", "federation.rounds=3"), ("method=flrd",)])
def test_any_model_and_method_is_refitted(tmp_path, words):
    words = *as_file(tmp_path, arrays := pictures(120)), *words
    first, truth = train(tmp_path / "first", *words), dict(enumerate(arrays["y_train"]))
    fixes = review(tmp_path, {str(row): label for row, label in truth.items()}, mix(first, 5))
    second = train(tmp_path / "second", *words, *fixes)
    assert second.summary["reviews"]["refit_rows"] == second.summary["reviews"]["confirmed"] > 15


def test_the_demo_goes_round_the_loop_twice_with_apply(tmp_path):
    first = fedlnl.train(*QUICK, out=tmp_path / "demo", progress=False)
    assert (
        f"fedlnl apply {first.folder} corrections-site-1.csv" in (first.folder / "sites/site-1/review.html").read_text()
    )
    rows = [(row["id"], row["given_label"]) for row in read_rows(first.folder / "sites/site-1/audit.csv")]
    lines = [("id", "corrected_label"), *rows[:10], (rows[-1][0], "(exclude)")]
    second = apply_reviews(first.folder, [str(write_table(tmp_path / "corrections-site-1 (2).csv", lines))], None)
    assert second.summary["reviews"]["accuracy_of_earlier_run"] == first.accuracy
    assert "in the earlier run" in (second.folder / "report.html").read_text()
    assert "stands for" in closing_summary(second.summary, second.folder)

    more = write_table(tmp_path / "more.csv", [lines[0], *rows[10:15]])
    for word, message in ((str(more), "does not tell its site"), (f"site-9={more}", 'no site "site-9"')):
        with pytest.raises(InputError, match=message):
            apply_reviews(second.folder, [word], None)
    third = apply_reviews(second.folder, [f"site-1={more}"], None)
    assert (third.summary["audit"]["rows"], third.summary["reviews"]["excluded"]) == (15, 1)
    assert third.folder.name.count("reviewed") == 1


def test_a_sweep_without_a_test_set_is_ranked_by_the_audit(tmp_path):
    config, truth = misled_sites(tmp_path, test=False)
    first = train_sites(config, tmp_path / "plain" / "first", *SOLVED)
    assert "review the top of audit.csv" in as_markdown(compare(tmp_path / "plain"), ["accuracy"])
    fixes = review(tmp_path, truth, mix(first, 40))
    for method in ("fedlnl_linear", "fedavg"):
        run = train_sites(config, tmp_path / "sweep" / method, *SOLVED, *fixes, f"method={method}")
    comparison = compare(tmp_path / "sweep")
    text = as_markdown(comparison, comparison.leading_metrics)
    assert text.startswith("True accuracy, by the audit")
    assert "It cannot tell" in text
    worse = run.summary | {"audit": run.summary["audit"] | {"accuracy": 0.5, "accuracy_range": [0.4, 0.6]}}
    (run.folder / "summary.json").write_text(json.dumps(worse))
    assert "fedlnl_linear is better than the others" in as_markdown(compare(tmp_path / "sweep"), ["accuracy"])
