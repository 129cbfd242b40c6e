"""Text from outside, made safe to store, to send to a model and to show."""

import re
from datetime import datetime, timedelta

_EPOCH = datetime(1970, 1, 1)
# Control characters but tab and newline, those that reorder or break a line, and lone surrogates.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str | bytes) -> str:
    """Spell out as escapes what is not text: NUL, bytes that are not UTF-8, and lone surrogates."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    elif not text.isascii():
        try:
            text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
        except UnicodeEncodeError:
            text = text.encode(errors="backslashreplace").decode()
    return text.replace("\0", "\\x00")


def safe(text: str) -> str:
    """Harmless to a terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def instant(milliseconds: int) -> str:
    try:
        return (_EPOCH + timedelta(0, milliseconds // 1000)).isoformat() + "Z"
    except OverflowError:
        return "at an unknown time"
