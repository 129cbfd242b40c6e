"""The scripted model: it asks for the tool until the turn has all its results, then answers with a receipt.

It searches a request's bytes and never parses them, so a long prompt costs it next to nothing. Call
`ScriptedModel.reply` in process, or put it behind HTTP with bench.stub.
"""

import re
import time
from dataclasses import dataclass
from typing import Any, Self

import orjson

TOOL_NAME = "lookup"
TOOL_RESULT = "<result>".ljust(1991, "x") + "</result>"

_RESULT = TOOL_RESULT.encode()
_TICKET = re.compile(rb"\[ticket (\w+) needs (\d+)\]")
_STREAMED = re.compile(rb'"stream":\s*true')


def request_text(ticket: str, tool_calls: int) -> str:
    """The message that starts a turn. A ticket is letters and digits, and is used once."""
    return f"[ticket {ticket} needs {tool_calls}] Look up the records, then answer."


@dataclass
class Receipt:
    """What the model saw of one turn. It travels in the answer, so no contender counts its own work."""

    ticket: str
    first_call_at: float  # On time.monotonic(), which all processes of a machine share.
    calls: int = 0
    request_bytes: int = 0

    @classmethod
    def read(cls, answer: str) -> Self:
        return cls(**orjson.loads(answer[answer.find("{") :]))


@dataclass(frozen=True)
class Reply:
    content_type: str
    body: bytes


class ScriptedModel:
    """Speaks Chat Completions. A streamed reply has `chunks` chunks of output: filler, then the substance."""

    def __init__(self, chunks: int = 1) -> None:
        self._filler = WORD * (chunks - 1)
        self._words = "word " * (chunks - 1)
        self._open_turns: dict[str, Receipt] = {}

    def reply(self, request: bytes, may_stream: bool = True) -> Reply:
        message = self._decide(request)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        prompt_tokens = len(request) // 4
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 20, "total_tokens": prompt_tokens + 20}
        if not (may_stream and _STREAMED.search(request)):
            message["content"] = self._words + (message["content"] or "") or None
            choice = {"message": message, "finish_reason": finish}
            return Reply("application/json", _completion("chat.completion", choice, usage))
        events = (
            self._filler,
            _event({"delta": message, "finish_reason": None}),
            _event({"delta": {}, "finish_reason": finish}),
            _event(None, usage),
            b"data: [DONE]\n\n",
        )
        return Reply("text/event-stream", b"".join(events))

    def _decide(self, request: bytes) -> dict[str, Any]:
        turn = _TICKET.match(request, max(request.rfind(b"[ticket "), 0))
        if turn is None:
            raise ValueError("The request holds no ticket. Start each turn with bench.model.request_text().")
        ticket = turn[1].decode()
        receipt = self._open_turns.setdefault(ticket, Receipt(ticket, time.monotonic()))
        receipt.calls += 1
        receipt.request_bytes += len(request)

        # Only whole results count, so a contender that clips them never gets an answer.
        results = request.count(_RESULT, turn.end())
        if results >= int(turn[2]):
            return {"role": "assistant", "content": orjson.dumps(self._open_turns.pop(ticket)).decode()}
        function = {"name": TOOL_NAME, "arguments": f'{{"key": "record-{results}"}}'}
        call = {"index": 0, "id": f"call_{ticket}_{results}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}


def _completion(kind: str, choice: dict[str, Any] | None, usage: dict[str, int] | None) -> bytes:
    envelope = {"id": "chatcmpl-scripted", "object": kind, "created": 0, "model": "scripted"}
    return orjson.dumps(envelope | {"choices": [{"index": 0} | choice] if choice else [], "usage": usage})


def _event(choice: dict[str, Any] | None, usage: dict[str, int] | None = None) -> bytes:
    return b"data: %b\n\n" % _completion("chat.completion.chunk", choice, usage)


WORD = _event({"delta": {"content": "word "}, "finish_reason": None})
