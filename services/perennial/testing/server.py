"""A scripted model behind real HTTP. It speaks both OpenAI APIs, and refuses what a provider would."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from aiohttp import web

from perennial.testing.script import Fail, ScriptedModel
from perennial.testing.streams import chat_stream, responses_stream
from perennial.testing.validity import InvalidRequest, validate

_MAX_REQUEST_BYTES = 256 << 20


class ScriptedServer:
    """`with ScriptedServer(script) as server:` serves at `server.url`, on a free loopback port.

    It has its own thread and event loop, where the script's function runs too. With a `key`, which may
    be changed while it serves, any other key gets a 401.
    """

    url: str

    def __init__(self, script: ScriptedModel, key: str | None = None) -> None:
        self.script = script
        self.key = key

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener)), name="scripted-server", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        app.router.add_post("/v1/chat/completions", self._handle)
        app.router.add_post("/v1/responses", self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=4096).start()
            await asyncio.wrap_future(self._stop)
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        if self.key is not None and request.headers.get("Authorization") != f"Bearer {self.key}":
            return _refuse(Fail(401, "The scripted server was not given its key."))
        api = "responses" if request.path.endswith("/responses") else "chat"
        try:
            validate(body, api)
        except InvalidRequest as error:
            return _refuse(Fail(400, f"The scripted server refuses this request: {error}."))
        said = await self.script.answer(body)
        if isinstance(said, Fail):
            return _refuse(said)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):  # The caller has gone.
            await response.prepare(request)
            for event in (chat_stream if api == "chat" else responses_stream)(said, said.usage(body)):
                await response.write(event)
        return response


def _refuse(fail: Fail) -> web.Response:
    return web.Response(
        status=fail.status, headers=fail.headers, body=fail.body, content_type="application/json"
    )
