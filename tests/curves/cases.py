"""Short seeded runs of every method, whose training losses are stored in losses.json.

After a change that is meant to alter a method's maths, store them again: python tests/curves/cases.py
"""

import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import draft, metrics, model_for, people, train, train_sites, write_table

from server.strategies import STRATEGIES

STORED = Path(__file__).with_name("losses.json")
UNEQUAL_SITES = "partition=dirichlet", "partition.sites=4", "federation.sites_per_round=3", "data.rows=500"
CASES = {method: (f"method={method}", model_for(method, "mlp"), "federation.rounds=10") for method in STRATEGIES}
CASES |= {
    f"{method}, cnn": (f"method={method}", "model=cnn", "federation.rounds=3", "train.epochs=1")
    for method in ("dividemix", "fedavg", "fedlsr", "flrd")
}
CASES |= {
    "capped shares": ("federation.rounds=10", "federation.max_site_share=0.35"),
    "cosine with adamw": ("federation.rounds=6", "train.schedule=cosine", "train.optimizer=adamw", "train.lr=0.002"),
    "damaged pictures": ("method=fedavg", "noise=attribute", "noise.rate=0.3"),
    "table, fedlnl_plus": ("method=fedlnl_plus", "model=mlp", "federation.rounds=10"),
    "table, fedlnl_linear": ("method=fedlnl_linear", "federation.rounds=10"),
}


def losses(case, folder):
    if case.startswith("table"):
        sites = [write_table(folder / f"{seed}.csv", people(60 + 50 * seed, seed, 0.2)[0]) for seed in range(3)]
        run = train_sites(draft(folder, *sites), folder / "run", *CASES[case])
    else:
        run = train(folder / "run", *UNEQUAL_SITES, *CASES[case])
    return [line["train_loss"] for line in metrics(run.folder)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = (f" {json.dumps(case)}: {json.dumps(losses(case, Path(scratch, case)))}" for case in CASES)
        STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
