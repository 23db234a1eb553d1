"""Flower's proof that a request is a site's: its public key, the time, and its signature of that time."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import UTC, datetime

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_HEADER, TIMESTAMP_TOLERANCE
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import (
    bytes_to_public_key,
    public_key_to_bytes,
    sign_message,
    verify_signature,
)


def key_bytes(key: ec.EllipticCurvePublicKey) -> bytes:
    """Return a public key in the form by which a SuperLink knows a node."""
    return public_key_to_bytes(key)


def signed_headers(key: ec.EllipticCurvePrivateKey) -> dict[str, str]:
    now = datetime.now(UTC).isoformat()
    return {
        FLEET_HTTP_PUBLIC_KEY_HEADER: b64encode(key_bytes(key.public_key())).decode(),
        TIMESTAMP_HEADER: now,
        FLEET_HTTP_SIGNATURE_HEADER: b64encode(sign_message(key, now.encode())).decode(),
    }


def claimed_key(headers: Mapping[str, str]) -> bytes | None:
    try:
        return b64decode(headers[FLEET_HTTP_PUBLIC_KEY_HEADER], validate=True)
    except (KeyError, ValueError):
        return None


def is_signed(headers: Mapping[str, str], key: bytes) -> bool:
    try:
        stamp, signature = headers[TIMESTAMP_HEADER], b64decode(headers[FLEET_HTTP_SIGNATURE_HEADER], validate=True)
        age = (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()
        is_fresh = -SYSTEM_TIME_TOLERANCE < age < TIMESTAMP_TOLERANCE + SYSTEM_TIME_TOLERANCE
        return is_fresh and verify_signature(bytes_to_public_key(key), stamp.encode(), signature)
    except (KeyError, ValueError, TypeError):
        return False
