import itertools
import json
import struct

import numpy as np
import pytest
import safetensors.torch
import torch
from flwr.app import ArrayRecord, Error, Message
from private import IN_EVERY_HELLO, SECURE, SITES, listening, tables
from scipy.stats import chisquare
from support import metrics, model_bytes, model_for, read_rows, train, train_sites, write_table

import fedlnl
from client.trainers import FedLNLTrainer
from common.errors import FedLNLError, InputError
from common.protocol.messages import values_in, view_of
from fedlnl.reports.closing import closing_summary
from fedlnl.runtimes.local import FIRST_NODE_ID

PLANTED = 731904.28125


def assert_alike(one, other):
    first, second = (safetensors.torch.load(model_bytes(run.folder)) for run in (one, other))
    for name in first:
        torch.testing.assert_close(first[name], second[name], atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("method", ["fedavg", "fedlnl", "fedlnl_plus", "fedlnl_linear", "s_adaptation"])
def test_the_model_is_the_plain_runs(tmp_path, method):
    words = f"method={method}", model_for(method, "mlp"), "partition=dirichlet", "federation.rounds=4", "data.rows=400"
    plain, secure = train(tmp_path / "plain", *words), train(tmp_path / "secure", *words, SECURE)
    assert_alike(plain, secure)
    assert secure.summary["wrong_share"] == pytest.approx(plain.summary["wrong_share"], abs=0.003)
    assert secure.summary["privacy"] == {"secure_sums": True, "epsilon": None, "delta": None}
    assert plain.summary["privacy"]["secure_sums"] is False


def test_batch_norm_and_thirty_sites_all_in_every_round(tmp_path):
    words = "method=fedavg", "model=cnn", "partition.sites=30", "federation.rounds=1"
    secure = train(tmp_path / "secure", *words, SECURE)
    assert metrics(secure.folder)[0]["replies"] == 30
    assert_alike(secure, train(tmp_path / "plain", *words, "federation.sites_per_round=30"))


def test_scores_audits_and_the_refit_are_summed_and_a_sites_own_stay_with_it(tmp_path):
    config, words = tables(tmp_path), ["method=fedlnl_plus", "model=mlp"]
    first = train_sites(config, tmp_path / "first", *words).folder
    for site in SITES[:2]:
        ids = [row["id"] for row in read_rows(first / "sites" / site / "audit.csv")[:20]]
        reviews = [["id", "corrected_label"], *([each, ["well", "ill"][int(each[-1]) % 2]] for each in ids)]
        words.append(f"data.corrections.{site}={write_table(tmp_path / f'{site}-reviews.csv', reviews)}")
    plain, secure = (
        train_sites(config, tmp_path / "plain", *words),
        train_sites(config, tmp_path / "secure", *words, SECURE),
    )
    for key in ("accuracy", "auc", "calibration_error", "wrong_share"):
        assert secure.summary[key] == pytest.approx(plain.summary[key], abs=1e-3)
    for key in ("rows", "stands_for", "wrong_share", "wrong_share_range", "wrong_left", "accuracy"):
        assert secure.summary["audit"][key] == pytest.approx(plain.summary["audit"][key], abs=1e-3)
    assert secure.summary["reviews"]["refit_rows"] == plain.summary["reviews"]["refit_rows"] > 30
    assert secure.summary["details"]["totals"]["rows"] == 300
    for name, site in secure.summary["details"]["sites"].items():
        assert {key for key, value in site.items() if value is not None} == {"finished"}
        own = json.loads((secure.folder / "sites" / name / "scores.json").read_text())
        assert own["rows"] == plain.summary["details"]["sites"][name]["rows"]
    assert "of 300 labels are flagged" in (text := closing_summary(secure.summary, secure.folder))
    assert "did not get the final model" not in text
    assert "the server sees only totals" in (secure.folder / "report.html").read_text()


def with_one_persons_value(site, table):
    for number, row in enumerate(table[1:]):
        row[3] = str(PLANTED) if (site, number) == ("south", 3) else ""
    return table


def received_bytes(reply):
    if reply.has_error():
        return reply.error.reason.encode()
    records = reply.content.values()
    parts = (
        b"".join(a.data for a in each.values()) if isinstance(each, ArrayRecord) else repr(each).encode()
        for each in records
    )
    return b"".join(parts)


def holds_planted(content):
    return any(each in content for each in (b"731904.2", struct.pack("<d", PLANTED), struct.pack("<f", PLANTED)))


def test_all_that_the_server_receives_through_retries_and_restarts(tmp_path, monkeypatch):
    config, words = (
        tables(tmp_path, change=with_one_persons_value),
        ("method=fedlnl_plus", "model=mlp", "federation.rounds=3"),
    )
    whole = train_sites(config, tmp_path / "whole", *words, SECURE)
    with monkeypatch.context() as patch:
        heard = listening(patch)
        train_sites(config, tmp_path / "plain", *words)
        assert any(holds_planted(received_bytes(reply)) for _, reply in heard), "the search must be able to find it"
    count = itertools.count(1)

    def unreliable(request, answer):
        reply, number = answer(request), next(count)
        if number % 41 == 0:
            raise KeyboardInterrupt
        if number % 17 == 0 and "summand" in request.content:
            return Message(Error(2, "it has disconnected"), reply_to=request)
        return answer(request) if number == 5 else reply  # as when a worker dies, and another takes its request

    heard, restarts = listening(monkeypatch, unreliable), 0
    while not (tmp_path / "run" / "summary.json").exists():
        try:
            train_sites(config, tmp_path / "run", *words, SECURE)
        except KeyboardInterrupt:
            restarts += 1
    assert restarts >= 1
    assert model_bytes(tmp_path / "run") == model_bytes(whole.folder)
    assert "it has used that mask before" in {reply.error.reason for _, reply in heard if reply.has_error()}

    masked = []
    for request, reply in heard:
        assert not holds_planted(received_bytes(reply))
        if reply.has_error():
            continue
        assert set(reply.content) <= {"values", "envelope", "summand"}
        of_the_bundle = IN_EVERY_HELLO | {"key", "shares_noise"}
        assert set(values_in(reply.content)) <= (of_the_bundle if "hello" in request.metadata.message_type else set())
        masked += [view_of(each) for each in reply.content.get("summand", {}).values()]
    assert len(masked) > 100
    for each in (*(each for each in masked if len(each) > 2_000), np.concatenate(masked)):
        assert chisquare(np.bincount(each, minlength=256)).pvalue > 1e-9
    # Under one mask, two messages would share each word's upper bytes, and every word that had not changed.
    words = np.concatenate([each[: len(each) // 8 * 8].view(np.uint64) for each in masked])
    assert len(np.unique(words)) == len(words)
    assert len(np.unique(firsts := [each[:4].tobytes() for each in masked])) >= len(firsts) - 1
    for path in filter(lambda path: path.is_file() and "sites" not in path.parts, (tmp_path / "run").rglob("*")):
        assert not holds_planted(path.read_bytes()), path
    assert "withheld them and the model has not learned them: visits" in " ".join(whole.summary["details"]["warnings"])
    assert not list((tmp_path / "run").rglob("masks.key"))


def test_a_class_of_one_person_is_withheld_and_still_listed(tmp_path, monkeypatch):
    def with_a_rare_class(site, table):
        table[1][-1] = "rare" if site == "west" else table[1][-1]
        return table

    config = tables(tmp_path, change=with_a_rare_class, test=True)
    run = train_sites(config, tmp_path / "run", "data.classes=[ill,well,rare]", "method=fedlnl_linear", SECURE)
    (warning,) = [each for each in run.summary["details"]["warnings"] if "rare" in each]
    assert "withheld" in warning
    assert run.summary["details"]["totals"]["rows"] == 299
    assert "rare" in {row["given_label"] for row in read_rows(run.folder / "sites/west/label_issues.csv")}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        *(
            ([f"method={method}"], f"method={method} needs each site's own reply")
            for method in ("flrd", "fedcorr", "fednoro", "rofl")
        ),
        (["partition.sites=2"], "at least 3 sites"),
        (["partition.sites=101"], "100 at most"),
        (["federation.max_site_share=0.5"], "max_site_share needs each site's size"),
    ],
)
def test_what_secure_sums_cannot_do_is_refused_before_any_work(tmp_path, words, reason):
    with pytest.raises(InputError, match=reason):
        train(tmp_path / "run", SECURE, *words)
    assert not (tmp_path / "run").exists()


def test_a_site_checks_its_own_reply(tmp_path, monkeypatch):
    monkeypatch.setattr(FedLNLTrainer, "reply_arrays", lambda self: {"concentration": -self.concentration})
    with pytest.raises(FedLNLError, match=r'stopped at site-0: "concentration" .* has values outside 0'):
        train(tmp_path, SECURE, "method=fedlnl")


def test_a_run_that_diverges_ends_with_its_remedy(tmp_path):
    with pytest.raises(FedLNLError, match=r"lower train\.lr"):
        train(tmp_path, SECURE, "method=fedavg", "train.lr=1000")


def test_a_total_whose_masks_do_not_cancel_is_never_used(tmp_path, monkeypatch):
    def other_nonce(request, answer):
        if request.metadata.message_type == "train" and request.metadata.dst_node_id == FIRST_NODE_ID:
            request.content["summand"] = request.content["summand"].__class__(
                {**request.content["summand"], "nonce": "0" * 32}
            )
        return answer(request)

    listening(monkeypatch, other_nonce)
    with pytest.raises(FedLNLError, match="masks do not cancel"):
        train(tmp_path, SECURE)


def test_a_server_that_asks_for_a_plain_reply_gets_none(tmp_path, monkeypatch):
    def plainly(request, answer):
        request.content.pop("summand", None)
        return answer(request)

    listening(monkeypatch, plainly)
    with pytest.raises(FedLNLError, match="only parts of totals"):
        train(tmp_path, SECURE)


def test_a_resume_notices_changed_data_without_being_sent_a_hash(tmp_path):
    config = tables(tmp_path)
    train_sites(config, tmp_path / "run", SECURE)
    assert train_sites(config, tmp_path / "run", SECURE, "federation.rounds=3").summary["rounds"] == 3
    (tmp_path / "west.csv").write_text((tmp_path / "west.csv").read_text().replace("well", "ill", 1))
    with pytest.raises(InputError, match="Changed since: the data of west"):
        train_sites(config, tmp_path / "run", SECURE, "federation.rounds=4")


def test_a_model_records_its_training(tmp_path):
    run = train(tmp_path, SECURE)
    card = fedlnl.load(run).training
    assert (card["method"], card["rounds"], card["sites"]) == ("fedlnl_plus", 2, ["site-0", "site-1", "site-2"])
    assert card["scores"]["accuracy"] == run.accuracy
    assert card["scores"]["auc"] == run.summary["auc"]
    assert card["versions"]["fedlnl"] == fedlnl.__version__
    assert abs(np.datetime64(card["date"]) - np.datetime64("today")) <= np.timedelta64(1, "D")
    assert card["privacy"]["secure_sums"]
