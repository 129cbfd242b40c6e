"""Reading an agent's events, and all that follows from them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Path, Query, Response

from perennial.client.event_json import to_json
from perennial.client.export import Format
from perennial.client.references import agent_and_seq
from perennial.core.errors import NotFound
from perennial.core.events import Blob
from perennial.core.ids import event_id, tenant_of
from perennial.gateway import wire
from perennial.gateway.caller import Caller
from perennial.gateway.moments import Moment
from perennial.gateway.responses import BYTES, DOWNLOAD, EVENTS, Stream, as_file, download
from perennial.gateway.routes.given import LAST_SEQ, After, AgentId, At, Limit, Parts, Viewer, moment_of
from perennial.store import body_path

router = APIRouter(prefix="/agents/{agent}")

MAX_LOOKED_AT, MAX_PAGE_BYTES = 5000, 4 << 20
_PIECE = 64 << 10

Seq = Annotated[int, Path(ge=1, le=LAST_SEQ)]


@router.get("/events", response_model=wire.Events)
async def list_events(
    caller: Viewer,
    parts: Parts,
    agent: AgentId,
    after: After = 0,
    before: At = None,
    limit: Limit = 100,
    type: Annotated[tuple[str, ...], Query()] = (),
    latest: Annotated[bool, Query(description="Take the end of the range, and not its start.")] = False,
) -> Response:
    """Oldest first, with those that a fork inherits. A page can be short: go on after `last`, or before `first`."""
    head = await caller.head(agent, before)
    first, last = after + 1, min(head.seq, before - 1 if before else head.seq)
    found, size, looked_at = [], 0, 0
    async for event in (parts.pages.backwards if latest else parts.pages.events)(head, first, last):
        looked_at += 1
        if not type or event.type in type:
            found.append(orjson.Fragment(encoded := orjson.dumps(to_json(event))))
            size += len(encoded)
        if len(found) == limit or looked_at == MAX_LOOKED_AT or size > MAX_PAGE_BYTES:
            first, last = (event.seq, last) if latest else (first, event.seq)
            break
    page = {"events": found[::-1] if latest else found, "first": first, "last": last, "head": head.seq}
    return Response(orjson.dumps(page), media_type="application/json")


@router.get("/stream", response_class=Response, responses={200: {"content": {EVENTS: {}}}})
async def follow(
    caller: Viewer,
    parts: Parts,
    agent: AgentId,
    after: After = 0,
    last_event_id: Annotated[str | None, Header(description="It overrides `after`.")] = None,
) -> Response:
    """Server-sent events, named `event`, `words`, `agent` and `problem`. The agent need not exist yet."""
    if last_event_id:
        after = agent_and_seq(f"{agent}@{last_event_id.rpartition('@')[2]}")[1] or 0

    async def frames() -> AsyncGenerator[bytes]:
        with parts.hub.join(agent) as channel:
            async with aclosing(channel.frames(after)) as stream:
                async for each in stream:
                    yield each

    return Stream(frames(), EVENTS)


@router.get("/state")
async def read_state(caller: Viewer, parts: Parts, agent: AgentId, at: At = None) -> wire.State:
    return await (await moment_of(caller, parts, agent, at)).describe()


@router.get("/prompt", response_model=wire.Prompt)
async def read_prompt(caller: Viewer, parts: Parts, agent: AgentId, at: At = None) -> Response:
    return Response(await (await moment_of(caller, parts, agent, at)).prompt(), media_type="application/json")


@router.get("/events/{seq}/text", **DOWNLOAD)
async def download_text(caller: Viewer, parts: Parts, agent: AgentId, seq: Seq) -> Response:
    """All of it, where the event has only its head and tail."""
    body = (await (moment := await moment_of(caller, parts, agent, seq)).event()).body
    if not isinstance(text := getattr(body, "text", None), str):
        raise NotFound(f"{event_id(agent, seq)} has no text.")
    full = getattr(body, "full", None)
    return download(
        await _stored(caller, moment, full) if full else text.encode(), f"{event_id(agent, seq)}.txt"
    )


@router.get("/events/{seq}/attachments/{index}", **DOWNLOAD)
async def download_attachment(
    caller: Viewer, parts: Parts, agent: AgentId, seq: Seq, index: Annotated[int, Path(ge=0, le=LAST_SEQ)]
) -> Response:
    """They count from 0. One that was given as a `url` is not fetched."""
    body = (await (moment := await moment_of(caller, parts, agent, seq)).event()).body
    found = getattr(body, "attachments", ())[index : index + 1]
    if not (found and found[0].blob):
        raise NotFound(f"{event_id(agent, seq)} has no stored attachment {index}.")
    return download(await _stored(caller, moment, found[0].blob), found[0].name or "attachment")


@router.get("/export", **DOWNLOAD)
async def export(caller: Viewer, agent: AgentId, at: At = None, format: Format = "jsonl") -> Response:
    async def pieces() -> AsyncGenerator[bytes]:
        gathered = ""
        async for piece in caller.export(event_id(agent, at) if at else agent, format):
            if len(gathered := gathered + piece) > _PIECE:
                yield gathered.encode()
                gathered = ""
        yield gathered.encode()

    return Stream(pieces(), BYTES, as_file(f"{agent}.{'jsonl' if format == 'jsonl' else 'json'}"))


async def _stored(caller: Caller, moment: Moment, blob: Blob) -> bytes:
    store = await caller.history.keyring.store_of(moment.head)
    return await store.get(body_path(tenant_of(moment.head.agent), blob))
