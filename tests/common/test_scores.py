import numpy as np
import pytest
from scipy.special import expit, ndtr, softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from common.scores.card import class_balance, positive_class, score_rows, score_tally
from common.scores.comparison import compare
from common.scores.intervals import Estimate, difference, wilson
from common.scores.tally import ScoreTally


def of_two(chances):
    return np.float32([1 - np.asarray(chances), chances]).T


def score(labels, probs, positive=None, size=97):
    batches = [(labels[at : at + size], probs[at : at + size]) for at in range(0, len(labels), size)]
    return score_rows(lambda: batches, probs.shape[1], positive)


def test_six_rows_by_hand():
    card, _ = score(np.array([0, 0, 0, 0, 1, 1]), of_two([0.02, 0.08, 0.3, 0.62, 0.3, 0.95]), positive=1, size=4)
    assert card["auc"] == pytest.approx((2.5 + 4) / 8)
    assert card["average_precision"] == pytest.approx((1 + 2 / 4) / 2)
    assert card["calibration_error"] == pytest.approx((0.1 + 0.4 + 0.62 + 0.05) / 6)
    assert (card["accuracy"], card["balanced_accuracy"]) == pytest.approx((4 / 6, (3 / 4 + 1 / 2) / 2))
    table = {row["threshold"]: (row["sensitivity"], row["specificity"]) for row in card["thresholds"]}
    assert (table[0.3], table[0.5], table[0.7]) == ((1, 0.5), (0.5, 0.75), (0.5, 1))


def test_above_two_classes_calibration_is_of_the_first_choice():
    card, _ = score(np.array([0, 2, 1]), np.float32([[0.84, 0.1, 0.06], [0.1, 0.86, 0.04], [0.3, 0.45, 0.25]]))
    assert card["calibration_error"] == pytest.approx((0.7 + 0.55) / 3)


def test_intervals_by_hand():
    assert wilson(0, 10) == pytest.approx((0, 0, 3.8415 / 13.8415), abs=1e-4)
    first, second = Estimate(*np.array([0.8, 0.77, 0.81])), Estimate(*np.array([0.6, 0.48, 0.64]))
    assert difference(first, second, 0) == pytest.approx((0.2, 0.15, 0.2 + np.hypot(0.01, 0.12)))
    assert difference(first, second, 1) == pytest.approx((0.2, 0.19, 0.31))


@pytest.mark.parametrize("classes", [2, 7])
def test_ranks_are_scikit_learn_s_with_ties_tiny_probabilities_and_an_absent_class(classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(max(1, classes - 2), size=900) + (rng.random(900) < 0.03)
    logits = (np.eye(classes)[labels] + rng.normal(size=(900, classes))).round(1)
    probs = softmax(logits + 25 * np.eye(classes)[0], 1).astype(np.float32)
    card, _ = score(labels, probs, 1 if classes == 2 else None)
    for name, reference in (("auc", roc_auc_score), ("average_precision", average_precision_score)):
        expected = [reference(labels == each, probs[:, each]) for each in ([1] if classes == 2 else range(6))]
        assert card[name] == pytest.approx(np.mean(expected))


def test_the_sites_tallies_add_up_to_nearly_the_exact_scores_of_a_rare_class():
    rng = np.random.default_rng(0)
    chances = expit(rng.normal(-5, 1.2, 20_000))
    labels, probs, total = (rng.random(20_000) < chances).astype(int), of_two(chances), ScoreTally.empty(2)
    for site in (slice(3000), slice(3000, None)):
        total.add(score(labels[site], probs[site], 1, 5000)[1])
    exact, pooled = score(labels, probs, 1, 5000)[0], score_tally(total, 1)
    assert pooled["thresholds"] == exact["thresholds"]
    for name, tolerance in (("auc", 0.005), ("average_precision", 0.01), ("calibration_error", 0.001)):
        assert pooled[name] == pytest.approx(exact[name], abs=tolerance)


def test_rows_of_one_label_have_no_auc():
    card, _ = score(np.zeros(3, int), of_two([0.1, 0.2, 0.7]), 1)
    assert (card["auc"], card["auc_range"], card["thresholds"], card["accuracy"]) == (None, None, [], 2 / 3)


def test_the_class_balance():
    assert [positive_class(np.array(rows)) for rows in ([5, 95], [95, 5], [5, 5], [1, 2, 3])] == [0, 1, 1, None]
    counts = [95, 5], [55, 45], [10] * 9 + [1], [10, 12, 8]
    assert [class_balance(np.array(rows))["imbalanced"] for rows in counts] == [True, False, True, False]


@pytest.mark.parametrize("counts", [(150, 15), (40, 30, 10)])
def test_the_intervals_of_auc_and_of_a_gain_cover_the_truth_and_are_not_idly_wide(counts):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    signal, draws = np.eye(len(counts))[labels], []
    for _ in range(300):
        shared = 1.5 * signal + rng.normal(size=signal.shape)
        alone = shared + 0.75 * rng.normal(size=signal.shape)
        probs = (ndtr(each / 3).astype(np.float32) for each in (shared, alone))
        draws.append(compare(labels, *probs, 1 if len(counts) == 2 else None)["auc"])
    better, worse = ndtr(1.5 / 2**0.5), ndtr(1.5 / 1.25 / 2**0.5)
    for name, truth in (("shared", better), ("gain", better - worse)):
        low, high = np.array([draw[f"{name}_range"] for draw in draws]).T
        assert np.mean((low <= truth) & (truth <= high)) > 0.92
        assert np.mean(high - low) < 1.8 * 3.92 * np.std([draw[name] for draw in draws])
