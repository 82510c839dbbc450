"""Certificates and keys in the forms that people are handed, rewritten as PEM.

The driver cannot read the older PKCS #12 ciphers, and would tell of a bad file only at a launch.
"""

import contextlib
import secrets
import warnings
from datetime import UTC, datetime
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs7, pkcs12

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.values import clip
from leasewright.profiles.browser_options.entries import (
    as_list,
    check_origin,
    fields,
    read_file,
    refuse_twins,
)
from leasewright.system.text import read_text

_PEM = serialization.Encoding.PEM
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


def read_trusted(value: object) -> tuple[list[str], Any]:
    found: list[x509.Certificate] = []
    for source in as_list("trusted_certificates", value):
        name, data = _read("trusted certificate", source)
        if not (more := _certificates(data)):
            raise InvalidInput(f"{name} holds no certificate in PEM, DER or PKCS #7 form.")
        # A bundle often has some that have expired, and those do no harm.
        current = [each for each in more if not _expired(each)]
        if not current:
            raise _has_expired(name, more[0])
        found += current
    if not any(each.issuer == each.subject for each in found):
        raise InvalidInput(
            f"The certificate of {_spell(found[0].subject)} cannot be trusted alone. Give that of "
            f"the root authority too, which is {_spell(found[0].issuer)} or one above it."
        )
    found = list(dict.fromkeys(found))
    return [_describe(each) for each in found], _as_pem(found)


def read_client(value: object) -> tuple[list[str], Any]:
    read = [_client(entry) for entry in as_list("client_certificates", value)]
    refuse_twins("client certificates", [whole["origin"] for _, whole in read])
    return [shown for shown, _ in read], [whole for _, whole in read]


def _client(entry: Any) -> tuple[str, dict[str, str]]:
    if isinstance(entry, str):
        origin, _, path = entry.partition("=")
        if not path.strip():
            raise InvalidInput("Write a client certificate as https://example.com=FILE.")
        entry = {"origin": origin, "certificate": path.strip()}
    setting = "client_certificates"
    entry = fields(setting, entry, "origin", "certificate", optional=("key", "passphrase"))
    origin = check_origin(setting, entry["origin"])
    if not origin.startswith("https:"):
        raise InvalidInput(f"A client certificate needs an https origin, not {origin}.")
    if not isinstance(passphrase := entry.get("passphrase") or "", str):
        raise InvalidInput("The passphrase of a client certificate must be text.")
    password = passphrase.encode(errors="replace") or None
    name, data = _read("client certificate", entry["certificate"])
    if not (chain := _certificates(data)):
        key, chain = _open_pkcs12(name, data, password)
    elif entry.get("key"):
        key = _key(*_read("client key", entry["key"]), password)
    else:
        key = _key(name, data, password)
    own = next((each for each in chain if each.public_key() == key.public_key()), None)
    if own is None:
        raise InvalidInput(f"{name} does not belong to the private key that came with it.")
    if _expired(own):
        raise _has_expired(name, own)
    lock = secrets.token_urlsafe()
    locked = serialization.BestAvailableEncryption(lock.encode())
    return f"{origin} ({_describe(own)})", {
        "origin": origin,
        "cert": _as_pem([own, *(each for each in chain if each != own)]),
        "key": key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, locked).decode(),
        "passphrase": lock,
    }


def _read(what: str, source: object) -> tuple[str, bytes]:
    name, data = read_file(what, source, limits.CERTIFICATE_BYTES)
    # PEM is text. The other forms are not, and stay as they are.
    with contextlib.suppress(InvalidInput):
        data = read_text(name, data).encode()
    return name, data


def _certificates(data: bytes) -> list[x509.Certificate]:
    for load in (
        x509.load_pem_x509_certificates,
        lambda der: [x509.load_der_x509_certificate(der)],
        pkcs7.load_pem_pkcs7_certificates,
        pkcs7.load_der_pkcs7_certificates,
    ):
        # It warns of forms that are not strictly valid, which a user cannot mend.
        with contextlib.suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
            return load(data)
    return []


def _open_pkcs12(name: str, data: bytes, password: bytes | None) -> tuple[Any, list[Any]]:
    try:
        key, own, others = pkcs12.load_key_and_certificates(data, password)
    except _UNREADABLE as error:
        if "password" in str(error):
            raise _locked(name, password) from None
        raise InvalidInput(f"{name} holds no certificate in PEM, DER or PKCS #12 form.") from None
    if key is None:
        raise InvalidInput(f"{name} holds no private key. Export it again with its key.")
    return key, [each for each in (own, *others) if each]


def _key(name: str, data: bytes, password: bytes | None) -> Any:
    for load in (serialization.load_pem_private_key, serialization.load_der_private_key):
        try:
            return load(data, None)
        except TypeError:  # How it says that the key is encrypted.
            try:
                return load(data, password)
            except _UNREADABLE:
                raise _locked(name, password) from None
        except _UNREADABLE:
            continue
    raise InvalidInput(f"{name} holds no private key in PEM or DER form. Give the key's file.")


def _locked(name: str, password: bytes | None) -> InvalidInput:
    problem = "does not open with that passphrase" if password else "needs its passphrase"
    return InvalidInput(f"{name} {problem}.")


def _expired(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_after_utc < datetime.now(UTC)


def _has_expired(name: str, certificate: x509.Certificate) -> InvalidInput:
    return InvalidInput(f"{name} expired on {certificate.not_valid_after_utc:%Y-%m-%d}.")


def _spell(name: x509.Name) -> str:
    common = name.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return clip(str(common[0].value) if common else name.rfc4514_string(), limits.NAME_LENGTH)


def _describe(certificate: x509.Certificate) -> str:
    return f"{_spell(certificate.subject)}, until {certificate.not_valid_after_utc:%Y-%m-%d}"


def _as_pem(certificates: list[x509.Certificate]) -> str:
    return "".join(each.public_bytes(_PEM).decode() for each in certificates)
