"""What the benchmarks of reviews share: a case's first run, and the true labels as its reviewer."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch

import fedlnl
from client.review import label_issues
from common.data.rows import Rows, Store
from common.files import read_json
from common.models.features import Extractor
from common.models.saved_model import SavedModel
from fedlnl import preparation
from fedlnl.config.resolve import resolve_settings
from fedlnl.onboarding.init import write_config
from fedlnl.preparation import prepare
from server.checkpoints import CheckpointFolder

_PLAIN = "federation.train_alone=false", "runtime.workers=0", "threads=1"


_encoder = cache(preparation.describe_backbone), cache(preparation.fetch_backbone)

_feature_extractor = preparation.feature_extractor


class _KeptFeatures:
    """Stands in for a frozen encoder. A case's rows are the same in every run, so their features are too."""

    def __init__(self) -> None:
        self._stores: dict[str, Store] = {}
        self._extractor: Extractor | None = None

    def __call__(self, *arguments: Any) -> "_KeptFeatures | None":
        self._extractor = self._extractor or _feature_extractor(*arguments)
        return self if self._extractor else None

    def expect(self, by_owner: dict[str, Rows]) -> None:
        pass

    def features_of(self, rows: Rows, owner: str) -> Rows:
        if owner not in self._stores:
            self._stores[owner] = self._extractor.features_of(rows, owner).store
        return replace(rows, store=self._stores[owner], file=None)

    def report(self) -> None:
        pass


@contextmanager
def _for_its_summary_only(features: _KeptFeatures) -> Iterator[None]:
    """Half of a short run goes into loading its encoder, and into files that nobody will read."""
    with ExitStack() as stack:
        for owner, name in ((label_issues, "write_site_page"), (SavedModel, "save"), (CheckpointFolder, "write")):
            stack.enter_context(mock.patch.object(owner, name))
        stack.enter_context(mock.patch.multiple(preparation, describe_backbone=_encoder[0], fetch_backbone=_encoder[1]))
        stack.enter_context(mock.patch.object(preparation, "feature_extractor", features))
        yield


@dataclass(frozen=True)
class Case:
    """A folder with a table or a folder of pictures for each site, `test`, and truth.csv (site, id, true_label)."""

    folder: Path
    out: Path
    words: tuple[str, ...] = ()
    features: _KeptFeatures = field(default_factory=_KeptFeatures)

    @cached_property
    def config(self) -> Path:
        if not (path := self.out / "config.yaml").exists():
            self.out.mkdir(parents=True, exist_ok=True)
            sources = sorted(each for each in self.folder.iterdir() if each.stem != "truth")
            write_config(sources, None, None, None, path)
        return path

    @cached_property
    def truth(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "truth.csv", dtype=str, keep_default_na=False)

    def first_run(self, seed: int) -> Path:
        if not ((run := self.out / f"seed-{seed}") / "report.html").exists():
            fedlnl.train(*_PLAIN, *self.words, seed=seed, config=self.config, out=run, progress=False)
        return run

    def queue(self, seed: int, name: str, site: str) -> pd.Series:
        return pd.read_csv(self.first_run(seed) / "sites" / site / name, dtype=str, keep_default_na=False)["id"]

    def shares_of(self, reviews: int) -> dict[str, int]:
        """Deal the reviews to the sites by their sizes."""
        sizes = self.truth.groupby("site").size()
        ends = (sizes.cumsum() * reviews / sizes.sum()).round().astype(int)
        return dict(zip(sizes.index, np.diff(ends, prepend=0).tolist(), strict=True))

    def summary_after(self, seed: int, name: str, reviews: pd.DataFrame) -> dict:
        """`reviews` has the columns site, id and corrected_label. Only the run's summary is kept."""
        run, words = self.out / f"seed-{seed}-{name}", []
        for site, own in reviews.groupby("site"):
            own[["id", "corrected_label"]].to_csv(path := self.out / f"corrections-{site}.csv", index=False)
            words.append(f"data.corrections.{site}={path}")
        shutil.rmtree(run, ignore_errors=True)
        with _for_its_summary_only(self.features):
            fedlnl.train(*_PLAIN, *self.words, *words, seed=seed, config=self.config, out=run, progress=False)
        (run / "summary.json").replace(kept := run.with_name(f"{run.name}.json"))
        shutil.rmtree(run)
        return read_json(kept)

    @cached_property
    def rows(self) -> tuple[pd.DataFrame, torch.Tensor]:
        """Return all sites' rows with their given, true and first predicted classes, and the model's inputs."""
        run = self.first_run(0)
        federation = prepare(resolve_settings({}, run / "config.yaml"), run)
        classifier, classes = SavedModel.load(run).classifier(torch.device("cpu")), federation.task.classes
        frames, features = [], []
        for site, data in federation.sites.items():
            predicted = torch.cat([logits.argmax(1) for _, logits in classifier.outputs(data.rows)]).numpy()
            frames.append(
                pd.DataFrame({"site": site, "id": data.ids, "given": data.raw.labels, "predicted": predicted})
            )
            features.append(classifier.preprocess(torch.from_numpy(data.rows.inputs)))
        rows = pd.concat(frames).merge(self.truth, on=["site", "id"], validate="one_to_one")
        return rows.assign(true=rows["true_label"].map(list(classes).index)), torch.cat(features)


def cases_in(arguments: list[str]) -> list[Case]:
    """Take OUT FOLDER... [KEY=VALUE...]."""
    out, *folders = (Path(word).absolute() for word in arguments if "=" not in word)
    return [Case(folder, out / folder.name, tuple(word for word in arguments if "=" in word)) for folder in folders]
