import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from client.trainers.fedlnl_plus import site_confusions
from common import anchors


def tally(pairs, tight=None, tight_agreeing=None):
    pairs = np.array(pairs, np.float32)
    tight, agreeing = np.array(tight or pairs.sum(1)), np.array(tight_agreeing or pairs.diagonal())
    return anchors.Tally(pairs, tight, agreeing, pairs.sum(1), pairs.sum(1), pairs.sum(1), pairs.sum(0))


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


def test_the_gap_of_a_small_class_is_the_pooled_one():
    gap = anchors.agreement_gap(tally([[79, 20], [0, 0]], tight=[100, 0], tight_agreeing=[90, 0]))
    assert gap.tolist() == pytest.approx([0.1, 0.1])


def test_a_confusion_that_goes_both_ways_is_clear_only_if_the_surest_rows_show_it_too():
    shares = np.array([[0.8, 0.2], [0.15, 0.85]])
    assert anchors.clear_cells(shares, np.array([0.1, 0.1])).tolist() == [[True, False], [False, True]]
    assert anchors.clear_cells(shares, np.zeros(2)).all()
    assert anchors.clear_cells(np.array([[0.8, 0.2], [0.01, 0.99]]), np.array([0.1, 0.1]))[0, 1]


@pytest.mark.parametrize(
    ("gap", "row"), [(0, [0.48, 0.32, 0.1, 0.1]), (0.06, [0.54, 0.36, 0.05, 0.05]), (0.22, [0.7, 0.3, 0, 0])]
)
def test_the_model_s_errors_come_out_of_the_faint_cells_first(gap, row):
    shares = np.vstack([[0.48, 0.32, 0.1, 0.1], np.eye(4)[1:]])
    estimate = anchors.without_model_errors(shares, np.full(4, gap), reach=1)
    assert estimate[0].tolist() == pytest.approx(row, abs=1e-4)
    assert estimate[1:].tolist() == np.eye(4)[1:].tolist()


def test_shares_of_wrong_labels_by_hand():
    counted = tally([[45, 55], [20, 80]])
    assert anchors.wrong_share(counted, np.array([0.9, 0.8])) == pytest.approx(1 - (50 + 100) / 200)
    assert anchors.scattered_share(counted, np.array([[0.5, 0.5], [0, 1]])) == pytest.approx(1 - 125 / 150)


def test_no_class_can_be_absorbed():
    assert anchors.below_diagonal(np.array([[0.25, 0.75], [0.1, 0.9]])) == pytest.approx(
        np.array([[0.25, 0.2], [0.1, 0.9]])
    )
    assert anchors.revival(np.array([9, 50]), np.array([99, 20])).tolist() == pytest.approx([0.001, 1])


def test_a_site_adds_its_own_confusion_but_none_for_a_class_that_it_lacks():
    counted = tally([[52, 40, 0], [0, 90, 0], [30, 0, 0]])._replace(mass=np.full(3, 200))
    own = site_confusions(counted, np.eye(3), np.zeros(3))
    assert own == pytest.approx(np.array([[0.6, 0.4, 0], [0, 1, 0], [0, 0, 1]]))


@given(st.integers(2, 6), st.integers(1, 40), st.integers(0, 999))
def test_any_rows_give_finite_matrices_whose_rows_sum_to_one(classes, rows, seed):
    rng = np.random.default_rng(seed)
    predicted, labels, margins = *rng.integers(classes, size=(2, rows)), rng.exponential(size=rows)
    ranks = anchors.confidence_ranks(margins, predicted, np.ones(classes))
    counted = anchors.tally_rows(predicted, ranks, labels, margins, rng.dirichlet([1] * classes) * rows)
    shares, gap = anchors.pair_shares(counted), anchors.agreement_gap(counted)
    clear = anchors.row_shares(shares * anchors.clear_cells(shares, gap))
    for matrix in (anchors.without_model_errors(shares, gap, 1.5), site_confusions(counted, clear, gap)):
        assert matrix.min() >= 0
        assert matrix.sum(1) == pytest.approx(1, abs=1e-5)
    assert 0 <= anchors.scattered_share(counted, clear) <= 1
