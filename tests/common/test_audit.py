import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from client.data.labelled import Review
from client.data.sample import Sample
from client.data.site_data import SiteData
from common.data.rows import Rows
from common.noise import audit
from common.noise.doubts import label_doubts
from common.noise.typical import most_typical


def audit_of(wrong, doubts, rows, rng):
    order = rng.permutation(len(wrong))
    right = wrong[order[:rows]] == 0
    return audit.site_sums(len(wrong), wrong[order[:rows]], doubts[order], right, right)


@pytest.mark.parametrize(("share", "foreseen"), [(0, 0), (0.02, 0.5), (0.4, 0), (0.4, 0.9)])
@pytest.mark.parametrize("rows", [15, 100])
def test_the_ranges_cover_the_truth_for_sites_of_unlike_sizes(share, foreseen, rows):
    rng, sites, covered = np.random.default_rng(0), [], []
    for size, own in ((3000, share), (600, share / 4)):
        wrong = (rng.random(size) < own).astype(float)
        sites.append((wrong, np.where(rng.random(size) < foreseen, wrong, rng.random(size) < 0.2)))
    truth = np.concatenate([wrong for wrong, _ in sites]).mean()
    for _ in range(400):
        total = audit.add_up(audit_of(*site, rows, rng) for site in sites)
        (low, high), (least, most) = audit.share_range(total), audit.accuracy_range(total)
        covered.append([low <= truth <= high, least <= 1 - truth <= most])
    assert np.mean(covered, 0).min() >= 0.93


def test_doubts_that_tell_nothing_give_the_textbook_interval_and_good_ones_a_narrower():
    wrong, rng = (np.arange(100_000) % 3 == 0).astype(float), np.random.default_rng(0)
    plain, helped = (audit_of(wrong, doubts, 200, rng) for doubts in (0 * wrong, wrong))
    exact = binomtest(round(plain.wrong / 500), 200).proportion_ci()
    assert audit.share_range(plain) == pytest.approx(exact, abs=0.002)
    assert np.ptp(audit.share_range(helped)) < np.ptp(exact) / 3


def test_auditing_the_rows_that_it_asks_for_gives_the_width():
    wrong, rng = (np.arange(5000) % 4 == 0).astype(float), np.random.default_rng(0)
    wanted = next(
        each for each in audit.figures(audit_of(wrong, 0 * wrong, 200, rng))["more_rows"] if each["margin"] == 0.03
    )
    later = audit_of(wrong, 0 * wrong, 200 + wanted["wrong_share"], rng)
    assert np.ptp(audit.share_range(later)) / 2 == pytest.approx(0.03, abs=0.003)


def test_an_audit_of_every_row_is_exact():
    wrong = np.array([1.0, 0, 0, 0, 1, 0, 0, 0])
    figures = audit.figures(audit_of(wrong, wrong, 8, np.random.default_rng(0)), corrected=2)
    assert (figures["wrong_share_range"], figures["wrong_left_range"]) == ([0.25, 0.25], [0, 0])


def test_doubts_find_flipped_labels():
    true = torch.arange(300) % 3
    labels = torch.where(torch.arange(300) < 60, (true + 1) % 3, true)
    doubts = label_doubts(4 * torch.eye(3, 20)[true] + torch.randn(300, 20), labels, 3)
    assert ((doubts > 0.5) == (np.arange(300) < 60)).mean() > 0.95


def test_typical_rows_visit_each_cluster_that_is_not_yet_known():
    clusters = torch.arange(60) % 4
    chosen = most_typical(torch.eye(4)[clusters] + 0.01 * torch.randn(60, 4), known=1, wanted=2)
    assert len({0, *clusters[chosen].tolist()}) == 3


def sample(places, wrong=(), queues=None, held_out=0):
    """A site of 100 rows, of which those at these places of the audit's order are reviewed."""
    plain = SiteData(Rows.of(np.zeros((100, 1))), [f"r{row}" for row in range(100)])
    order, labels = Sample(plain).order, np.zeros(100, int)
    labels[order[list(wrong)]] = 1
    named = {plain.ids[order[place]]: name for place, name in (queues or {}).items()}
    review = Review({plain.ids[order[place]]: "x" for place in places}, 0, 0, 0, {}, named)
    return Sample(SiteData(Rows.of(np.zeros((100, 1)), labels), plain.ids, held_out, None, None, review, 0 * labels))


def test_only_the_unbroken_start_is_the_audit():
    assert len(sample([*range(8), 9, 10, 50]).audited) == 8
    assert len(sample(range(4)).audited) == 0
    assert len(sample(range(10), queues={3: "suspects", 7: "audit", 8: "suspects", 9: "next"}).audited) == 8


def test_a_row_keeps_its_turn_when_others_go():
    whole = sample([])
    fewer = Sample(whole.data.take(np.arange(99, 0, -2)))
    assert [fewer.data.ids[row] for row in fewer.order] == [f"r{row}" for row in whole.order if row % 2]


def test_a_list_of_errors_without_confirmations_is_no_sample():
    assert len(sample([*range(6), *range(50, 70)], wrong=range(50, 70)).trusted) == 6
    assert len(sample([*range(6), *range(50, 70)], wrong=range(50, 60)).trusted) == 26


def test_the_rounds_see_many_reviews_and_not_a_few():
    few, many = (sample(range(50, 50 + rows), wrong=range(50, 55)).withhold() for rows in (20, 30))
    assert (few.raw.labels.sum(), few.train.labels.sum(), many.train.labels.sum()) == (5, 0, 5)


def test_the_rounds_do_without_the_audited_rows_but_keep_most_rows():
    whole = sample(range(100), held_out=20)
    aside = whole.set_aside()
    assert (len(aside.train), aside.set_aside, aside.ids[-20:]) == (60, 20, whole.data.ids[-20:])
    assert not {whole.data.ids[row] for row in whole.scoring} & set(aside.ids[:60])
    assert whole.trusted.max() < 80
