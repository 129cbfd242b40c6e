"""Server-sent events."""

from collections.abc import Iterable

import orjson

from perennial.client.event_json import to_json
from perennial.core.events import Event

HEARTBEAT = b":\n\n"


def frame(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), orjson.dumps(data))


def frames_of(events: Iterable[Event]) -> bytes:
    return b"".join(b"id: %s\n%s" % (event.id.encode(), frame("event", to_json(event))) for event in events)
