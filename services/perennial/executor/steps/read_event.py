"""The built-in tool that reads a message or a result of which the prompt has only the head and tail."""

import codecs

from pydantic import BaseModel, Field, ValidationError

from perennial.core.errors import explain
from perennial.core.events import Event, MessageReceived, ToolFinished
from perennial.core.ids import tenant_of
from perennial.core.state import State
from perennial.executor.steps.invoke import Returned
from perennial.executor.transcript import ReadEvents
from perennial.store import Lost, Store, body_path
from perennial.tasks import patiently

PAGE_BYTES = 32_000


class _Arguments(BaseModel):
    seq: int = Field(ge=1)
    offset: int = Field(0, ge=0)


async def read_event(state: State, arguments: str, store: Store, read: ReadEvents) -> Returned:
    try:
        asked = _Arguments.model_validate_json(arguments or "{}")
    except ValidationError as error:
        return Returned("rejected", f"The arguments are wrong. {explain(error)}")

    async def fetch() -> list[Event]:
        return [event async for event in read(state.agent, asked.seq, asked.seq)]

    body = (await patiently(fetch))[0].body if asked.seq < state.seq else None
    if not isinstance(body, MessageReceived | ToolFinished) or not (blob := body.full):
        return Returned("error", f"Event {asked.seq} has no stored body. The prompt has all of it.")
    if asked.offset >= blob.size:
        return Returned("error", f"Event {asked.seq} has only {blob.size} bytes.")
    path, length = body_path(tenant_of(state.agent), blob), min(PAGE_BYTES, blob.size - asked.offset)
    try:
        page = await patiently(lambda: store.get_range(path, asked.offset, length))
    except Lost as error:
        return Returned("error", str(error))
    # The decoder keeps back a character that the page cuts in two, and the next page starts with it.
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    text = decoder.decode(page)
    end = asked.offset + len(page) - len(decoder.getstate()[0])
    rest = f"Go on with offset={end}." if end < blob.size else "That is the end."
    return Returned("ok", f"{text}\n[Bytes {asked.offset} to {end} of {blob.size}. {rest}]")
