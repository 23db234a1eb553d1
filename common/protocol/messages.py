"""The protocol between the server and the sites, and the only conversion between tensors and Flower's records."""

import hashlib
import io
import json
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from common.devices import CPU, moved
from common.errors import printable
from common.sections import Section
from common.setting_keys import SECTIONS, holds_path
from common.settings import MethodSettings, ModelSettings, Precision, PrivacySettings, Settings, TrainSettings

Tensors = dict[str, Tensor]

PROTOCOL_VERSION = 3
PACKAGE_VERSION = version("fedlnl")

HELLO = "query.hello"
CELLS = "query.cell_counts"
CENSUS = "query.site_census"
SQUARES = "query.feature_squares"
COLUMNS = "query.column_counts"
NOISY_COUNT = "query.noisy_count"
NOISY_SUM = "query.noisy_sum"
TRAIN = "train"
EVALUATE = "evaluate"
ANCHORS = "query.label_anchors"
EVIDENCE = "query.label_evidence"
MOMENTS = "query.refit_moments"
LABEL_MODEL = "query.refit_label_model"
LAST_LAYER = "query.refit_last_layer"
CLOSING = "query.closing_sums"
FINISH = "query.finish"
REFUSED = "query.refused"
NOTICE = "query.notice"

# The names of the records in a message.
ENVELOPE = "envelope"
JOB = "job"
COHORT = "cohort"
SUMMAND = "summand"
WEIGHTING = "weighting"
VALUES = "values"
WEIGHTS = "weights"
SCALING = "scaling"
ARRAYS = "arrays"
FIRST_WEIGHTS = "first_weights"
EARLY_WEIGHTS = "early_weights"
VERDICT = "verdict"
TALLY = "tally"
AUDIT = "audit"
REFIT = "refit"
SET_ASIDE = "set_aside"
"""A record in every request to a site that is to keep its audited rows, and perhaps its reviews, out of the rounds."""

KEEPS_STATE = "keeps_state"
"""A value in the replies of a site that has saved state, whose last accepted exchange the server must remember."""
LOST_STATE = "lost_state"
OUT_OF_MEMORY = "it ran out of memory"
DAMAGED_STATE = "its saved state is damaged"
BUDGET_SPENT = "it has spent this job's ε"

_NUMPY_FORMAT = "numpy.ndarray"

warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


class Envelope(Section):
    """Goes out with each request and comes back with its reply, so that a stale reply is recognised."""

    protocol: int = PROTOCOL_VERSION
    job: str
    """Our own id of the run. Flower's changes on a resume."""
    round: NonNegativeInt
    attempt: NonNegativeInt = 0
    step: NonNegativeInt = 0
    """Counts the exchanges within a round."""
    accepted_round: NonNegativeInt = 0
    accepted_step: NonNegativeInt = 0
    """With `accepted_round`, the last exchange from which the server kept this site's reply."""


class Job(Section):
    """The settings that a site is told. They name no path and nothing to import."""

    seed: int
    method: MethodSettings
    model: ModelSettings
    train: TrainSettings
    precision: Precision
    privacy: PrivacySettings
    rounds: PositiveInt

    @classmethod
    def of(cls, settings: Settings, rounds: int | None = None) -> Self:
        values = settings.model_dump(exclude_unset=True, include=set(cls.model_fields))
        for section in SECTIONS.keys() & values:
            values[section] = {key: each for key, each in values[section].items() if not holds_path(f"{section}.{key}")}
        return cls(**values, rounds=rounds or settings.federation.rounds)


class CohortNote(Section):
    """Goes with every request of a job whose sites are fixed."""

    keys: dict[str, str] = {}
    """Each site's name, with its public key if the sums are secure."""
    withheld_columns: tuple[NonNegativeInt, ...] = ()
    withheld_classes: tuple[NonNegativeInt, ...] = ()
    """Those that too few rows have, at all sites together."""


def to_record(tensors: Mapping[str, Tensor]) -> ArrayRecord:
    on_host = moved(tensors, CPU)
    return ArrayRecord({name: to_array(each.detach().contiguous().numpy()) for name, each in on_host.items()})


def to_array(values: np.ndarray) -> Array:
    """Write Flower's own format, with one copy of the values where Flower makes two."""
    dtype = _name_of(values.dtype)
    return Array(dtype, values.shape, _NUMPY_FORMAT, b"".join((_npy_header(dtype, values.shape), values.data)))


def to_tensors(record: ArrayRecord) -> Tensors:
    """Return views of the record's bytes, which other sites may share. Copy a tensor before you change it."""
    return {name: torch.from_numpy(view_of(array)) for name, array in record.items()}


def view_of(array: Array) -> np.ndarray:
    header = _npy_header(array.dtype, tuple(array.shape))
    if array.data[: len(header)] != header:
        return array.numpy()
    return np.frombuffer(array.data, array.dtype, offset=len(header)).reshape(array.shape)


@lru_cache
def _name_of(dtype: np.dtype) -> str:
    """NumPy works it out anew each time, which takes longer than copying a small array."""
    return dtype.name


@lru_cache(maxsize=1024)
def _npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def pack(values: Mapping[str, Any] | None = None, **groups: Mapping[str, Tensor] | ArrayRecord) -> RecordDict:
    """Build a message's content from single values and named groups of tensors."""
    content = RecordDict({VALUES: ConfigRecord(dict(values or {}))})
    for name, group in groups.items():
        content[name] = group if isinstance(group, ArrayRecord) else to_record(group)
    return content


def tensors_in(content: RecordDict, group: str) -> Tensors:
    record = content.get(group)
    return to_tensors(record) if isinstance(record, ArrayRecord) else {}


def values_in(content: RecordDict, record_name: str = VALUES) -> dict[str, Any]:
    record = content.get(record_name)
    return dict(record) if isinstance(record, ConfigRecord) else {}


def payload_bytes(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())


def protocol_mismatch(version: object, protocol: object, server: object) -> str:
    """Take the site's version and protocol, and the server's protocol. Say which side has to upgrade."""
    older = "server" if isinstance(protocol, int) and isinstance(server, int) and protocol > server else "site"
    return (
        f"it runs fedlnl {printable(version, 30)} with protocol {printable(protocol, 10)}, and the server speaks "
        f"protocol {printable(server, 10)}. Upgrade fedlnl at the {older}"
    )


def hash_classes(classes: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(list(classes)).encode()).hexdigest()[:16]
