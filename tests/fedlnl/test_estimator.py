import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from texts import save_encoder, tickets

import fedlnl
from fedlnl import FederatedClassifier

ROUNDING = dict.fromkeys(
    ("check_methods_sample_order_invariance", "check_methods_subset_invariance"), "they ask for more than 32 bits"
)


@pytest.fixture(scope="module")
def clinic():
    """Returns X, given labels of which 30% of the 10s say 20, and the true ones. The index is in no order."""
    rng = np.random.default_rng(0)
    true = pd.Series(rng.choice([30, 10, 20], 600), index=rng.permutation(600) * 3 + 7)
    X = pd.DataFrame({"size": true + rng.normal(0, 2, 600), "shade": true.map({10: "pale", 20: "=dark", 30: "pale"})})
    X = X.assign(
        seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=600), "D"), flag=rng.random(600) < 0.5
    )
    X = X.assign(size=X["size"].mask(rng.random(600) < 0.03), hospital=rng.choice(["St. Mary's", "north", "test"], 600))
    return X, true.mask((true == 10) & (rng.random(600) < 0.3), 20), true


def test_a_fit_finds_wrong_labels_keeps_the_callers_terms_and_leaves_nothing(clinic, tmp_path, monkeypatch):
    X, y, true = clinic
    for name in ("work", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    before = X.copy()
    model = FederatedClassifier().fit(X, y, sites="hospital")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
    pd.testing.assert_frame_equal(X, before)
    assert model.classes_.tolist() == [10, 20, 30]
    assert model.score(X, true) == model.score(X.drop(columns="hospital"), true) > 0.96
    assert model.transition_[0, 1] == pytest.approx(0.3, abs=0.07)
    issues = model.label_issues_
    assert issues.index.equals(X.index)
    assert (issues["given_label"] == y).all()
    assert (issues["site"] == X["hospital"]).all()
    assert (y != true)[issues["is_label_issue"]].mean() > 0.95
    assert "<iframe" in model.report_._repr_html_()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))
    np.testing.assert_allclose(model.predict_proba(X.iloc[::-7]), model.predict_proba(X)[::-7], atol=1e-5)

    sample = model.audit_queue_.groupby("site").head(15)
    audit = clone(model).fit(X, y, sites="hospital", corrections=true[sample.index]).summary_["audit"]
    assert audit["rows"] == 45
    assert audit["wrong_share_range"][0] < (y != true).mean() < audit["wrong_share_range"][1]


def test_pipelines_and_cross_validation_carry_the_sites(clinic, tmp_path):
    X, _, true = clinic
    pipeline = make_pipeline(StandardScaler(), FederatedClassifier("fedavg", "mlp", rounds=10))
    scores = cross_val_score(pipeline, X[["size"]], true, cv=2, params={"federatedclassifier__sites": X["hospital"]})
    assert scores.min() > 0.85
    kept = FederatedClassifier("fedavg", "linear", 1, out=tmp_path / "run").fit(
        X[["size"]].to_numpy(), true, sites=np.arange(600) % 2
    )
    assert kept.transition_ is None
    assert sorted(path.name for path in (tmp_path / "run/sites").iterdir()) == ["0", "1"]
    assert fedlnl.load(tmp_path / "run").classes == ["10", "20", "30"]


def test_texts_alone_or_beside_numbers(tmp_path):
    settings = {"model.path": save_encoder(tmp_path)[0].partition("=")[2]}
    header, *rows = tickets(160)
    table = pd.DataFrame(rows, columns=header).assign(size=np.arange(160) % 7)
    for X in (table["message"].tolist(), table[["size", "message"]]):
        model = FederatedClassifier(settings=settings).fit(X[:120], table["label"][:120], sites=np.arange(120) % 3)
        assert model.score(X[120:], table["label"][120:]) > 0.9


@pytest.mark.parametrize(
    "labels", [["a", "A"], ["1", "1.0"], ["n/a", "-"], ["", " "], [True, False], ["=1+1", "łagodny"]]
)
def test_any_two_labels_stay_apart(labels):
    X, y = np.arange(40)[:, None] % 2 + np.linspace(0, 0.1, 40)[:, None], np.resize(labels, 40)
    model = FederatedClassifier(model="linear", rounds=3).fit(X, y)
    assert model.predict(X).tolist() == model.label_issues_["given_label"].tolist() == y.tolist()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"sites": "clinic"}, 'no column "clinic"'),
        ({"sites": ["a", "b"]}, "inconsistent numbers of samples"),
        ({"sites": [None] * 600}, "no site"),
        ({"corrections": pd.Series([10], [5])}, "must name rows of X"),
        ({"corrections": pd.Series([11], [7])}, '"11" is not a class'),
    ],
)
def test_a_mistake_is_named(clinic, arguments, reason):
    with pytest.raises(ValueError, match=reason):
        FederatedClassifier().fit(*clinic[:2], **arguments)


@pytest.mark.slow
@parametrize_with_checks([FederatedClassifier()], expected_failed_checks=lambda _: ROUNDING)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
