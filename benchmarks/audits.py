"""How often the audit's 95% intervals cover the truth, in 1,000 simulated audits of each size.

python benchmarks/audits.py OUT FOLDER... [KEY=VALUE...]

The cases are those of reviews.py, each also with all its labels right. Each audit draws new rows, and scores the first
run's model: its true accuracy is that on all the sites' rows. The exit code is 1 if any coverage is under 93%.
"""

import sys

import numpy as np
import torch
from measuring import print_header, print_row
from reviewing import Case, cases_in

from common.noise import audit
from common.noise.doubts import label_doubts

DRAWS, SIZES, LEAST_COVERAGE = 1000, (30, 100, 300), 0.93


def simulate(case: Case, labels: str) -> bool:
    (rows, features), random, sites = case.rows, np.random.default_rng(1), {}
    for site, own in rows.groupby("site"):
        doubts = label_doubts(features[own.index], torch.tensor(own[labels].to_numpy()), rows["true"].max() + 1)
        sites[site] = (own[labels] != own["true"]).to_numpy(float), doubts, (own["predicted"] == own["true"]).to_numpy()
    parts = [list(sites), *([site] for site in sites)]
    truths = [[np.concatenate([sites[site][each] for site in part]).mean() for each in (0, 2)] for part in parts]
    all_met = True
    for size in SIZES:
        ranges = np.full((DRAWS, len(parts), 2, 2), np.nan)
        for draw in range(DRAWS):
            sums = {}
            for site, count in case.shares_of(size).items():
                (wrong, doubts, right), count = sites[site], max(count, audit.FEWEST_ROWS)
                audited = (order := random.permutation(len(wrong)))[:count]
                sums[site] = audit.site_sums(len(wrong), wrong[audited], doubts[order], right[audited], right[audited])
            for place, part in enumerate(parts):
                total = audit.add_up(sums[site] for site in part)
                ranges[draw, place] = audit.share_range(total), audit.accuracy_range(total)
        covered = ((ranges[..., 0] <= np.add(truths, 1e-9)) & (np.subtract(truths, 1e-9) <= ranges[..., 1])).mean(0)
        margins = 100 * np.diff(ranges[:, 0])[..., 0].mean(0) / 2
        cells = (f"{covered[0, each]:.1%}, {covered[1:, each].min():.1%}, ±{margins[each]:.1f}" for each in range(2))
        print_row(f"`{case.folder.name}`", f"{truths[0][0]:.0%}", size, *cells)
        all_met &= covered.min() >= LEAST_COVERAGE
    return all_met


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print_header("Set", "Wrong", "Rows", *(f"{name}: covered, worst site, margin" for name in ("Share", "Accuracy")))
    sys.exit(not all([simulate(case, labels) for case in cases_in(sys.argv[1:]) for labels in ("given", "true")]))  # noqa: C419
