"""Scripted streams of the Responses API."""

import json

import pytest

from perennial.core.prompt import render
from tests.core.prompt.story import RESPONSES, Story
from tests.models.wire import DONE, sse

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
MESSAGE = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "Looking."}]}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "look", "arguments": '{"q":1}'}
ITEMS = [REASONING, MESSAGE, CALL]
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 60},
    "output_tokens": 30,
    "output_tokens_details": {"reasoning_tokens": 20},
}
DELTAS = [{"type": "response.output_text.delta", "delta": text} for text in ("Look", "ing.")]
ITEMS_DONE = [{"type": "response.output_item.done", "item": item} for item in ITEMS]


def last(status="completed", **fields):
    return {"type": f"response.{status}", "response": {"status": status, "usage": USAGE, **fields}}


def sent_back(answer):
    story = Story().say("Hi").called(RESPONSES).add(answer)
    return json.loads(render(story.events, RESPONSES, {}))["input"][1:]


SHAPES = {
    "OpenAI": sse(*DELTAS, *ITEMS_DONE, last(output=ITEMS)),
    "items only on the way": sse(*DELTAS, *ITEMS_DONE, last(output=[]), DONE),
    "items only at the end": sse(last(output=ITEMS)),
    "plain JSON": json.dumps(last(output=ITEMS, error=None)["response"]).encode(),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_text_calls_reasoning_and_usage_are_read(call, wire, live, shape):
    answer, usage = await call(SHAPES[shape], api="responses")
    assert wire.requests[0].target == "/v1/responses"
    assert ("".join(live), answer.finish) == ("Looking.", "tool_calls")
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.reasoning_tokens) == (
        100,
        60,
        30,
        20,
    )
    assert sent_back(answer)[:3] == [
        {"type": "reasoning", "summary": [], "encrypted_content": "opaque"},
        {"type": "message", "role": "assistant", "content": "Looking.", "phase": "commentary"},
        {"type": "function_call", "call_id": "c00000400", "name": "look", "arguments": '{"q":1}'},
    ]


async def test_only_reasoning_that_stands_alone_goes_back(call):
    plain = {
        "type": "reasoning",
        "id": "rs_2",
        "summary": [],
        "content": [{"type": "reasoning_text", "text": "Hm"}],
    }
    output = [REASONING | {"encrypted_content": None}, plain, CALL]
    answer, _ = await call(sse(last(output=output)), api="responses")
    assert [item for item in sent_back(answer) if item["type"] == "reasoning"] == [plain]


@pytest.mark.parametrize(("reason", "finish"), [("max_output_tokens", "length"), ("content_filter",) * 2])
async def test_an_incomplete_response_is_an_answer(call, reason, finish):
    answer, _ = await call(
        sse(*DELTAS, last("incomplete", incomplete_details={"reason": reason})), api="responses"
    )
    assert (answer.text, answer.finish) == ("Looking.", finish)


@pytest.mark.parametrize(
    ("event", "failure"),
    [
        (last("failed", error={"code": "server_error", "message": "Why"}), "transient"),
        (last("failed", error={"code": "rate_limit_exceeded", "message": "Why"}), "rate_limited"),
        (last("failed", error={"code": "invalid_prompt", "message": "Why"}), "rejected"),
        ({"type": "error", "code": "context_length_exceeded", "message": "Why"}, "overflow"),
        ({"type": "error", "error": {"code": "insufficient_quota", "message": "Why"}}, "denied"),
    ],
)
async def test_an_error_event_is_a_failure(call, event, failure):
    failed, _ = await call(sse(event), api="responses")
    assert failed.failure == failure and "Why" in failed.error


async def test_a_stream_with_no_last_event_is_cut_and_charged(call):
    failed, usage = await call(sse(*DELTAS, *ITEMS_DONE), api="responses")
    assert failed.failure == "transient"
    assert usage.estimated and usage.output_tokens > 0
