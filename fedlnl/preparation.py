"""Everything that is read, checked and computed before a run's first message."""

from dataclasses import replace
from pathlib import Path

import torch

from client.data.labelled import read_checked
from client.data.site_data import SiteData, split_site
from common.data.encoding import Encoding
from common.data.rows import Rows
from common.devices import choose_device, seeded
from common.errors import InputError
from common.kinds import encoding_of, row_kind
from common.models.classifier import copy_weights, preprocessing
from common.models.features import Extractor, extractor_for
from common.models.pretrained import describe_backbone, fetch_backbone, wants_backbone
from common.models.saved_model import SavedModel
from common.models.weight_names import Encoder, weights_digest
from common.protocol.messages import Tensors
from common.seeds import derive_seed
from common.settings import DataSettings, Settings
from fedlnl.datasets.scenario import Federation, build_scenario
from fedlnl.first_release import first_release_encoding
from server.checkpoints import CheckpointFolder
from server.identity import RunIdentity
from server.loop import build_strategy
from server.privacy import check_privacy
from server.strategies import STRATEGIES
from server.task import TUNED, Task

_FROZEN_WEIGHTS, _TEST, _VALIDATION = "the backbone's weights", "the test set", "the validation set"


def prepare(settings: Settings, out: Path | None = None) -> Federation:
    """If the run folder `out` holds a checkpoint, the data is preprocessed as it was for that."""
    federation = _own_data(settings) if settings.data.sites else build_scenario(settings)
    task = with_model(settings, federation.task, out)
    check_fit(settings, task)
    extractor = feature_extractor(task.encoding, task.frozen_weights, settings.device)
    if extractor:
        extractor.expect({name: data.raw for name, data in federation.sites.items()} | _server_rows(task))
    sites = {name: with_features(data, extractor, name) for name, data in federation.sites.items()}
    return Federation(with_server_features(task, extractor), sites, federation.truth)


def read_site(path: Path, data: DataSettings, site: str, has_test_set: bool) -> SiteData:
    return split_site(read_checked(path, data, site), 0 if has_test_set else data.holdout)


def check_no_rehearsal(settings: Settings) -> None:
    data = settings.data
    if (
        settings.noise.name != "none"
        or data.given
        or data.rows
        or (settings.partition.name, settings.partition.sites) != ("iid", 10)
    ):
        raise InputError(
            "noise, partition, data.rows and data.given turn one data set into a rehearsal, but data.sites is used "
            "as it is. Leave them out, or give data.path instead."
        )


def server_task(settings: Settings) -> Task:
    """Return the task of a run on the sites' own data, of which it reads none."""
    check_no_rehearsal(settings)
    data = settings.data
    test, validation = (
        read_checked(path, data, name).rows if path else None
        for name, path in (("test", data.test), ("validation", data.validation))
    )
    return Task(data.classes or [], encoding_of(data), sorted(data.sites), test, validation)


def _own_data(settings: Settings) -> Federation:
    task, sites = server_task(settings), {}
    for name in task.sites:
        if (path := settings.data.sites[name]) is None:
            raise InputError(f"The site {name} has no path. To train on this machine, add data.sites.{name}=PATH.")
        sites[name] = read_site(path, settings.data, name, task.test is not None)
    if not task.test and settings.data.holdout and not any(data.held_out for data in sites.values()):
        raise InputError("No site has two rows or groups, so nothing can be held out for scoring. Add data.test.")
    return Federation(task, sites)


def with_model(settings: Settings, task: Task, out: Path | None = None) -> Task:
    """Settle the preprocessing, and add the backbone and the first weights if the settings ask for any."""
    if settings.train.init_from:
        return _from_earlier_run(settings, task, settings.train.init_from)
    if settings.model.path and not settings.model.pretrained:
        raise InputError("model.path names pretrained weights. Add model.pretrained=true.")
    spec = (
        describe_backbone(settings.model, task.encoding)
        if wants_backbone(settings.model) or task.encoding.texts
        else None
    )
    if spec and spec.frozen:
        spec = spec.model_copy(update={"precision": settings.precision})
    encoding, identity = task.encoding.model_copy(update={"backbone": spec}), None
    if out and (folder := CheckpointFolder(out / "checkpoint")).exists():
        # A checkpoint's weights fit only the preprocessing that they were trained with, whatever a new run would get.
        identity = RunIdentity.load(folder.identity_path)
        encoding = encoding.with_preprocessing_of(identity.encoding or first_release_encoding(encoding, settings.model))
    if not encoding.backbone:
        return replace(task, encoding=encoding)
    with seeded(derive_seed(settings.seed, "backbone"), torch.device("cpu")):
        backbone = fetch_backbone(encoding.backbone, settings.model)
    task = replace(task, encoding=encoding.model_copy(update={"backbone": backbone.spec}))
    if encoding.frozen:
        return replace(task, frozen_weights=_named_as_the_run_began(backbone, identity) | backbone.companions)
    first_weights = {TUNED + name: each for name, each in copy_weights(backbone).items()}
    return replace(task, first_weights=first_weights, frozen_weights=backbone.companions)


def _named_as_the_run_began(backbone: Encoder, identity: RunIdentity | None) -> Tensors:
    """The weights' digest follows the order of their names, which the first release left to the library."""
    spellings, stored = backbone.spellings(), identity and identity.fingerprints.get(_FROZEN_WEIGHTS)
    weights = next((each for each in spellings if stored and weights_digest(each) == stored), spellings[0])
    return {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in weights.items()}


def _from_earlier_run(settings: Settings, task: Task, run: Path) -> Task:
    earlier, free = SavedModel.load(run), {"path", "networks"}
    differences = {
        "other classes": list(earlier.classes) != list(task.classes),
        "other columns or another image size": not earlier.encoding.takes_rows_of(task.encoding),
        "another model": earlier.architecture.model_dump(exclude=free) != settings.model.model_dump(exclude=free),
        "several networks": earlier.architecture.networks not in (1, STRATEGIES[settings.method.name].networks),
    }
    for difference, found in differences.items():
        if found:
            raise InputError(f"train.init_from: {run} has {difference}. Start from its config.yaml, or leave it out.")
    return replace(
        task,
        encoding=earlier.encoding,
        first_weights=earlier.weights,
        scaling=earlier.scaling,
        frozen_weights=earlier.frozen_weights,
    )


def check_fit(settings: Settings, task: Task) -> None:
    federation, sites = settings.federation, len(task.sites)
    check_privacy(settings, task)
    if not settings.privacy.has_cohort and federation.quorum(sites) > federation.round_size(sites):
        raise InputError(
            f"federation.min_replies={federation.min_replies} is more than the {federation.round_size(sites)} sites "
            "of a round. Lower it."
        )
    preprocessing(settings.model, task.encoding)
    if settings.train.augment is True and not row_kind(task.encoding).augmentation(0):
        raise InputError("train.augment shifts and flips images, but the model trains on features. Leave it out.")
    build_strategy(settings, task)


def feature_extractor(encoding: Encoding, frozen_weights: Tensors, device: str) -> Extractor | None:
    return extractor_for(encoding, frozen_weights, choose_device(device))


def with_features(data: SiteData, extractor: Extractor | None, site: str) -> SiteData:
    return replace(data, features=extractor.features_of(data.raw, site)) if extractor else data


def _server_rows(task: Task) -> dict[str, Rows]:
    return {name: rows for name, rows in ((_TEST, task.test), (_VALIDATION, task.validation)) if rows}


def with_server_features(task: Task, extractor: Extractor | None) -> Task:
    """Fingerprint the server's rows as they were read, then put them through a frozen backbone."""
    named = _server_rows(task)
    fingerprints = {name: rows.fingerprint() for name, rows in named.items()}
    if extractor:
        extractor.expect(named)
        named = {name: extractor.features_of(rows, name) for name, rows in named.items()}
        fingerprints[_FROZEN_WEIGHTS] = task.frozen_digest
        extractor.report()
    test, validation = named.get(_TEST, task.test), named.get(_VALIDATION, task.validation)
    return replace(task, test=test, validation=validation, fingerprints=fingerprints)
