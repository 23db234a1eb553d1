"""`server`: host the SuperLink, and run one job with whichever admitted sites are there."""

import logging
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from common.devices import announce_device
from common.errors import InputError
from common.kinds import FILE_KINDS
from common.models.pretrained import wants_backbone
from common.sections import Mark, marked
from common.settings import DataSettings, PolicySettings, Settings
from common.work import progress_logger
from fedlnl import run_folder
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import Flat
from fedlnl.deploy.bundle import CONFIG, Bundle
from fedlnl.preparation import check_fit, feature_extractor, server_task, with_model, with_server_features
from fedlnl.reports.progress import showing_notices
from fedlnl.results import write_results
from fedlnl.run import Run
from fedlnl.supervision.malloc import share_one_heap
from fedlnl.tracking import check_tracking
from fedlnl.transport.address import Address
from fedlnl.transport.credentials import check_server_certificate
from fedlnl.transport.gate import Registry, open_port, serving
from fedlnl.transport.grid import new_context
from fedlnl.watching import watching
from server.app import build_server_app
from server.checkpoints import CheckpointFolder
from server.task import Task

logger = logging.getLogger("fedlnl.server")

_EXPIRY_WARNING = timedelta(days=30)


def run_server(folder: Path, overrides: Flat, out: Path | None, listen: Address | None) -> Run:
    bundle, registry = Bundle.open(folder, "server"), Registry(folder)
    settings = resolve_settings(overrides, folder / CONFIG)
    if settings.policy.model_dump() != PolicySettings().model_dump():
        raise InputError("A policy is each site's own, and a server cannot change it. Leave out the `policy` keys.")
    out = out or run_folder.default_folder(settings, identity=bundle.facts["id"])
    run_folder.check_usable(out, settings)
    check_tracking(settings)
    left = check_server_certificate(folder / "server.crt", folder / "server.key", bundle.address)
    share_one_heap()
    with showing_notices(progress=True) as console, open_port(listen or bundle.address.to_listen_on()) as port:
        if left < _EXPIRY_WARNING:
            logger.warning("The certificate expires in %d days. Renew it with `fedlnl provision --renew`.", left.days)
        _check_sites_settings(settings.data, bundle, out)
        announce_device(settings.device)
        with serving(port, folder) as grid:
            progress_logger.info("Listening for the sites at %s", bundle.address)
            task = _task(bundle, settings, registry.names())
            with (
                run_folder.claim(out, settings, bundle.facts["id"]),
                watching(console, settings, out, len(task.sites), progress=True) as observer,
            ):
                build_server_app(settings, task, out, observer, registry.names)(grid, new_context())
                return write_results(out, observer.summary)


def _check_sites_settings(data: DataSettings, bundle: Bundle, out: Path) -> None:
    """The sites read their data by their own bundles, whatever the server is told."""
    provisioned = bundle.facts.get("data") or resolve_settings({}, bundle.folder / CONFIG).data.model_dump()
    for_the_test_set = ("label", "id", "decimal", "date_order", "encoding") if data.test or data.validation else ()
    for key in marked(DataSettings, Mark.AT_SITES):
        if key not in for_the_test_set and provisioned.get(key, getattr(data, key)) != getattr(data, key):
            fault = f"data.{key} is fixed in the sites' bundles, and a server cannot change it"
            if not CheckpointFolder(out / "checkpoint").exists():
                raise InputError(f"{fault}. Leave it out, or set it in the config and provision again.")
            logger.warning("%s. This run has recorded a value that its sites do not use.", fault)


def _task(bundle: Bundle, settings: Settings, sites: list[str]) -> Task:
    """The sites have the bundle's classes, columns, backbone and preprocessing, so those cannot be overridden."""
    if not sites:
        raise InputError(f"{bundle.folder} admits no site. Add one with `fedlnl provision --add`.")
    if settings.data.name not in FILE_KINDS or settings.data.sites or settings.data.path:
        raise InputError("A server reads no site's data. Of the `data` keys, set only data.test and data.validation.")
    task, encoding = replace(server_task(settings), sites=sites), bundle.encoding
    same_backbone = all(
        getattr(settings.model, key) == value for key, value in bundle.facts["model"].items() if key != "head"
    )
    if not encoding.takes_rows_of(task.encoding) or (
        not same_backbone if encoding.backbone else wants_backbone(settings.model)
    ):
        raise InputError(
            "The sites' bundles have other columns, another image size or another backbone. Provision again."
        )
    task = replace(task, encoding=encoding)
    if settings.train.init_from:
        task = with_model(settings, task)
        if task.encoding.digest() != encoding.digest():
            raise InputError(
                f"train.init_from: {settings.train.init_from} preprocesses its data in another way than the sites' "
                "bundles do. Leave it out, or provision again from a config that sets it."
            )
    elif encoding.backbone:
        frozen, first = bundle.backbone_weights()
        task = replace(task, frozen_weights=frozen, first_weights=first)
    check_fit(settings, task)
    return with_server_features(task, feature_extractor(task.encoding, task.frozen_weights, settings.device))
