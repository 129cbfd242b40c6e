"""The certificate authorities that the user trusts, in the forms that the downloaders read."""

import base64
import hashlib
import os
import re
import struct
from pathlib import Path

from perennial.core.errors import PerennialError

_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----(.+?)-----END CERTIFICATE-----", re.DOTALL)


def ca_bundle() -> Path | None:
    """The PEM file that one of the usual variables names."""
    for variable in _VARIABLES:
        if value := os.environ.get(variable):
            return checked_bundle(value, variable)
    return None


def checked_bundle(value: str, setting: str) -> Path:
    bundle = Path(value).expanduser().absolute()
    if not (bundle.is_file() and _CERTIFICATE.search(bundle.read_bytes())):
        raise PerennialError(f"{setting} names {bundle}, which is not a file of PEM certificates.")
    return bundle


def java_trust_store(bundle: Path) -> bytes:
    """Convert to JKS, as Java reads no PEM and keytool would start a JVM for each certificate."""

    def text(value: str) -> bytes:
        return struct.pack(">H", len(value)) + value.encode()

    certificates = [base64.b64decode(pem) for pem in _CERTIFICATE.findall(bundle.read_bytes())]
    store = struct.pack(">III", 0xFEEDFEED, 2, len(certificates))
    for alias, der in enumerate(certificates):
        store += struct.pack(">I", 2) + text(str(alias)) + bytes(8)  # a trusted entry, with no date
        store += text("X.509") + struct.pack(">I", len(der)) + der
    return store + hashlib.sha1("changeit".encode("utf-16-be") + b"Mighty Aphrodite" + store).digest()
