"""Pairwise masks (Bonawitz et al., CCS 2017, section 4): what one site of a pair adds, the other subtracts."""

import hashlib
import json
from collections.abc import Mapping

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from common.privacy.fixed_point import Words

FEWEST_SITES, MOST_SITES = 3, 100
"""Of two sites, each could subtract itself from the total. A site's work grows with their number."""
KEY_BYTES, NONCE_BYTES = 32, 16
_ZEROS = memoryview(bytes(2**18))  # a piece that stays in a CPU's cache


def public_key(secret: bytes) -> str:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw().hex()


def fingerprint(keys: Mapping[str, str]) -> str:
    """Return 96 bits of all sites' names and keys, to read out on the phone."""
    digits = hashlib.sha256(json.dumps(sorted(keys.items())).encode()).hexdigest()
    return " ".join(digits[start : start + 4] for start in range(0, 24, 4))


def add_masks(words: Words, site: str, secret: bytes, keys: Mapping[str, str], nonce: bytes, purpose: str) -> None:
    """Mask in place. The masks cancel only if every site of `keys` has the same keys, nonce and purpose."""
    own = X25519PrivateKey.from_private_bytes(secret)
    context = hashlib.sha256(json.dumps([purpose, sorted(keys.items())]).encode()).hexdigest()
    for other in keys.keys() - {site}:
        shared = own.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(keys[other])))
        label = json.dumps(["fedlnl secure sums", context, *sorted((site, other))]).encode()
        # Each key is used for this one stream, so its counter can start at zero.
        key = HKDF(SHA256(), KEY_BYTES, salt=nonce, info=label).derive(shared)
        stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
        for ring, values in words.items():
            for start in range(0, len(values), step := len(_ZEROS) // ring.word_bytes):
                piece = values[start : start + step]
                mask = ring.from_bytes(stream.update(_ZEROS[: len(piece) * ring.word_bytes]))
                if site < other:
                    piece += mask
                else:
                    piece -= mask
