"""The scripted model behind HTTP, in a process of its own: `python -m bench.stub PORT`.

It shares the machine with the contender, so it is a bare protocol on uvloop that knows just enough HTTP/1.1
for the `openai` client. Any POST is a Chat Completions call, and any GET returns the counts.
"""

import argparse
import asyncio
import re
from dataclasses import dataclass
from typing import cast

import orjson
import uvloop

from bench.model import Reply, ScriptedModel

_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


@dataclass
class Counts:
    calls: int = 0
    request_bytes: int = 0
    open_requests: int = 0


class Connection(asyncio.Protocol):
    def __init__(self, model: ScriptedModel, counts: Counts, hold_at: int | None) -> None:
        self._model, self._counts, self._hold_at = model, counts, hold_at
        self._received = bytearray()
        self._held = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._held:
            self._counts.open_requests -= 1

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
        self._counts.request_bytes += len(body)
        if self._hold_at is not None and body.count(b"</result>") == self._hold_at:
            self._counts.open_requests += 1
            self._held = True
        else:
            self._send(reply)

    def _send(self, reply: Reply, status: str = "200 OK") -> None:
        head = f"HTTP/1.1 {status}\r\ncontent-type: {reply.content_type}\r\ncontent-length: {len(reply.body)}"
        self._transport.write(b"%b\r\n\r\n%b" % (head.encode(), reply.body))


async def serve(port: int, chunks: int, hold_at: int | None) -> None:
    model, counts = ScriptedModel(chunks), Counts()
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(model, counts, hold_at), "127.0.0.1", port, backlog=16384
    )
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A scripted model that speaks Chat Completions.")
    parser.add_argument("port", type=int)
    parser.add_argument("--chunks", type=int, default=1, help="chunks of output in each streamed reply")
    parser.add_argument("--hold-at", type=int, help="never answer a call that has this many tool results")
    uvloop.run(serve(**vars(parser.parse_args())))
