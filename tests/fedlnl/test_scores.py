"""Scores, warnings and the sites' own reports, from whole runs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from support import as_file, blobs, draft, model_bytes, people, read_rows, train, train_sites, trainer, write_table

from client.data.site_data import SiteData
from client.report import alone
from client.report.page import closing_lines
from client.trainers import TRAINERS
from common.data.rows import Rows
from common.files import read_json, write_json
from common.protocol.messages import pack
from common.scores.tally import ScoreTally
from common.settings import FederationSettings
from common.wording import LABELS_ALONE
from fedlnl.cli.results import predict
from fedlnl.reports.closing import closing_summary
from fedlnl.runtimes.local import InProcessGrid
from fedlnl.sweeps.report import write_sweep_report
from server.delivery import Delivery, SiteScores
from server.roster import Member
from server.send import Send
from server.strategies import STRATEGIES

ALONE = "federation.train_alone=auto"


def findings(run, site="site-0"):
    return read_json(run.folder / "sites" / site / "scores.json")


def test_a_rare_class_leads_with_the_auc_that_its_predictions_have(tmp_path):
    rng, arrays = np.random.default_rng(0), {}
    for split in ("train", "test"):
        labels = (rng.random(900) > 0.06).astype(int)
        arrays |= {f"x_{split}": rng.normal(size=(900, 3)) + labels[:, None] * 0.7, f"y_{split}": labels}
    run = train(tmp_path / "run", *as_file(tmp_path, arrays), "method=fedavg", "federation.rounds=4", ALONE)
    np.save(tmp_path / "test.npy", arrays["x_test"])
    predict(run.folder, tmp_path / "test.npy", tmp_path / "out.csv", probabilities=True)
    rare, chances = labels == 0, [float(list(row.values())[3]) for row in read_rows(tmp_path / "out.csv")]
    assert run.summary["positive_class"] == findings(run)["positive_class"] == "0"
    assert run.summary["auc"] == pytest.approx(roc_auc_score(rare, chances), abs=1e-4)
    assert run.summary["average_precision"] == pytest.approx(average_precision_score(rare, chances), abs=1e-4)
    said = closing_summary(run.summary, run.folder)
    assert said.startswith("Test AUC")
    assert f"commonest class would score an accuracy of {labels.mean():.1%}" in said
    assert run.summary["details"]["sites"]["site-0"]["scored_on"] == "training_rows"
    assert "the shared model trained on" in " ".join(closing_lines(findings(run)))


def test_without_a_test_set_the_scores_are_of_held_out_rows_and_a_tiny_site_sends_none(tmp_path):
    sizes = {"north": 300, "south": 200, "west": 12}
    paths = [write_table(tmp_path / f"{name}.csv", people(rows, rows, 0.1, name)[0]) for name, rows in sizes.items()]
    config, words = draft(tmp_path, *paths, label="status", id="record"), ("method=fedavg", "federation.rounds=5")
    run = train_sites(config, tmp_path / "run", *words, ALONE)
    north, south, west = run.summary["details"]["sites"].values()
    assert run.summary["details"]["scores"]["rows"] == north["held_out"] + south["held_out"]
    assert run.summary["auc_range"][0] > 0.6
    assert (north["scored_on"], west["auc"], west["accuracy_range"]) == ("unseen_rows", None, None)
    assert north["accuracy"] == findings(run, "north")["scores"]["accuracy"]
    assert findings(run, "north")["alone"]["rows"] == north["held_out"]
    assert "at least 10 rows" in findings(run, "west")["alone"]["reason"]
    assert "held-out rows. A site adds" in closing_summary(run.summary, run.folder)
    assert train_sites(config, tmp_path / "run", *words, ALONE).summary == run.summary


def test_a_site_with_few_rows_gains_and_training_alone_changes_nothing_else(tmp_path):
    words = *as_file(tmp_path, blobs(classes=20)), "federation.rounds=8", "train.batch_size=16", "partition.sites=8"
    on, off = (train(tmp_path / each, *words, f"federation.train_alone={each}") for each in ("auto", "false"))
    assert findings(on)["alone"]["scores"]["accuracy"]["gain_range"][0] > 0
    assert "upper bound" in (on.folder / "sites/site-0/report.html").read_text()
    assert "federation.train_alone=true" in (off.folder / "sites/site-0/report.html").read_text()
    assert model_bytes(on.folder) == model_bytes(off.folder)
    assert on.summary["details"] == off.summary["details"]


def test_a_large_rehearsal_does_not_train_alone(tmp_path):
    assert (
        "switched off"
        in findings(train(tmp_path, "method=fedavg", "partition.sites=21", ALONE), "site-00")["alone"]["reason"]
    )


def visit_with(labels, inputs):
    visit = trainer("method=fedavg", "train.epochs=10").visit
    data = SiteData(Rows.of(inputs, labels), [str(row) for row in range(len(labels))])
    scaling = {"mean": torch.full((3,), 128.0), "std": torch.full((3,), 74.0)}
    return replace(visit, site=replace(visit.site, data=data), content=pack(scaling=scaling))


def test_the_model_trained_alone_learns_what_there_is_and_memorises_nothing():
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    noise = rng.integers(200, size=(120, 8, 8, 3), dtype=np.uint8)
    for signal, low, high in ((0, 0.35, 0.65), (50, 0.95, 1)):
        visit = visit_with(labels, noise + (signal * labels).astype(np.uint8)[:, None, None, None])
        logits = alone.alone_logits(visit, np.arange(120))
        assert low <= np.mean(logits.argmax(1).numpy() == labels) <= high
    assert torch.equal(logits, alone.alone_logits(visit, np.arange(120)))
    with pytest.raises(alone.NoRival, match="took too long"):
        alone.alone_logits(replace(visit, values={"alone_seconds": 1e-9}), np.arange(120))


def test_warnings_reach_every_page_as_text_and_no_evidence_is_no_all_clear(tmp_path, monkeypatch):
    judge = TRAINERS["fedavg"].judge
    monkeypatch.setattr(TRAINERS["fedavg"], "judge", lambda visit: replace(judge(visit), wrong_share=0.0))
    monkeypatch.setattr(STRATEGIES["fedavg"], "warnings", lambda _: ["<i>Odd\x1b[2J", *["long" * 500] * 30])
    run = train(tmp_path / "run", "method=fedavg", "federation.train_alone=false")
    site = run.folder / "sites" / "site-0"
    for path in (run.folder / "report.html", site / "report.html", site / "review.html", write_sweep_report(tmp_path)):
        page = path.read_text()
        assert "&lt;i&gt;Odd" in page
        assert LABELS_ALONE in page
        assert "no evidence" in page.lower()
    at_site = "\n".join(closing_lines(findings(run)))
    assert "Warning: <i>Odd [2J" in at_site
    assert len(at_site) < 21_000
    for said in (at_site, closing_summary(run.summary, run.folder)):
        assert "no evidence of wrong labels" in said
        assert LABELS_ALONE in said


def serve(record, name, right):
    """Start a server's delivery again, with one of two sites there. Return the totals, pooled scores and warnings."""
    InProcessGrid(1, None)  # gives messages their run
    member, tally, scores = Member(name, 1, 90, "", held_out=10), ScoreTally.empty(2), SiteScores(2, 1)
    tally.add_rows(np.int64(np.arange(10) < right), np.float32([[0.2, 0.8]] * 10))
    values = dict.fromkeys(("flagged", "wrong_share", "corrected", "confirmed", "excluded", "skipped"), 0) | {
        "unseen": True
    }
    reply = pack(values, tally={key: torch.tensor(each).int() for key, each in tally._asdict().items()})
    roster = SimpleNamespace(members={name: member}, expected=lambda: ["a", "b"], refresh=lambda: None, cohort=None)

    link = SimpleNamespace(
        address=lambda requests: [(member, each) for each in requests],
        exchange=lambda *_: [(member, SimpleNamespace(content=reply))],
    )
    send = Send(link, FederationSettings(finish_timeout=0.05), 3, {})
    delivery = Delivery(roster, pack(), scores, send, lambda: [f"when {name} was in"])
    return delivery.to_whoever_comes(record), scores.pooled(), delivery.warnings


def test_a_late_site_adds_to_the_scores_and_one_that_returns_counts_once(tmp_path):
    serve(tmp_path / "served.json", "a", right=9)
    for name in ("b", "b"):
        sites, pooled, warnings = serve(tmp_path / "served.json", name, right=3)
        assert (sites["a"]["accuracy"], sites["b"]["accuracy"]) == (0.9, 0.3)
        assert (pooled["rows"], pooled["accuracy"], warnings) == (20, 0.6, ["when a was in"])


def test_a_record_without_scores_still_serves_a_late_site(tmp_path):
    write_json(tmp_path / "served.json", {"rounds": 3, "sites": {"a": {"rows": 5, "flagged": 2}}})
    sites, pooled, _ = serve(tmp_path / "served.json", "b", right=3)
    assert (sites["a"]["flagged"], sites["a"]["auc"], pooled["rows"]) == (2, None, 10)
