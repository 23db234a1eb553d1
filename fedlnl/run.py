"""A finished run, as Python sees it."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from common.data.spreadsheet import unprotect
from common.errors import InputError, suggest
from common.files import read_text
from fedlnl.frames import Origin
from fedlnl.inference.model import load
from fedlnl.reports.closing import closing_summary
from server.matrix_file import read_matrix


@dataclass(frozen=True)
class Report:
    """A run's results, which show themselves in a notebook."""

    text: str
    """The summary that the command prints."""
    page: str
    """The content of report.html."""

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        """The text stands apart, since a notebook that is not trusted drops the frame."""
        frame = f'<iframe sandbox title="Training report" srcdoc="{html.escape(self.page)}" width="100%" height="700">'
        text = f'<pre style="white-space: pre-wrap">{html.escape(self.text)}</pre>'
        return f"{text}<details><summary>Charts and tables</summary>{frame}</iframe></details>"


@dataclass(frozen=True)
class Run:
    """A finished run. As the last value of a notebook's cell, it shows its report.

    Its lists are data frames with the columns `site` and `id`. If the sites were data frames, they have those frames'
    index.

    Attributes:
        folder: The run folder.
        summary: The content of its summary.json.
    """

    folder: Path
    summary: dict[str, Any]
    origins: Mapping[str, Origin] = field(default_factory=dict, compare=False)

    @property
    def accuracy(self) -> float | None:
        """None only if there is no test set and no site sent its scores."""
        accuracy: float | None = self.summary["accuracy"]
        return accuracy

    @property
    def transition(self) -> pd.DataFrame | None:
        """For each true class, the chance of each given label. None if the method learns no matrix."""
        if not (path := self.folder / "transition.csv").exists():
            return None
        names = list(self.summary["details"]["classes"])
        classes = [self._label_values.get(name, name) for name in names]
        index, columns = pd.Index(classes, name="true_class"), pd.Index(classes, name="given_label")
        return pd.DataFrame(read_matrix(path, names), index, columns)

    @property
    def report(self) -> Report:
        return Report(closing_summary(self.summary, self.folder), read_text(self.folder / "report.html"))

    def label_issues(self, site: str | None = None) -> pd.DataFrame:
        """Return the rows of one site or of all, the most suspect first.

        The further columns are `is_label_issue`, `label_score`, `given_label` and `predicted_label`.
        """
        table = self._lists("label_issues.csv", site)
        table = table.assign(
            is_label_issue=table["is_label_issue"] == "True", label_score=table["label_score"].astype(float)
        )
        return table.sort_values("label_score", kind="stable")

    def audit_queue(self, rows: int | None = None, site: str | None = None) -> pd.DataFrame:
        """Return the first `rows` rows of each site's random order, whose review measures the labels and the model."""
        return self._lists("audit.csv", site, rows).assign(queue="audit")

    def next_queue(self, rows: int | None = None, site: str | None = None) -> pd.DataFrame:
        """Return the `rows` rows of each site whose review would teach the model most."""
        return self._lists("next.csv", site, rows).assign(queue="next")

    def predict(self, inputs: Any, probabilities: bool = False) -> pd.DataFrame:
        """Predict as `Model.predict` does. A data frame keeps its index, and labels have the type that they had."""
        table = load(self.folder).predict(inputs, probabilities)
        table["predicted_label"] = table["predicted_label"].map(lambda name: self._label_values.get(name, name))
        return table.drop(columns="id").set_axis(inputs.index) if isinstance(inputs, pd.DataFrame) else table

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run(folder={str(self.folder)!r}, accuracy={self.accuracy})"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    @property
    def _sites(self) -> list[str]:
        return list(self.summary["details"]["sites"])

    @cached_property
    def _label_values(self) -> dict[str, Any]:
        return {text: value for origin in self.origins.values() for text, value in origin.labels.items()}

    def _lists(self, file: str, site: str | None, rows: int | None = None) -> pd.DataFrame:
        if site is not None and site not in self._sites:
            raise InputError(f'The run has no site "{site}". {suggest(str(site), self._sites)}')
        tables = []
        for name in self._sites if site is None else [site]:
            if not (path := self.folder / "sites" / name / file).exists():
                raise InputError(f"{path} does not exist. A real site keeps its lists under its own --out.")
            table = pd.read_csv(path, dtype="str", keep_default_na=False, nrows=rows).map(unprotect)
            if origin := self.origins.get(name):
                table = origin.restore(table, self._label_values)
            tables.append(table.assign(site=name)[["site", *table.columns]])
        return pd.concat(tables, ignore_index=not self.origins)
