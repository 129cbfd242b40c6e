"""A scripted HTTP server that sends exactly the bytes that a test gives it."""

import asyncio
import json
from contextlib import suppress
from types import SimpleNamespace

from tests.core.prompt.story import Story

INTENT = Story().called().events[0].body
HANG, CUT = object(), object()


def sse(*events):
    return [
        b"data: %s\n\n" % (each if isinstance(each, bytes) else json.dumps(each).encode()) for each in events
    ]


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def part(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


STOP = delta("stop")
USAGE = {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
DONE = b"[DONE]"
HELLO = sse(delta(content="Hello"), STOP, USAGE, DONE)


class Wire:
    """A body is a list of chunks, which may also hold HANG, CUT, or an async function to wait for."""

    def __init__(self):
        self.requests = []
        self.connections = 0
        self.open = set()
        self.reply(HELLO)

    def reply(self, body, status=200, headers=None):
        self._reply = (body if isinstance(body, list) else [body]), status, headers or {}

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1000)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self.open:
            task.cancel()
        await asyncio.gather(*self.open)

    async def _serve(self, reader, writer):
        self.connections += 1
        self.open.add(asyncio.current_task())
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while await self._exchange(reader, writer):
                pass
        writer.close()
        self.open.remove(asyncio.current_task())

    async def _exchange(self, reader, writer):
        line, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        sent = {name.lower(): value for name, value in (field.split(": ", 1) for field in fields)}
        body = await reader.readexactly(int(sent["content-length"]))
        self.requests.append(SimpleNamespace(target=line.split()[1], headers=sent, body=body))
        chunks, status, headers = self._reply
        if status:
            extra = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            writer.write(f"HTTP/1.1 {status} Scripted\r\nTransfer-Encoding: chunked\r\n{extra}\r\n".encode())
        for chunk in chunks:
            if chunk is HANG:
                await reader.read()
            if chunk is HANG or chunk is CUT:
                return False
            if callable(chunk):
                await chunk()
            elif chunk:
                writer.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                await writer.drain()
        writer.write(b"0\r\n\r\n")
        return True
