"""A scripted answer as the events of either API."""

import json
import re
from collections.abc import Iterator
from typing import Any

from perennial.core.events import Usage
from perennial.testing.script import Said


def chat_stream(said: Said, usage: Usage) -> Iterator[bytes]:
    def chunk(delta: dict[str, Any], finish: str | None = None) -> bytes:
        return _data(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    envelope = {"id": "scripted", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    yield chunk({"role": "assistant", "content": ""})
    for word in _words(said.text):
        yield chunk({"content": word})
    for index, call in enumerate(said.calls):
        opening = {
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": call.name, "arguments": ""},
        }
        yield chunk({"tool_calls": [{"index": index, **opening}]})
        for word in _words(call.arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": word}}]})
    yield chunk({}, "tool_calls" if said.calls else "stop")
    counts = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
    yield _data(envelope | {"choices": [], "usage": counts})
    yield b"data: [DONE]\n\n"


def responses_stream(said: Said, usage: Usage) -> Iterator[bytes]:
    for number, (kind, fields) in enumerate(_response_events(said, usage)):
        event = {"type": f"response.{kind}", "sequence_number": number, **fields}
        yield f"event: response.{kind}\n".encode() + _data(event)


def _response_events(said: Said, usage: Usage) -> Iterator[tuple[str, dict[str, Any]]]:
    response = {"id": "scripted", "object": "response", "created_at": 0, "model": "scripted"}
    yield "created", {"response": response | {"status": "in_progress", "output": []}}
    output: list[dict[str, Any]] = []
    if said.text:
        part = {"type": "output_text", "text": said.text, "annotations": []}
        output.append({"type": "message", "id": "msg_0", "role": "assistant", "content": [part]})
        at = {"output_index": 0, "item_id": "msg_0", "content_index": 0}
        yield "output_item.added", {"output_index": 0, "item": output[0] | {"content": []}}
        yield "content_part.added", at | {"part": part | {"text": ""}}
        for word in _words(said.text):
            yield "output_text.delta", at | {"delta": word}
        yield "output_item.done", {"output_index": 0, "item": output[0]}
    for index, call in enumerate(said.calls, len(output)):
        item = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}", "name": call.name}
        output.append(item | {"arguments": call.arguments})
        yield "output_item.added", {"output_index": index, "item": item | {"arguments": ""}}
        for word in _words(call.arguments):
            yield (
                "function_call_arguments.delta",
                {"output_index": index, "item_id": item["id"], "delta": word},
            )
        yield "output_item.done", {"output_index": index, "item": output[-1]}
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
    yield "completed", {"response": response | {"status": "completed", "output": output, "usage": counts}}


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _data(value: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(value)}\n\n".encode()
