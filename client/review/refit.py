"""A site's part in the refit. It prepares its rows once, and then answers with sums over them."""

import hashlib
from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from flwr.app import RecordDict
from torch import Tensor
from torch.nn.functional import one_hot

from client.review.label_test import LabelTest
from client.site import Site
from client.visit import Visit
from common.files import write_bytes
from common.models.last_layer import LastLayer
from common.protocol import messages
from common.protocol.messages import Tensors, pack, tensors_in, values_in
from common.refit.adjustment import FOLDS, Inputs, Sums, adjusted_logits, sum_rows
from common.refit.result import adjusted_width, label_model_inputs, scaled, site_code

_MOST_ROWS, _MOST_VALUES, _LOGITS_AT_ONCE = 20_000, 2**24, 2**20


def folds_of(site: Site) -> Tensor:
    """For each of the site's rows, the fit that leaves it out.

    Two fits' sums differ by one fold's, so rows go to a fold in groups. Sites start at different folds.
    """
    folds, trusted = torch.full((len(site.data.ids),), FOLDS), torch.from_numpy(site.sample.trusted)
    groups = (torch.arange(len(trusted)) // site.sample.fewest).clamp_max(len(trusted) // site.sample.fewest - 1)
    return folds.index_put((trusted,), (groups + site_code(site.name) % FOLDS) % FOLDS)


def prepare(visit: Visit, judging_logits: Callable[[Visit], Iterable[Tensor]]) -> RecordDict:
    """Keep what the later steps need, so that they need no network. Answer with the sums of the last layer's inputs."""
    site, data, classes = visit.site, visit.site.data, len(visit.site.classes)
    layer, order = LastLayer.of(deepcopy(visit.classifier)), site.sample.order
    most = min(_MOST_ROWS, _MOST_VALUES // (layer.width + 4 * classes))
    taught, reviewed = order[order < len(order) - data.held_out][:most], site.sample.trusted[:most]
    rows = np.union1d(taught, reviewed)
    inputs, matrix = torch.cat(list(layer.inputs(data.rows[rows]))), layer.read(visit.classifier.weights())
    if early := tensors_in(visit.content, messages.EARLY_WEIGHTS):
        visit.classifier.network.load_state_dict(early)
    is_kept = np.isin(np.arange(len(order)), rows)
    accounts = [account[:, is_kept[part]] for part, account in LabelTest(visit, judging_logits).accounts()]
    kept = {
        "inputs": inputs[:, : adjusted_width(layer.width, classes)].contiguous(),
        "logits": inputs @ matrix[:-1] + matrix[-1],
        "account": torch.from_numpy(np.concatenate(accounts, 1)).contiguous(),
        "labels": torch.from_numpy(data.raw.labels[rows]).long(),
        "is_reviewed": torch.from_numpy(data.reviewed[rows]),
        "folds": folds_of(site)[rows],
        "taught": torch.from_numpy(rows.searchsorted(np.sort(taught))),
        "reviewed": torch.from_numpy(rows.searchsorted(reviewed)),
    }
    forget(site)
    write_bytes(_path(site, visit.content), safetensors.torch.save(kept), private=True)
    features = kept["inputs"][kept["taught"]].double()
    sums = torch.cat([features.sum(0), features.square().sum()[None]])
    return pack({"taught": len(taught), "reviewed": len(reviewed)}, arrays={"sums": sums})


def label_model_sums(site: Site, request: RecordDict) -> RecordDict:
    """Over the trusted rows, of how well each candidate predicts their reviews."""

    def sums(rows: Tensors, asked: Tensors) -> Sums:
        inputs, targets = (
            label_model_inputs(rows["features"], rows["account"]),
            one_hot(rows["labels"], len(site.classes)),
        )
        return sum_rows(asked["adjustments"], inputs, targets.float(), rows["folds"])

    return _add_up(site, request, "reviewed", sums)


def last_layer_sums(site: Site, request: RecordDict) -> RecordDict:
    """Over the training rows, of how well each layer predicts their reviews, or else what the label model expects."""

    def sums(rows: Tensors, asked: Tensors) -> Sums:
        expected = adjusted_logits(asked["label_models"], label_model_inputs(rows["features"], rows["account"]))
        reviews = one_hot(rows["labels"], len(site.classes)).float()
        targets = torch.where(rows["is_reviewed"][:, None], reviews, expected.softmax(2))
        inputs = Inputs(rows["features"], rows["logits"][None], rows["logits"])
        return sum_rows(asked["adjustments"], inputs, targets, rows["folds"])

    return _add_up(site, request, "taught", sums)


def _add_up(site: Site, request: RecordDict, which: str, sums: Callable[[Tensors, Tensors], Sums]) -> RecordDict:
    kept, asked, parts = safetensors.torch.load_file(_path(site, request)), tensors_in(request, messages.REFIT), []
    for places in kept[which].split(max(16, _LOGITS_AT_ONCE // (len(asked["adjustments"]) * len(site.classes)))):
        rows = {name: kept[name][places] for name in ("logits", "labels", "is_reviewed", "folds")}
        rows["features"] = scaled(kept["inputs"][places], asked["centre"], asked["scale"])
        parts.append(sums(rows | {"account": kept["account"][:, places]}, asked))
        parts = [Sums(*(torch.stack(each).sum(0) for each in zip(*parts, strict=True)))]
    return pack(arrays=parts[0]._asdict())


def _path(site: Site, request: RecordDict) -> Path:
    # The job id comes from the server, so it is hashed and never used as a path.
    envelope = values_in(request, messages.ENVELOPE)
    digest = hashlib.sha256(f"{envelope['job']} {envelope['round']}".encode()).hexdigest()[:16]
    return site.state_folder / f"refit-{digest}.safetensors"


def forget(site: Site) -> None:
    for path in site.state_folder.glob("refit-*.safetensors"):
        path.unlink()
