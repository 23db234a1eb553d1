import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.noise import anchors, correction


def tally(pairs, tight=None, tight_agreeing=None):
    pairs = np.array(pairs, np.float32)
    tight, agreeing = np.array(tight or pairs.sum(1)), np.array(tight_agreeing or pairs.diagonal())
    return anchors.AnchorTally(pairs, tight, agreeing, pairs.sum(1), pairs.sum(1), pairs.sum(1), pairs.sum(0))


def test_margins_tell_rows_apart_whose_probability_rounds_to_one():
    predicted, margins = anchors.top_margins(
        torch.tensor([[0.1, 0.8, 0.1], [1, 1e-30, 1e-30], [1e-20, 1e-20, 1]]).log()
    )
    assert predicted.tolist() == [1, 0, 2]
    assert margins.tolist() == pytest.approx(-np.log([0.2, 2e-30, 2e-20]))


def test_a_hard_class_gets_anchors_too():
    ranks = anchors.confidence_ranks(np.array([9.0, 12, 0.5, 3]), np.array([0, 0, 1, 1]), np.array([10, 1]))
    assert ranks.tolist() == [3 / 8, 5 / 8, 1 / 8, 7 / 8]


def test_a_tally_by_hand():
    rows = np.array([0, 0, 1]), np.array([1, 0.5, 0.5]), np.array([1, 0, 1]), np.array([4.0, 2, 1])
    found = anchors.tally_rows(*rows, mass=np.array([2, 1]))
    assert [each.tolist() for each in found] == [
        [[1 / 8, 1], [0, 1 / 8]],
        [1 + 2**-12, 2**-12],
        [2**-12, 2**-12],
        [2, 1],
        [6, 1],
        [2, 1],
        [1, 2],
    ]


def test_a_class_that_is_never_predicted_takes_the_overall_margin():
    assert anchors.usual_margins(np.array([6.0, 2, 0]), np.array([1, 3, 0])) == pytest.approx([4, 1, 2], abs=1e-5)


def test_a_confusion_is_clear_only_if_it_does_not_go_both_ways():
    assert correction.clear_confusions(np.array([[0.8, 0.2], [0.15, 0.85]])).tolist() == np.eye(2).tolist()
    assert correction.clear_confusions(np.array([[0.8, 0.2], [0.01, 0.99]])).tolist() == [[0.8, 0.2], [0, 1]]


def test_the_scattered_share_by_hand():
    counted = tally([[45, 55], [20, 80]])
    assert correction.scattered_share(counted, np.array([[0.5, 0.5], [0, 1]])) == pytest.approx(1 - 125 / 150)


def test_no_class_can_be_absorbed():
    assert correction.below_diagonal(np.array([[0.25, 0.75], [0.1, 0.9]])) == pytest.approx(
        np.array([[0.25, 0.2], [0.1, 0.9]])
    )
    assert correction.revival(np.array([9, 50]), np.array([99, 20])).tolist() == pytest.approx([0.001, 1])


@pytest.mark.parametrize(("passes", "allowance", "mixed"), [(0, 0, 0), (1, 0.15, 0), (2.5, 0.3, 0.075), (9, 0.3, 0.15)])
def test_scattered_errors_are_allowed_for_as_the_model_meets_its_rows_again(passes, allowance, mixed):
    counted = tally([[270, 30], [10, 90]])._replace(labelled=np.array([299, 99]))
    planned = correction.plan_correction(counted, passes, smoothing=3, mixup=0.5)
    expected = 0.99 * ((1 - allowance) * np.eye(2) + allowance * np.array([0.75, 0.25])) + 0.005
    assert planned.matrix == pytest.approx(expected, abs=1e-5)
    assert planned.most_mixed == pytest.approx(mixed)


@given(st.integers(2, 6), st.integers(1, 40), st.integers(0, 999))
def test_any_rows_give_a_matrix_whose_rows_sum_to_one(classes, rows, seed):
    rng = np.random.default_rng(seed)
    predicted, labels, margins = *rng.integers(classes, size=(2, rows)), rng.exponential(size=rows)
    ranks = anchors.confidence_ranks(margins, predicted, np.ones(classes))
    counted = anchors.tally_rows(predicted, ranks, labels, margins, rng.dirichlet([1] * classes) * rows)
    matrix = correction.plan_correction(counted, 3, 3, 0.7).matrix
    assert matrix.min() > 0
    assert matrix.sum(1) == pytest.approx(1, abs=1e-5)
