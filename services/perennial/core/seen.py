"""The window of message IDs within which an agent drops a message that is sent again.

It is one string of fixed-width digests, so that long IDs cost nothing and copying it is cheap.
"""

from base64 import b64encode
from hashlib import blake2b

WINDOW = 1024
_WIDTH = 13


def remember(seen: str, message_id: str) -> str:
    return (seen + _digest(message_id))[-WINDOW * _WIDTH :]


def has_seen(seen: str, message_id: str) -> bool:
    return _digest(message_id) in seen


def _digest(message_id: str) -> str:
    # The space keeps a match from straddling two digests.
    return b64encode(blake2b(message_id.encode(), digest_size=9).digest()).decode() + " "
