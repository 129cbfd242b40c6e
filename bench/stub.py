"""The scripted model behind HTTP, in a process of its own: `python -m bench.stub PORT`.

It shares the machine with the contender, so it is a bare protocol on uvloop that knows just enough HTTP/1.1
for the `openai` client. Any POST is a Chat Completions call, and any GET returns the counts.
"""

import argparse
import asyncio
import random
import re
import time
from dataclasses import dataclass
from typing import cast

import orjson
import uvloop

from bench.model import WORD, Reply, ScriptedModel

_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


@dataclass
class Counts:
    calls: int = 0
    request_bytes: int = 0
    open_requests: int = 0
    last_call_at: float = 0
    last_closed_at: float = 0


class Connection(asyncio.Protocol):
    def __init__(
        self, model: ScriptedModel, counts: Counts, hold_at: int | None, stream_seconds: int
    ) -> None:
        self._model, self._counts, self._hold_at = model, counts, hold_at
        self._stream_seconds = stream_seconds
        self._received = bytearray()
        self._held = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._held:
            self._counts.open_requests -= 1
            self._counts.last_closed_at = time.monotonic()

    def data_received(self, data: bytes) -> None:
        self._received += data
        head_end = self._received.find(b"\r\n\r\n")
        if head_end < 0:
            return
        length = _CONTENT_LENGTH.search(self._received, 0, head_end)
        if length and len(self._received) < head_end + 4 + int(length[1]):
            return
        request, self._received = self._received, bytearray()
        if request.startswith(b"GET "):
            self._send(Reply("application/json", orjson.dumps(self._counts)))
        else:
            self._call(bytes(memoryview(request)[head_end + 4 :]))

    def _call(self, body: bytes) -> None:
        try:
            reply = self._model.reply(body)
        except ValueError as error:
            refusal = orjson.dumps({"error": {"message": str(error)}})
            self._send(Reply("application/json", refusal), "400 Bad Request")
            return
        self._counts.calls += 1
        self._counts.last_call_at = time.monotonic()
        self._counts.request_bytes += len(body)
        self._held = bool(self._stream_seconds) or body.count(b"</result>") == self._hold_at
        self._counts.open_requests += self._held
        if self._stream_seconds:
            words = self._stream_seconds + self._counts.calls % self._stream_seconds
            self._send(Reply(reply.content_type, b""), more=words * len(WORD) + len(reply.body))
            asyncio.get_running_loop().call_later(random.random(), self._stream, words, reply.body)
        elif not self._held:
            self._send(reply)

    def _stream(self, words: int, rest: bytes) -> None:
        if self._transport.is_closing():
            return
        self._transport.write(WORD if words else rest)
        if words:
            asyncio.get_running_loop().call_later(1, self._stream, words - 1, rest)
        else:
            self._held, self._counts.open_requests = False, self._counts.open_requests - 1

    def _send(self, reply: Reply, status: str = "200 OK", more: int = 0) -> None:
        length = len(reply.body) + more
        head = f"HTTP/1.1 {status}\r\ncontent-type: {reply.content_type}\r\ncontent-length: {length}"
        self._transport.write(b"%b\r\n\r\n%b" % (head.encode(), reply.body))


async def serve(port: int, chunks: int, hold_at: int | None, stream_seconds: int) -> None:
    model, counts = ScriptedModel(chunks), Counts()
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(model, counts, hold_at, stream_seconds), "127.0.0.1", port, backlog=16384
    )
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A scripted model that speaks Chat Completions.")
    parser.add_argument("port", type=int)
    parser.add_argument("--chunks", type=int, default=1, help="chunks of output in each streamed reply")
    parser.add_argument("--hold-at", type=int, help="never answer a call that has this many tool results")
    parser.add_argument("--stream-seconds", type=int, default=0, help="stream for this long, or up to twice")
    uvloop.run(serve(**vars(parser.parse_args())))
