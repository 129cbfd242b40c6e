"""A model's response: a line with the API's name and perhaps an HTTP status and Retry-After, and then the body.

The call gives an answer or a failure that fits a Kafka record, and the same one however the bytes are split.
The live text is the answer's, and no failure holds the key.
"""

import json
from collections.abc import AsyncIterator, Iterable
from typing import Any

from bench.fuzz.harness import Target
from bench.fuzz.mutations import pieces
from bench.fuzz.stand_ins import Stub, finish
from perennial.authoring.model import Model, profile_of
from perennial.core.events import Event, ModelAnswered, ModelCalled
from perennial.log.schemas import versions
from perennial.log.writer import MAX_RECORD_BYTES
from perennial.models.endpoint import Endpoint
from perennial.models.failures import refusal
from perennial.models.prices import Price
from perennial.models.provider import READERS, Providers, _Route

KEY = "key-0123456789"
MODEL = Model("m", base_url=f"http://user:{KEY}@model.invalid/v1")
EVENTS = versions(Event)[-1]


async def _call(line: str, chunks: Iterable[bytes]) -> Event:
    api, status, wait = [*line.split(" ", 2), "", ""][:3]
    api = api if api in READERS else "chat"

    async def opened(*_: object) -> Any:
        if len(status) == 3 and status.isdecimal() and int(status) >= 300:
            raise refusal(int(status), {"retry-after": wait}, b"".join(chunks)[:65_536])
        return Stub(aclose=closed)

    async def closed() -> None:
        pass

    async def body(_: object) -> AsyncIterator[bytes]:
        for chunk in chunks:
            yield chunk

    providers, live = Providers(), list[str]()
    price = Price({"input": 1, "output": 2})
    providers._routes[MODEL, api] = _Route(Endpoint(MODEL, api), Stub(open=opened, chunks=body), price)
    asked = Stub(api=api, headers="{}", streams=True)
    intent = ModelCalled.model_construct(
        step="ada@1",
        attempt=1,
        definition="d",
        profile=profile_of(MODEL),
        render_version=1,
        for_harness=asked,
    )
    outcome, usage = await providers.call(MODEL, b"{}", intent, live.append)
    if not isinstance(outcome, ModelAnswered):
        assert KEY not in outcome.error
        outcome = outcome.model_copy(update={"retry_after_ms": outcome.retry_after_ms and 1})  # Time passes.
    elif "\\" not in outcome.text:  # What is no text can be spelled out in two ways.
        assert "".join(live) == outcome.text
    return Event(agent="ada", seq=2, type=outcome.type, time=1, usage=usage, body=outcome)


async def _calls(line: str, splits: Iterable[Iterable[bytes]]) -> list[Event]:
    return [await _call(line, chunks) for chunks in splits]


def check(data: bytes) -> bool:
    line, _, body = data.partition(b"\n")
    splits = [body], body.splitlines(keepends=True), pieces(body, 40)
    whole, *others = finish(_calls(line.decode("latin-1"), splits))
    assert others == [whole, whole], (whole, others)
    assert len(EVENTS.write(whole)) <= MAX_RECORD_BYTES
    return isinstance(whole.body, ModelAnswered)


def _sse(api: str, *events: object) -> bytes:
    return f"{api}\n".encode() + b"".join(b"data: %s\n\n" % json.dumps(each).encode() for each in events)


def _delta(finish: str | None = None, **fields: object) -> dict[str, object]:
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def _part(arguments: str) -> dict[str, object]:
    return _delta(tool_calls=[{"index": 0, "id": "c", "function": {"name": "f", "arguments": arguments}}])


_USAGE = {
    "prompt_tokens": 9,
    "completion_tokens": 2,
    "prompt_tokens_details": {"cached_tokens": 1},
    "cost": 1,
}
_DETAIL = {"type": "reasoning.text", "index": 0, "text": "hm"}
_ITEMS = [
    {"type": "reasoning", "encrypted_content": "e", "summary": []},
    {"type": "message", "phase": "final", "content": [{"text": "Hi"}]},
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
]
_TOOL = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
_ERROR = {"message": f"{KEY}: maximum context length is 8,192. Try again in 1.5s", "code": "400"}

TARGET = Target(
    check,
    seeds=[
        _sse("chat", _delta(content="é\ud83d"), _delta("stop", content="\ude00"), {"usage": _USAGE})
        + b": ping\r\n\r\ndata: [DONE]\n\n",
        _sse("chat", _part('{"a": '), _part('"}"}'), _part("{}"), _delta("tool_calls", refusal="no")),
        _sse(
            "chat", *[_delta(reasoning_details=[_DETAIL])] * 2, _delta("stop", reasoning="r", extra_content=1)
        ),
        _sse("chat", _delta(content=[{"type": "text", "text": "Hi"}]), {"error": _ERROR}),
        b'chat\nevent: a\ndata: {"choices":\ndata: [{"message": {"content": "Hi"}}]}\n\nerror: {"code": 500}\n',
        _sse(
            "responses",
            {"type": "response.output_text.delta", "delta": "Hi"},
            *({"type": "response.output_item.done", "item": item} for item in _ITEMS),
            {"type": "response.completed", "response": {"status": "completed", "usage": {"input_tokens": 9}}},
        ),
        b"responses\n" + json.dumps({"output": _ITEMS, "status": "incomplete"}, indent=1).encode(),
        _sse(
            "messages",
            {"type": "message_start", "message": {"usage": {"input_tokens": 9}}},
            {"type": "content_block_start", "index": 0, "content_block": _TOOL},
            {"type": "content_block_delta", "index": 0, "delta": {"partial_json": "{}", "text": "Hi"}},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
            {"type": "message_stop"},
        ),
        b"messages\n"
        + json.dumps({"type": "message", "content": [_TOOL], "stop_reason": "end_turn"}).encode(),
        b"chat 400 1.5\n" + json.dumps({"error": _ERROR | {"metadata": {"raw": "why"}}}).encode(),
        b'chat 429 Wed, 21 Oct 2015 07:28:00 +0100\n[{"detail": "PerMinute", "retryDelay": "7s"}]',
    ],
    regressions={
        "garbage behind a whole answer": _sse("chat", _delta("stop", content="Hi")) + b"data: x\n\n",
        "an error behind a whole answer": _sse("chat", _delta("stop", content="Hi"), {"error": "x"}),
        "text that is a list": _sse("chat", _delta(refusal=["a"]), {"error": {"code": 400}}),
    },
)
