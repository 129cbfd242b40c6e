"""The scheme of standardwebhooks.com: `v1` with a shared secret, and `v1a` with the sender's public key."""

import hmac
from base64 import b64decode
from contextlib import suppress

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from perennial.core.errors import PerennialError
from perennial.triggers.occurrence import Occurrence, as_text
from perennial.triggers.vendors.vendor import Request, Vendor, json_object
from perennial.webhooks import signature, signing_key

_MAX_SIGNATURES = 8


class Standard(Vendor):
    def key(self, secret: str) -> bytes | Ed25519PublicKey:
        if not secret.startswith("whpk_"):
            return signing_key(secret, "a standard trigger")
        try:
            return Ed25519PublicKey.from_public_bytes(b64decode(secret.removeprefix("whpk_") + "=="))
        except ValueError:
            raise PerennialError("A public key must be whpk_ and 32 bytes in base64.") from None

    def is_signed(self, request: Request, key: bytes | Ed25519PublicKey) -> bool:
        id, timestamp, given = (_header(request, name) for name in ("id", "timestamp", "signature"))
        if not (id and request.is_recent(timestamp)):
            return False
        signatures = given.split()[:_MAX_SIGNATURES]
        if isinstance(key, bytes):
            expected = signature(key, id, timestamp, request.body)
            return any(hmac.compare_digest(expected, each) for each in signatures)
        for each in (each for each in signatures if each.startswith("v1a,")):
            with suppress(InvalidSignature, ValueError):
                key.verify(b64decode(each.removeprefix("v1a,")), f"{id}.{timestamp}.".encode() + request.body)
                return True
        return False

    def read(self, request: Request) -> Occurrence:
        payload = json_object(request.body)
        return Occurrence(_header(request, "id"), as_text(payload.get("type", "")), payload)


def _header(request: Request, name: str) -> str:
    """Svix, which many senders use, has the same scheme under its own names."""
    return request.header(f"webhook-{name}") or request.header(f"svix-{name}")
