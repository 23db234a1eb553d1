"""fedlnl as a scikit-learn classifier."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from common.data.cache import cache_folder, caching_in
from common.data.names import fold, tidy
from common.data.reading import Reading
from common.errors import InputError
from common.settings import check_site_name
from fedlnl.config.draft import describe_alike, draft_data, draft_training
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import Flat, from_values
from fedlnl.datasets.scenario import site_names
from fedlnl.frames import CORRECTED, as_corrections, save_frames, texts_of, with_ids
from fedlnl.inference.model import load
from fedlnl.run import Report, Run
from fedlnl.training import run_training

logger = logging.getLogger("fedlnl")

_ANY_NUMBER = "fedlnl number"
"""Stands in for the numbers while the other columns are drafted, so that none is kept for being the only one."""
_LABEL, _ID, _GROUP = "fedlnl label", "fedlnl id", "fedlnl group"
_QUICK = {"runtime.workers": 0, "federation.train_alone": False, "data.holdout": 0}


class FederatedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that is trained across sites, on this machine, and that allows for wrong labels.

    It takes arrays and data frames, with missing values, categories, dates and text. Nothing needs scaling or encoding.

    Args:
        method: Any of fedlnl's methods. `"auto"` chooses by the data's size, as `fedlnl init` does.
        model: Such as `"linear"`, `"splines"` or `"mlp"`. `"auto"` chooses likewise.
        rounds: How many rounds to train. None chooses likewise.
        settings: Any further settings, which win over the others: `{"privacy.secure_sums": True}`.
        random_state: The run's seed.
        out: A run folder to keep, with the report and each site's review page. With None, no file is left behind.
        verbose: Whether to show progress.

    Attributes:
        classes_: The labels, sorted.
        label_issues_: A data frame with the index and the order of `X`, and the columns `site`, `is_label_issue`,
            `label_score`, `given_label` and `predicted_label`. The lower its score, the more suspect a label is.
        transition_: For each true class, the chance of each given label, in the order of `classes_`. None if the
            method learns no matrix.
        audit_queue_: The rows in each site's random order. Review each site's from the top to measure the labels.
        next_queue_: For each site, the rows whose review would teach the model most.
        summary_: The run's summary. Every row trains, so it has no accuracy. An audit's is under `"audit"`.
        report_: The report, which shows itself in a notebook.
        n_features_in_: How many columns `X` had.
        feature_names_in_: Their names, if they are all text.
    """

    def __init__(
        self,
        method: str = "auto",
        model: str = "auto",
        rounds: int | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        out: str | os.PathLike[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.method, self.model, self.rounds, self.settings = method, model, rounds, settings
        self.random_state, self.out, self.verbose = random_state, out, verbose

    def fit(self, X: Any, y: Any, sites: Any = None, groups: Any = None, corrections: Any = None) -> Self:
        """Train on all rows.

        Args:
            X: An array, a data frame, or a list of texts.
            y: The given labels, some of which may be wrong.
            sites: Each row's site, or the name of the column of `X` that holds it. None makes one site.
            groups: What ties rows together, such as a patient. Under `privacy.epsilon`, each group is protected whole.
            corrections: Reviews: a series of true labels with part of the index of `X`, or a data frame with such a
                column `corrected_label`. Confirm the right labels too, and keep `y` as it was.
        """
        features, labels = self._frame(X, reset=True), _checked_labels(y)
        self._site_column = sites if isinstance(sites, str) else None
        if isinstance(sites, str):
            if sites not in features.columns:
                raise InputError(f'X has no column "{sites}". Give the name of one, or each row\'s site.')
            sites = features.pop(sites)
        check_consistent_length(features, labels, sites, groups)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class. A classifier needs two.")
        site_codes, site_values = pd.factorize(
            np.zeros(len(labels), int) if sites is None else np.asarray(sites), sort=True
        )
        if (site_codes < 0).any():
            raise InputError("Some rows have no site. Give each one.")
        names, classes = (
            np.array(_site_names(site_values) if sites is not None else ["all"]),
            _class_names(self.classes_),
        )
        table = features.assign(
            **{_LABEL: np.array(classes)[codes]}, **({} if groups is None else {_GROUP: np.asarray(groups)})
        )
        table = with_ids(table, _ID, None, "X")[0]
        with TemporaryDirectory(prefix="fedlnl-") as scratch, caching_in(None if self.out else Path(scratch)):
            given = self._data(table, names[site_codes], classes, self._reviews(corrections, features.index, classes))
            settings = resolve_settings(given | self._overrides(), stored=self._drafted(table, given, site_codes))
            run = run_training(settings, Path(self.out or Path(scratch, "run")), self.verbose)
            self._keep(
                run,
                pd.Index(table[_ID]),
                features.index,
                dict(zip(names, site_values, strict=True)) if sites is not None else {},
            )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the chance of each true class, in the order of `classes_`."""
        check_is_fitted(self)
        table = self._model.predict(self._frame(X, reset=False).reset_index(drop=True), probabilities=True)
        probabilities: np.ndarray = table.iloc[:, -len(self.classes_) :].to_numpy(copy=True)
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest true class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Return `X` with the column names of the fit."""
        if (
            isinstance(X, list | tuple | np.ndarray | pd.Series)
            and pd.api.types.infer_dtype(X) == "string"
            and np.ndim(X) == 1
        ):
            X = pd.DataFrame({"text": X})
        if isinstance(X, pd.DataFrame):
            fitted = list(getattr(self, "feature_names_in_", ()))
            if not reset and self._site_column in fitted and self._site_column not in X.columns:
                X = X.copy(deep=False)  # the site is no feature, so new rows need none
                X.insert(min(fitted.index(self._site_column), X.shape[1]), self._site_column, "")
            validate_data(self, X, reset=reset, skip_check_array=True)
            check_array(X.select_dtypes("number").assign(**{_ID: 0}).astype(float), ensure_all_finite="allow-nan")
        else:
            X = pd.DataFrame(validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan"))
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(self.n_features_in_)])
        frame = X.set_axis(list(names), axis=1).infer_objects()
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(["bool", "boolean"]).columns, float))
        return frame.copy()  # joins the columns again, or pandas warns about a wide frame

    def _reviews(self, corrections: Any, index: pd.Index, classes: list[str]) -> pd.DataFrame:
        """Return the reviews by the rows' positions."""
        if corrections is None:
            return pd.DataFrame()
        frame = as_corrections(corrections)
        if not index.is_unique or ((places := index.get_indexer(frame.index)) < 0).any():
            raise InputError("The corrections' index must name rows of X, whose own index may not repeat.")
        names = dict(zip(self.classes_.tolist(), classes, strict=True))
        frame = frame.assign(**{CORRECTED: [names.get(each, str(each)) for each in frame[CORRECTED].tolist()]})
        return frame[frame.columns.intersection([CORRECTED, "queue"])].set_axis(places)

    def _data(self, table: pd.DataFrame, sites: np.ndarray, classes: list[str], reviews: pd.DataFrame) -> Flat:
        paths = save_frames({str(name): own for name, own in table.groupby(sites)}, cache_folder() / "tables")
        data: dict[str, Any] = {"sites": paths, "classes": classes, "label": _LABEL, "id": _ID}
        if len(reviews):
            by_site = reviews.assign(id=table[_ID].to_numpy()[reviews.index]).groupby(sites[reviews.index])
            data["corrections"] = save_frames({str(name): own for name, own in by_site}, cache_folder() / "corrections")
        return from_values({"data": data | ({"group": _GROUP} if _GROUP in table else {})})

    def _drafted(self, table: pd.DataFrame, given: Flat, site_codes: np.ndarray) -> Flat:
        """A column of numbers is a feature, whatever it looks like. Only the others are drafted as by `init`."""
        features = table.drop(columns=[_LABEL, _ID, _GROUP], errors="ignore")
        is_number = features.dtypes.map(lambda each: each.kind in "iuf").astype(bool)
        numbers = dict.fromkeys(features.columns[is_number], "number")
        data: dict[str, Any] = {"name": "table", "columns": {}}
        if not is_number.all():
            others = table.drop(columns=list(numbers)).assign(
                **({_ANY_NUMBER: np.arange(len(table)) % 7 / 3} if numbers else {})
            )
            paths = save_frames({"X": others}, cache_folder() / "tables")
            reading = Reading(label=_LABEL, id=_ID, group=given.get("data.group"))
            draft = draft_data(describe_alike(paths.values(), reading, None))
            data = {
                key: each for key, each in draft.data.items() if key in ("name", "columns", "decimal", "date_order")
            }
            data["columns"].pop(_ANY_NUMBER, None)
            for note in (each for each in draft.notes if "is left out" in each):
                logger.warning("%s", note)
        data["columns"] = numbers | data["columns"]
        training = draft_training(np.bincount(site_codes).tolist(), data | {"classes": given["data.classes"]})
        return from_values({"data": data, **training})

    def _overrides(self) -> Flat:
        seed = self.random_state
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        chosen = {"method": self.method, "model": self.model, "federation.rounds": self.rounds, "seed": int(seed)}
        chosen = {key: each for key, each in chosen.items() if each not in (None, "auto")}
        return from_values(_QUICK | chosen) | from_values(self.settings or {})

    def _keep(self, run: Run, ids: pd.Index, index: pd.Index, site_values: Mapping[str, Any]) -> None:
        """Read all that is wanted of a run folder that may be about to go."""
        self._model, self.summary_, self.report_ = load(run, "cpu"), run.summary, run.report
        if not self.out:
            self.report_ = Report(self.report_.text.partition("\n\nFiles in ")[0], self.report_.page)
        self.transition_ = None if (matrix := run.transition) is None else matrix.to_numpy()
        classes = pd.Index(self._model.classes)

        def restored(table: pd.DataFrame, in_order: bool = False) -> pd.DataFrame:
            table = table.set_axis(ids.get_indexer(table.pop("id")))
            table = table.sort_index() if in_order else table
            for name in table.columns.intersection(["given_label", "predicted_label"]):
                table[name] = self.classes_[classes.get_indexer(table[name])]
            return table.assign(site=table["site"].map(lambda name: site_values.get(name, name))).set_axis(
                index[table.index]
            )

        self.label_issues_ = restored(run.label_issues(), in_order=True)
        self.audit_queue_, self.next_queue_ = restored(run.audit_queue()), restored(run.next_queue())


def _checked_labels(y: Any) -> np.ndarray:
    if y is None:
        raise InputError("FederatedClassifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if pd.isna(labels).any():
        raise InputError("Input y contains NaN. Leave out the rows without a label.")
    check_array(labels, ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(labels)
    return np.asarray(labels)


def _class_names(classes: np.ndarray) -> list[str]:
    """Return the labels as text or, if two would then be alike, with their numbers in front."""
    names = [tidy(name) for name in texts_of(classes)]
    is_plain = len({fold(name) for name in names} - {""}) == len(names)
    return names if is_plain else [f"{number}: {name}".strip() for number, name in enumerate(names)]


def _site_names(sites: np.ndarray) -> list[str]:
    """A site's name is also a folder's, so others are numbered."""
    names = [str(each) for each in sites]
    with suppress(ValueError):
        for name in names:
            check_site_name(name)
        if len({name.casefold() for name in names}) == len(names):
            return names
    return site_names(len(names))
