"""Answers that are not JSON: downloads, and streams."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, closing, suppress
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from perennial.core.errors import PerennialError, Unavailable
from perennial.gateway.frames import frame
from perennial.gateway.grants import Grant
from perennial.gateway.problems import problem
from perennial.tasks import first_of

log = logging.getLogger(__name__)

BYTES = "application/octet-stream"
EVENTS = "text/event-stream"
# How a route says so in the OpenAPI document.
DOWNLOAD: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {BYTES: {}}}}}


def download(content: bytes, name: str) -> Response:
    """Whatever it holds, a browser saves it and runs nothing."""
    return Response(content, headers=as_file(name), media_type=BYTES)


def as_file(name: str) -> dict[str, str]:
    plain = re.sub(r"[^A-Za-z0-9._@-]", "_", name)[-150:]
    return {"Content-Disposition": f'attachment; filename="{plain}"'}


async def while_wanted(work: Coroutine[Any, Any, None], scope: Scope, receive: Receive) -> None:
    """Until it is done, the caller goes, the gateway stops, or the token does, which raises."""
    grant: Grant = scope["state"]["grant"]

    async def gone() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    with closing(work), grant.streaming():
        await first_of(work, gone(), grant.ended.wait(), scope["state"]["services"].stopping.wait())
    grant.check()


class Stream(Response):
    """An error before the first piece is an ordinary answer."""

    def __init__(
        self, pieces: AsyncGenerator[bytes], media_type: str, headers: dict[str, str] | None = None
    ) -> None:
        self._pieces, self.media_type, self.status_code = pieces, media_type, 200
        self._has_begun = self._is_whole = False
        self.init_headers({"X-Accel-Buffering": "no"} | (headers or {}))
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        last = b""
        try:
            await while_wanted(self._pump(send), scope, receive)
        except PerennialError as error:
            if not self._has_begun:
                raise
            last = frame("problem", problem(error))
            if self.media_type != EVENTS:
                log.warning("A download was cut short. %s", error)
        # A download that is cut short is left unfinished, so that it cannot pass for whole.
        if self._has_begun and (self._is_whole or self.media_type == EVENTS):
            with suppress(TimeoutError):
                async with asyncio.timeout(None if self._is_whole else 1):
                    await send({"type": "http.response.body", "body": b"" if self._is_whole else last})
        elif not self._has_begun:
            raise Unavailable("The gateway is stopping.")

    async def _pump(self, send: Send) -> None:
        async with aclosing(self._pieces):
            async for piece in self._pieces:
                if not self._has_begun:
                    await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                    self._has_begun = True
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        self._is_whole = True
