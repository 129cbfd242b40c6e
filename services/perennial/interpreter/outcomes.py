"""What goes into a leg, and what comes out."""

from typing import NamedTuple


class Request(NamedTuple):
    name: str
    arguments: str  # A JSON object.


class Result(NamedTuple):
    """An object or an array is always parsed. With `is_json`, so is any other value."""

    ok: bool
    text: str
    is_json: bool = False


class Suspended(NamedTuple):
    """The requests may run at once. The snapshot can be resumed more than once, and in any process."""

    snapshot: bytes
    requests: tuple[Request, ...]


class Finished(NamedTuple):
    """`text` is what the script printed, then its last expression's value or what went wrong."""

    ok: bool
    text: str
