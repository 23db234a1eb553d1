"""The server's TLS certificate, and the sites' keys."""

import os
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from common.errors import InputError
from common.files import reading, write_bytes
from fedlnl.transport.address import Address

AUTHORITY_DAYS, SERVER_DAYS = 3650, 825
MAKE_KEY = 'ssh-keygen -t ecdsa -b 384 -N "" -f site.key'
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_PEM = serialization.Encoding.PEM


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def write_new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = new_key()
    write_bytes(path, private_pem(key), private=True)
    return key


def public_line(key: ec.EllipticCurvePublicKey) -> bytes:
    return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH) + b"\n"


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()


def load_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    content = read_bytes(path)
    load = serialization.load_ssh_private_key if b"OPENSSH" in content else serialization.load_pem_private_key
    try:
        key = load(content, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not (isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, _CURVES)):
        raise InputError(f"{path} is not a private ECDSA key without a passphrase. Make one with: {MAKE_KEY}")
    return key


def load_public_key(path: Path) -> ec.EllipticCurvePublicKey:
    content = read_bytes(path)
    if b"PRIVATE KEY" in content:
        raise InputError(f"{path} is a private key, which should stay at its site. Give the .pub file.")
    load = serialization.load_pem_public_key if content.startswith(b"-----") else serialization.load_ssh_public_key
    try:
        key = load(content)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, _CURVES)):
        raise InputError(f"{path} is not a public ECDSA key, the one kind that Flower takes. Make one with: {MAKE_KEY}")
    return key


def load_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_bytes(path))
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{path} holds no certificate in PEM format. Convert it, or restore it.") from None


def _builder(subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))  # for clocks that are behind
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def write_authority(folder: Path) -> None:
    key = write_new_key(folder / "ca.key")
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"fedlnl authority {os.urandom(4).hex()}")])
    others = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    usage = x509.KeyUsage(
        key_cert_sign=True, crl_sign=True, encipher_only=False, decipher_only=False, **dict.fromkeys(others, False)
    )
    builder = _builder(name, key, AUTHORITY_DAYS).issuer_name(name).add_extension(usage, critical=True)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    write_bytes(folder / "ca.crt", builder.sign(key, hashes.SHA384()).public_bytes(_PEM))


def server_certificate(
    address: Address, key: ec.EllipticCurvePrivateKey, authority: Path, days: int = SERVER_DAYS
) -> bytes:
    """Issue a certificate from the folder that holds the authority's ca.key and ca.crt."""
    signer, issuer = load_private_key(authority / "ca.key"), load_certificates(authority / "ca.crt")[0]
    name = x509.IPAddress(address.ip) if address.ip else x509.DNSName(address.host)
    return (
        _builder(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "fedlnl server")]), key, days)
        .issuer_name(issuer.subject)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA384())
        .public_bytes(_PEM)
    )


def issue_server_certificate(folder: Path, address: Address, authority: Path) -> None:
    key = new_key()
    write_server_certificate(folder, server_certificate(address, key, authority), private_pem(key))


def write_server_certificate(folder: Path, certificate: bytes, key: bytes) -> None:
    write_bytes(folder / "server.key", key + b"\n", private=True)
    write_bytes(folder / "server.crt", certificate + b"\n")


def check_server_certificate(certificate: Path, key: Path, address: Address) -> timedelta:
    """Refuse what the sites would refuse, and return how long the certificate still lasts."""
    leaf = load_certificates(certificate)[0]
    try:
        matches = serialization.load_pem_private_key(read_bytes(key), None).public_key() == leaf.public_key()
    except InputError:
        raise
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(f"{key} is not a private key in PEM format without a passphrase. Convert it.") from None
    if not matches:
        raise InputError(f"{key} is not the key of {certificate}. Give the pair, with the server's certificate first.")
    names = {
        str(name.value).lower()
        for extension in leaf.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    }
    if not names & {str(address.ip or address.host), f"*.{address.host.partition('.')[2]}"}:
        raise InputError(
            f"{certificate} is for {', '.join(sorted(names)) or 'no name'}, not for {address.host}. Get one that is."
        )
    left = leaf.not_valid_after_utc - datetime.now(UTC)
    if left < timedelta(0):
        raise InputError(
            f"{certificate} expired on {leaf.not_valid_after_utc:%Y-%m-%d}. Replace it with `fedlnl provision --renew`."
        )
    return left


def trust_in(authority: Path | None) -> ssl.SSLContext:
    """Return a site's trust: in that authority alone or, without one, in the system's."""
    if authority:
        load_certificates(authority)
    return ssl.create_default_context(cafile=authority)


def distrust_of(certificate: Path, key: Path, address: Address, authority: Path | None) -> str | None:
    """Play a site's handshake in memory, and return why the site would refuse the certificate."""
    own, upwards, downwards = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO(), ssl.MemoryBIO()
    with TemporaryDirectory() as folder:
        write_server_certificate(Path(folder), read_bytes(certificate), read_bytes(key))
        try:
            own.load_cert_chain(Path(folder, "server.crt"), Path(folder, "server.key"))
        except ssl.SSLError as error:
            return str(error.reason).lower().replace("_", " ")
    site = trust_in(authority).wrap_bio(downwards, upwards, server_hostname=address.host)
    try:
        for side in (site, own.wrap_bio(upwards, downwards, server_side=True)) * 3:
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLCertVerificationError as error:
        return error.verify_message
    return None
