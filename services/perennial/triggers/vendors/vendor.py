"""What a kind of webhook must say of itself."""

import hmac
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from perennial.triggers.occurrence import Occurrence, Unusable

TOLERANCE_SECONDS = 300


class Request(NamedTuple):
    """The headers' names are in lower case. `now` is in seconds."""

    headers: Mapping[str, str]
    body: bytes
    now: float

    def header(self, name: str) -> str:
        """Only ASCII can be part of a signature."""
        return value if (value := self.headers.get(name, "").strip()).isascii() else ""

    def is_recent(self, seconds: str) -> bool:
        return (
            bool(re.fullmatch(r"[0-9]{1,12}", seconds)) and abs(self.now - int(seconds)) <= TOLERANCE_SECONDS
        )


class Challenge(NamedTuple):
    """The vendor checks the URL, and wants this text back."""

    text: str


class Vendor(ABC):
    """A request waits `patience` seconds for Kafka, which is less than the vendor does, and then gets `try_again`."""

    patience = 8.0
    try_again = 503

    def key(self, secret: str) -> Any:
        return secret.encode()

    @abstractmethod
    def is_signed(self, request: Request, key: Any) -> bool: ...

    @abstractmethod
    def read(self, request: Request) -> Occurrence | Challenge | None:
        """None is for what no rule may see, such as the echo of an agent's own reply."""


def mac(key: bytes, prefix: str, body: bytes) -> bytes:
    return hmac.digest(key, prefix.encode() + body, "sha256")


def json_object(body: bytes | str) -> dict[str, Any]:
    try:
        # Not strict, as Zendesk fills a ticket's words into JSON that an admin has typed.
        payload = json.loads(body, strict=False)
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise Unusable("The body must be a JSON object, in UTF-8.")
    return payload
