"""Streaming a lineage out, with what it keeps in the object store."""

import json
from collections.abc import AsyncIterator
from functools import partial
from hashlib import sha256
from typing import Any, Literal, get_args

from perennial.client.connection import Connection
from perennial.client.export.atif import document
from perennial.core.errors import PerennialError
from perennial.core.events import Blob, Event
from perennial.core.ids import tenant_of
from perennial.store import Lost, Store, body_path

Format = Literal["jsonl", "atif"]


def json_form(event: Event) -> dict[str, Any]:
    envelope = event.model_dump(mode="json", exclude={"body", "family", "sealed"})
    return {"id": event.id, **envelope, "body": event.body.model_dump(mode="json")}


class Exporter(Connection):
    async def export(self, event_or_agent: str, format: Format = "jsonl") -> AsyncIterator[str]:
        """The lineage so far, or up to `agent@seq`, in pieces of ASCII text."""
        if format not in get_args(Format):
            raise PerennialError(f"There is no format {format!r}. Choose {' or '.join(get_args(Format))}.")
        state = await self._state(event_or_agent)
        events = self._history.events(state.agent, 1, state.seq)
        stored = partial(_stored, await self._keyring.store_of(state), state.agent)
        if format == "atif":
            async for piece in document(state, events, stored):
                yield piece
            return
        async for event in events:
            form = json_form(event)
            if isinstance(full := getattr(event.body, "full", None), Blob):
                form["body"]["text"] = (await stored(full)).decode()
            yield json.dumps(form) + "\n"


async def _stored(store: Store, agent: str, blob: Blob) -> bytes:
    data = await store.get(path := body_path(tenant_of(agent), blob))
    if sha256(data).hexdigest() != blob.sha256:
        raise Lost(f"{path} in the object store is damaged. Restore it from a backup.")
    return data
