"""`provision`: write the bundles, and later add or revoke a site, or renew the certificate."""

import logging
import math
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import yaml
from cryptography.hazmat.primitives.asymmetric import ec
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from common.errors import InputError, short_list, suggest
from common.files import FORMAT_VERSION, write_bytes, write_json, write_text
from common.kinds import FILE_KINDS, encoding_of
from common.privacy import FEWEST_ROWS
from common.protocol.messages import PACKAGE_VERSION
from common.sections import Mark, marked
from common.settings import OTHER_DATA, DataSettings, Settings, check_site_name
from fedlnl.config.complete import complete_settings
from fedlnl.config.resolve import resolve_settings, with_method_left_open
from fedlnl.deploy.bundle import BACKBONE, CONFIG, FACTS, SERVER, Bundle
from fedlnl.preparation import check_fit, check_no_rehearsal, with_model
from fedlnl.run_folder import write_config
from fedlnl.transport import credentials
from fedlnl.transport.address import Address
from fedlnl.transport.gate import Registry
from fedlnl.transport.signing import key_bytes
from server.task import TUNED, Task

logger = logging.getLogger("fedlnl")

AUTHORITY = "authority"
_OWN_NAME_KEYS = ("label_names", "column_names", "site_encodings")
# A real site can hang while its connection lives, so a deployment always has deadlines.
_ROUND_TIMEOUT, _FINISH_TIMEOUT = 3600.0, 600.0

_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)
# Jinja's own `tojson` writes an emoji as two halves, which YAML does not join.
_templates.filters["quoted"] = lambda text: yaml.safe_dump(text, default_style='"', width=math.inf).strip()


@dataclass(frozen=True)
class OwnCertificate:
    certificate: Path
    key: Path
    authority: Path | None
    """None if the sites' systems trust it already."""


def provision(config: Path, address: Address, sites: Sequence[str], out: Path, own: OwnCertificate | None) -> str:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(
            f"{out} is not empty, and new keys would lock out the sites that have the old. Use --add, or another --out."
        )
    settings = complete_settings(resolve_settings({}, config))
    if settings.data.name not in FILE_KINDS or settings.data.path:
        raise InputError(
            f"{config} describes one data set to split. Real sites need a config from `fedlnl init` or `fedlnl split`."
        )
    check_no_rehearsal(settings)
    names = list(sites or settings.data.sites)
    _check_new_names(names, [])
    if not names:
        raise InputError("There is no site to provision. Name them with --sites A,B.")
    if own:
        _check_own(own, address)
    task = with_model(settings, Task(settings.data.classes or [], encoding_of(settings.data), names, None))
    check_fit(settings, task)
    settings = with_method_left_open(settings, config)
    with _appearing(out) as folder:
        _write_server(folder, settings, task, address, own)
        for name in names:
            _add(folder, name, None)
    lines = [f"Wrote {out / SERVER}, and a bundle for each of {short_list(names, 12)}."]
    lines += ["Send each site its own folder by a safe route: it holds that site's key. Each has a README.md."]
    lines += [] if own else [f"Keep {out / AUTHORITY} to yourself; only --renew needs it."]
    return "\n".join([*lines, f"Next: fedlnl server {out / SERVER}"])


def add_site(out: Path, name: str, public_key: Path | None) -> str:
    registry = _registry(out)
    _check_new_names([name], registry.names())
    key = credentials.load_public_key(public_key) if public_key else None
    if key and (holder := (registry.admitted() | registry.revoked()).get(key_bytes(key))):
        raise InputError(f"{public_key} is or was the key of {holder}. Each site needs a fresh key of its own.")
    if (out / name).exists():
        raise InputError(f"{out / name} exists already. If it is a revoked site's bundle, delete it first.")
    _add(out, name, key)
    return f"Wrote {out / name}. {_takes_effect(registry)}"


def revoke_site(out: Path, name: str) -> str:
    registry = _registry(out)
    if name not in registry.names():
        raise InputError(f'No site "{name}" is admitted. {suggest(name, registry.names())}')
    (registry.folder / f"{name}.pub").replace(registry.folder / f"{name}.revoked")
    return f"Revoked {name}. {_takes_effect(registry)}"


def renew_certificate(out: Path, own: OwnCertificate | None) -> str:
    """Sites trust the authority, so their bundles stay as they are."""
    address = Bundle.open(out / SERVER, "server").address
    if own:
        trusted = out / SERVER / "ca.crt"
        _check_own(replace(own, authority=trusted if trusted.exists() else None), address)
    elif not (out / AUTHORITY).is_dir():
        raise InputError(f"{out / AUTHORITY} is missing. For a certificate of your own, give --certificate and --key.")
    _write_certificate(out, address, own)
    return f"Renewed {out / SERVER / 'server.crt'}. Start the server again to use it."


def _takes_effect(registry: Registry) -> str:
    return (
        f"A server that runs from this folder sees the change at once; for one elsewhere, copy {registry.folder} over."
    )


def _registry(out: Path) -> Registry:
    return Registry(Bundle.open(out / SERVER, "server").folder)


def _check_new_names(names: Sequence[str], admitted: Sequence[str]) -> None:
    taken = {name.casefold() for name in (*admitted, SERVER, AUTHORITY)}
    for name in names:
        try:
            check_site_name(name)
        except ValueError as error:
            raise InputError(str(error)) from None
        if name.casefold() in taken:
            raise InputError(
                f'The name "{name}" is taken. Choose another; to replace a site\'s key, --revoke it first.'
            )
        taken.add(name.casefold())


def _check_own(own: OwnCertificate, address: Address) -> None:
    credentials.check_server_certificate(own.certificate, own.key, address)
    if not (fault := credentials.distrust_of(own.certificate, own.key, address, own.authority)):
        return
    remedy = "Put any intermediate certificates after the server's, and give the root that signed them as --ca"
    if own.authority:
        raise InputError(
            f"The sites would refuse {own.certificate}, which {own.authority} does not vouch for: {fault}. {remedy}. "
            "Another authority needs new bundles."
        )
    logger.warning(
        "This machine does not trust %s: %s. Sites will refuse it unless their systems do. %s.",
        *(own.certificate, fault, remedy),
    )


@contextmanager
def _appearing(folder: Path) -> Iterator[Path]:
    """Yield a private scratch folder, which takes the place of `folder` only once it is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder if folder.is_dir() else folder.parent) as scratch:
        yield Path(scratch)
        folder.mkdir(mode=0o700, exist_ok=True)
        for child in Path(scratch).iterdir():
            child.rename(folder / child.name)


def _write_certificate(out: Path, address: Address, own: OwnCertificate | None) -> None:
    if own:
        credentials.write_server_certificate(out / SERVER, *map(credentials.read_bytes, (own.certificate, own.key)))
    else:
        credentials.issue_server_certificate(out / SERVER, address, out / AUTHORITY)


def _write_server(out: Path, settings: Settings, task: Task, address: Address, own: OwnCertificate | None) -> None:
    folder = out / SERVER
    folder.mkdir(mode=0o700)
    if not own:
        credentials.write_authority(out / AUTHORITY)
    if authority := own.authority if own else out / AUTHORITY / "ca.crt":
        shutil.copyfile(authority, folder / "ca.crt")
    _write_certificate(out, address, own)
    if task.encoding.backbone:
        first = {name: tensor for name, tensor in task.first_weights.items() if name.startswith(TUNED)}
        write_bytes(folder / BACKBONE, safetensors.torch.save(task.frozen_weights | first))
    values = settings.as_dict()
    own_names = {key: values["data"][key] for key in _OWN_NAME_KEYS}
    servers_names = {key: {n: maps[n] for n in OTHER_DATA if n in maps} for key, maps in own_names.items()}
    values["data"] |= {"sites": {}, "corrections": {}, **servers_names}
    policy, values["policy"] = settings.policy.model_dump(exclude_defaults=True), {}
    values["federation"]["round_timeout"] = settings.federation.round_timeout or _ROUND_TIMEOUT
    values["federation"]["finish_timeout"] = settings.federation.finish_timeout or _FINISH_TIMEOUT
    if "path" in values["model"]:
        values["model"]["path"] = None
    write_config(folder / CONFIG, Settings.model_validate(values))
    facts = {"address": str(address), "encoding": task.encoding.model_dump(mode="json"), "model": values["model"]}
    write_json(
        folder / FACTS,
        {
            "role": "server",
            "id": uuid.uuid4().hex,
            **facts,
            "holds_out": not settings.data.test,
            "sites_names": own_names,
            "sites_policy": policy,
            "data": {key: values["data"][key] for key in marked(DataSettings, Mark.AT_SITES) if key in values["data"]},
        },
    )
    inputs = settings.data.test, settings.data.validation, settings.train.init_from, settings.method.options.get("path")
    _render(folder, "server", address=address, inputs=[str(path) for path in inputs if path])


def _add(out: Path, name: str, public_key: ec.EllipticCurvePublicKey | None) -> None:
    server = Bundle.open(out / SERVER, "server")
    shared = resolve_settings({}, server.folder / CONFIG).as_dict()["data"]
    data = {key: shared[key] for key in ("name", *marked(DataSettings, Mark.AT_SITES)) if key in shared} | {
        "sites": {name: None}
    }
    data |= {key: {name: maps[name]} for key, maps in server.facts["sites_names"].items() if name in maps}
    policy = {"min_rows": FEWEST_ROWS} | server.facts.get("sites_policy", {})
    config = {"format_version": FORMAT_VERSION, "data": data, "policy": policy}
    with _appearing(out / name) as folder:
        write_text(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        facts = {key: server.facts[key] for key in ("address", "encoding", "holds_out")}
        write_json(folder / FACTS, {"role": "site", "name": name, **facts})
        for file in ("ca.crt", BACKBONE) if server.encoding.is_extracted else ("ca.crt",):
            if (server.folder / file).exists():
                shutil.copyfile(server.folder / file, folder / file)
        own_key = public_key is not None
        public_key = public_key or credentials.write_new_key(folder / "site.key").public_key()
        _render(
            folder,
            "site",
            name=name,
            address=server.address,
            noun=FILE_KINDS[shared["name"]].noun,
            own_key=own_key,
            min_rows=policy["min_rows"],
        )
    Registry(server.folder).admit(name, public_key)


def _render(folder: Path, role: str, **values: Any) -> None:
    for file in ("README.md", "compose.yaml", "compose.gpu.yaml"):
        template = _templates.select_template([f"{role}-{file}.jinja", f"{file}.jinja"])
        write_text(folder / file, template.render(version=PACKAGE_VERSION, role=role, **values))
