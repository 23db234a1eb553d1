"""A site's part in a secure sum. Its key and its used nonces share a file, so it cannot forget only those."""

import json
import os
import secrets
from functools import lru_cache
from pathlib import Path

from flwr.app import RecordDict

from client.privacy.terms import Terms
from client.refusal import Refusal
from client.site import Site
from client.state import job_folder
from common.files import write_bytes
from common.privacy import masks
from common.privacy.fixed_point import Layout, OutOfRange, to_wire
from common.privacy.masks import KEY_BYTES, NONCE_BYTES
from common.protocol import messages
from common.protocol.messages import pack, tensors_in, values_in
from common.protocol.statistics import MOST_ROWS, ReplyForm, noisy_sum_form

_form_in = lru_cache(maxsize=4)(ReplyForm.from_json)


def public_key(site: Site, terms: Terms) -> str:
    """Each job has a key of its own, made here."""
    if len(secret := _stored(path := _path(site, terms))[:KEY_BYTES]) < KEY_BYTES:
        write_bytes(path, secret := secrets.token_bytes(KEY_BYTES), private=True)
    return masks.public_key(secret)


def forget_key(site: Site, terms: Terms) -> None:
    _path(site, terms).unlink(missing_ok=True)


def as_summand(site: Site, terms: Terms, request: RecordDict, reply: RecordDict, share: float) -> RecordDict:
    """Return what the request declares, and nothing else, as whole numbers: masked, if the sums are secure."""
    if not (asked := values_in(request, messages.SUMMAND)):
        raise Refusal("this job's sites send only parts of totals")
    form = _form_in(asked["form"])
    purpose = [terms.key, asked["form"], sorted(values_in(request, messages.WEIGHTING).items())]
    if "statistic" in values_in(request) and terms.job.privacy.epsilon:
        # Its noise is shared. So the server may set no limit to probe it with, and all must answer the same question.
        purpose.append(terms.question(request))
        if form != noisy_sum_form(tuple(tensors_in(reply, messages.ARRAYS)["sum"].shape)):
            raise Refusal("the total has not the form of a noisy sum")
    # The server will see only the total, so this is the one check of the reply.
    if fault := (form.weighted(share) if form.means else form).fault(reply, MOST_ROWS):
        raise Refusal(fault)
    try:
        words = Layout(form, len(terms.sites)).encode(reply, share)
    except OutOfRange as error:
        raise Refusal(str(error)) from None
    if terms.job.privacy.secure_sums:
        secret = _secret_for(site, terms, nonce := bytes.fromhex(asked["nonce"]))
        masks.add_masks(words, site.name, secret, terms.cohort.keys, nonce, json.dumps(purpose))
    flags = {name: True for name in (messages.KEEPS_STATE, messages.LOST_STATE) if values_in(reply).get(name)}
    return pack(flags, **{messages.SUMMAND: to_wire(words)})


def _secret_for(site: Site, terms: Terms, nonce: bytes) -> bytes:
    """The nonce is on the disk before its masks exist. Two messages under one mask would show their difference."""
    stored = _stored(path := _path(site, terms))
    if len(stored) < KEY_BYTES or masks.public_key(stored[:KEY_BYTES]) != terms.cohort.keys[site.name]:
        raise Refusal("its key is not the one in the cohort")
    if len(nonce) != NONCE_BYTES or nonce in stored[KEY_BYTES:]:
        raise Refusal("it has used that mask before")
    with path.open("ab") as file:
        file.write(nonce)
        file.flush()
        os.fsync(file.fileno())
    return stored[:KEY_BYTES]


def _path(site: Site, terms: Terms) -> Path:
    return job_folder(site.state_folder, terms.envelope) / "masks.key"


def _stored(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
