"""JSON in pieces, so that a text is encoded once and shared by every request that holds it."""

import json
import re
from typing import Any

import orjson

from perennial.core.text import clean

# Brackets, line breaks and changes of direction. Spelled out, as Python's Unicode tables change.
_DECEPTIVE = re.compile(r"[\[\]\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060-\u2069\uff3b\uff3d]")


def escape(text: str) -> bytes:
    """The inside of a JSON string. The slice also frees the spare room in orjson's buffer."""
    try:
        return orjson.dumps(text)[1:-1]
    except orjson.JSONEncodeError:
        return orjson.dumps(clean(text))[1:-1]


def unescape(inside: bytes) -> str:
    text: str = orjson.loads(b'"%s"' % inside)
    return text


def encode(value: object) -> bytes:
    """By the standard library, whose spelling of numbers does not change between releases."""
    return json.dumps(value, separators=(",", ":")).encode()


def members(fields: dict[str, Any]) -> bytes:
    """Fields to put after others in an object that is still open."""
    return b"," + encode(fields)[1:-1] if fields else b""


def parse_object(text: str | None) -> dict[str, Any] | None:
    if not text:
        return None
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def quote(label: str) -> str:
    """Someone else's words inside a bracketed line of ours. They cannot end the line or the bracket."""
    quoted = json.dumps(label, ensure_ascii=False)
    return _DECEPTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
