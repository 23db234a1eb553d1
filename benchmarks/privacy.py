"""What privacy costs in accuracy: python benchmarks/privacy.py sums|epsilon|sgd OUT FOLDER... [KEY=VALUE...]

Each folder is a case as in reviewing.py. One whose name ends in `+pair` is that folder with its true labels, of which
40% are moved to the next class, and `+right` moves none.
"""

import itertools
import shutil
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
from reviewing import Case, cases_in

from client import results
from fedlnl import preparation

DRAWS = 5
_NO_REVIEWS = pd.DataFrame(columns=["site", "id", "corrected_label"])
_read_site = preparation.read_site


def summary(case: Case, *words: str, seed: int = 0) -> dict:
    rate = {"pair": 0.4, "right": 0}.get(case.out.name.partition("+")[2])

    def with_pair_noise(path, data, site, has_test_set):
        own = _read_site(path, data, site, has_test_set)
        true = case.truth[case.truth["site"] == site].set_index("id")["true_label"][own.ids].map(data.classes.index)
        labels = (true.to_numpy() + (np.random.default_rng(len(own.ids)).random(len(true)) < rate)) % len(data.classes)
        return replace(own, raw=replace(own.raw, labels=labels), uncorrected=labels)

    with mock.patch.object(preparation, "read_site", _read_site if rate is None else with_pair_noise):
        flagged = []
        with mock.patch.object(results, "write_site_report", lambda out, findings: flagged.append(findings["flagged"])):
            found = replace(case, words=(*words, *case.words)).summary_after(seed, "run", _NO_REVIEWS)
    return found | {"flagged": sum(flagged)}


def draws(case: Case, *words: str) -> str:
    runs = pd.DataFrame(summary(case, *words, seed=seed) for seed in range(DRAWS))
    accuracy, auc = 100 * runs["accuracy"], runs["auc"]
    recall = 100 * min(each["recall"] for details in runs["details"] for each in details["classes"].values())
    return (
        f"accuracy {accuracy.mean():.1f} (worst {accuracy.min():.1f}), AUC {auc.mean():.3f} (worst {auc.min():.3f}), "
        f"lowest recall {recall:.0f}, most flags {runs['flagged'].max()}"
    )


def sums(case: Case) -> None:
    for method in ("fedavg", "fedlnl", "fedlnl_plus", "fedlnl_linear"):
        plain, secure = (summary(case, f"method={method}", f"privacy.secure_sums={each}") for each in (False, True))
        print(f"{case.out.name} {method}: {plain['accuracy']:.2%} plain, {secure['accuracy']:.2%} secure", flush=True)


def epsilon(case: Case) -> None:
    for budget, secure in itertools.product((1, 3), (True, False)):
        found = draws(case, "method=fedlnl_linear", f"privacy.epsilon={budget}", f"privacy.secure_sums={secure}")
        print(f"{case.out.name} ε={budget} {'with' if secure else 'without'} secure sums: {found}", flush=True)


def sgd(case: Case) -> None:
    print(f"{case.out.name} DP-SGD ε=3: {draws(case, 'method=fedavg', 'privacy.epsilon=3')}", flush=True)


if __name__ == "__main__":
    measure = {each.__name__: each for each in (sums, epsilon, sgd)}[sys.argv[1]]
    for case in cases_in(sys.argv[2:]):
        shutil.rmtree(case.out, ignore_errors=True)
        measure(replace(case, folder=case.folder.with_name(case.folder.name.partition("+")[0])))
