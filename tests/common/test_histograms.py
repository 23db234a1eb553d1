import numpy as np
import pytest

from common.data.histograms import Histogram, count_between, first_edges, wild_values

NORMAL = np.random.default_rng(0).normal(size=2000)


def surveyed(values):
    """Return what the server learns from counts alone, and how many exchanges that took."""
    edges = first_edges(np.nanmean(values), np.nanstd(values) or 1)
    for passes in range(1, 11):  # noqa: B007
        histogram = Histogram(edges, count_between(values, edges))
        if len(finer := histogram.finer_edges()) == len(edges):
            break
        edges = finer
    return histogram.summary(), passes


def test_a_summary_by_hand():
    centre, scale, knots, _ = Histogram.of(np.array([1, 2, 4, np.nan, 9, 1000])).summary()
    assert (centre, scale) == (4, 1.48 * 3)
    assert knots.tolist() == [1, 1, 1, 1, 2, 2, 4, 9, 9, 1000, 1000, 1000, 1000]


def test_a_value_that_most_rows_share_weighs_an_eighth():
    summary = Histogram.of(np.r_[np.zeros(9300), 1 + np.arange(700.0)]).summary()
    assert summary.knots[4:10] == pytest.approx([100, 200, 300, 400, 500, 600], abs=10)


@pytest.mark.parametrize(
    ("values", "centre", "scale", "most_passes"),
    [
        (NORMAL, 0, 1, 3),
        (np.r_[NORMAL, 1e30], 0, 1, 8),
        (np.r_[NORMAL, [999] * 3000], 0.2, 1.2, 6),
        (1.7e9 + (15 * NORMAL).round(), 1.7e9, 15, 3),
        (np.r_[1.7e12 + 1000 * NORMAL, -1, 1e30], 1.7e12, 1000, 10),
        (np.r_[NORMAL > 1, [999] * 100], 1, 1.48, 6),
        (np.full(50, 0.1), 0.1, 1, 2),
    ],
)
def test_counts_find_the_centre_and_the_scale_whatever_else_a_column_holds(values, centre, scale, most_passes):
    summary, passes = surveyed(values)
    assert summary.centre == pytest.approx(centre, abs=0.25 * scale)
    assert summary.scale == pytest.approx(scale, rel=0.3)
    assert passes <= most_passes


def test_a_lone_wild_value_is_in_no_figure():
    summary, _ = surveyed(np.r_[NORMAL[:100], 31337.25])
    assert abs(summary.knots).max() < 31337.25


def test_only_values_beyond_a_gap_are_wild():
    assert np.flatnonzero(wild_values(np.r_[999, NORMAL, np.nan, -1e30])).tolist() == [0, 2002]
    for harmless in (np.exp(2 * NORMAL), np.r_[np.zeros(100), 1, 1, 3], np.ones(5), np.full(3, np.nan)):
        assert not wild_values(harmless).any()
