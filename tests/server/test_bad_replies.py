"""Real sites, whose replies are corrupted on their way to the server."""

import numpy as np
import pytest
from flwr.app import Array
from support import metrics, model_bytes, train

from client.trainers import FedLNLTrainer
from common.errors import FedLNLError
from fedlnl.runtimes import local
from fedlnl.runtimes.local import FIRST_NODE_ID


@pytest.fixture
def corrupt(monkeypatch):
    def install(change, sites=(1,), kind="train", from_round=0):
        honest_sites = local.local_sites

        def corrupt_sites(workspace, worker):
            def answer(message):
                reply = honest_sites(workspace, worker)(message)
                chosen = message.metadata.dst_node_id - FIRST_NODE_ID in sites and message.metadata.message_type == kind
                if chosen and reply.content["envelope"].get("round", 0) >= from_round:
                    change(reply.content)
                return reply

            return answer

        monkeypatch.setattr(local, "local_sites", corrupt_sites)

    return install


def put(record, name, value):
    return lambda content: content[record].__setitem__(name, Array(value) if isinstance(value, np.ndarray) else value)


NAN_BIAS = put("weights", "3.bias", np.full(10, np.nan, np.float32))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (NAN_BIAS, "NaN"),
        (put("weights", "3.bias", np.zeros(11, np.float32)), "has shape (11,)"),
        (put("weights", "3.bias", np.zeros(10, np.float64)), "is not float32"),
        (put("weights", "3.bias", np.full(10, 1e30, np.float32)), "outside"),
        (put("weights", "3.bias", Array("float32", (10,), "numpy.ndarray", b"junk")), "cannot be decoded"),
        (put("weights", "extra", np.zeros(1, np.float32)), "expected names"),
        (put("arrays", "pairs", -np.ones((10, 10), np.float32)), "outside 0 to"),
        (put("arrays", "pairs", np.full((10, 10), 2, np.float32)), "counts more rows than it has"),
        (put("values", "rows", 1), "counts more rows than it has"),
        (lambda content: content.pop("arrays"), "expected names"),
        (put("values", "rows", 10**8), "that it declared"),
        (put("values", "rows", -5), "that it declared"),
        (put("values", "loss", float("nan")), "NaN"),
        (put("envelope", "round", 99), "another job or round"),
    ],
)
def test_a_bad_reply_is_left_out_and_logged_by_name(tmp_path, corrupt, change, reason):
    corrupt(change)
    train(tmp_path, "federation.rounds=1")
    (line,) = [line for line in (tmp_path / "train.log").read_text().splitlines() if "left out" in line]
    assert "site-1" in line
    assert reason in line
    assert metrics(tmp_path)[0]["replies"] == 2


def test_too_few_replies_end_the_run_and_lose_nothing(tmp_path, corrupt, monkeypatch):
    train(tmp_path / "whole", "federation.rounds=3")
    corrupt(NAN_BIAS, sites=(0, 2), from_round=3)
    with pytest.raises(FedLNLError, match=r"Round 3 has too few good replies: 1.*round 2 is intact") as failure:
        train(tmp_path / "broken", "federation.rounds=3")
    assert failure.value.exit_code == 1
    monkeypatch.undo()
    train(tmp_path / "broken", "federation.rounds=3")
    assert model_bytes(tmp_path / "broken") == model_bytes(tmp_path / "whole")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (put("values", "classes", "other"), "another class list"),
        (put("values", "protocol", 99), "Upgrade fedlnl at the server"),
        (put("values", "protocol", 1), "Upgrade fedlnl at the site"),
        (put("arrays", "sums", np.array([np.inf])), "NaN or infinity"),
    ],
)
def test_a_site_that_does_not_fit_is_refused_by_name(tmp_path, corrupt, change, reason):
    corrupt(change, kind="query.hello")
    with pytest.raises(FedLNLError, match="did not join: site-1"):
        train(tmp_path)
    assert "site-1 cannot join" in (log := (tmp_path / "train.log").read_text())
    assert reason in log


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (put("tally", "hits", np.full(10, 400, np.int32)), "does not add up"),
        (put("tally", "hits", np.full(10, -1, np.int32)), "outside 0 to"),
    ],
)
def test_a_bad_tally_costs_a_site_only_its_scores(tmp_path, corrupt, change, reason):
    corrupt(change, kind="query.finish")
    sites = train(tmp_path, "federation.rounds=1").summary["details"]["sites"].values()
    assert [(site["auc"] is None, site["flagged"] is None) for site in sites] == [
        (False, False),
        (True, False),
        (False, False),
    ]
    assert reason in (tmp_path / "train.log").read_text()


def test_the_text_of_a_site_s_exception_stays_there(tmp_path, monkeypatch):
    def fail(self, batch):
        raise ValueError("patient-0042.png")

    monkeypatch.setattr(FedLNLTrainer, "batch_loss", fail)
    with pytest.raises(FedLNLError, match="failed with ValueError") as failure:
        train(tmp_path, "method=fedlnl")
    assert "patient" not in str(failure.value)
