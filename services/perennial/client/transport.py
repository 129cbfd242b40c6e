"""Making requests of a gateway."""

import asyncio
import json
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2

from perennial.client.errors import KINDS, RateLimited, Unauthorized
from perennial.core.errors import PerennialError, Unavailable
from perennial.telemetry.propagation import trace_headers

# Long enough for a gateway to restart, or for a load balancer to find another.
PATIENCE_SECONDS = 10
RETRY_SECONDS = 0.25
# A stream says something every 15 s.
_SILENCE_SECONDS, _ANSWER_SECONDS = 45, 600


class Unreachable(Unavailable):
    never_sent = False


class Transport:
    def __init__(self, url: str, token: str) -> None:
        if not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise Unauthorized(
                f"Set PERENNIAL_TOKEN to a token for {url}. `perennial token create` makes one."
            )
        self._url = url.rstrip("/")
        try:
            self._http = httpx2.AsyncClient(
                base_url=f"{self._url}/v1",
                headers={"Authorization": f"Bearer {token}"},
                limits=httpx2.Limits(max_connections=None),
                trust_env=urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"),
            )
        except (httpx2.InvalidURL, ValueError):
            raise PerennialError("PERENNIAL_URL must be a URL, such as https://agents.example.com.") from None

    async def close(self) -> None:
        await self._http.aclose()

    async def call(
        self, method: str, path: str, body: object = None, *, again: bool = False, **query: Any
    ) -> Any:
        content = await self.content(method, path, body, again=again, **query)
        try:
            return json.loads(content) if content else None
        except ValueError:
            raise PerennialError(f"{self._url} is not a gateway. Check PERENNIAL_URL.") from None

    async def content(
        self, method: str, path: str, body: object = None, *, again: bool = False, **query: Any
    ) -> bytes:
        """With `again`, or for a GET, it is repeated even if it may have arrived."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                async with self.stream(method, path, body, query, _ANSWER_SECONDS) as response:
                    return await response.aread()
            except (Unreachable, RateLimited) as error:
                is_safe = again or method == "GET" or getattr(error, "never_sent", True)
                if not is_safe or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    async def sent_events(self, path: str, **query: Any) -> AsyncGenerator[tuple[str, Any]]:
        """The name and the data of each, until the stream ends."""
        async with self.stream("GET", path, None, query, _SILENCE_SECONDS) as response:
            rest = b""
            async for piece in response.aiter_bytes():
                *frames, rest = (rest + piece).split(b"\n\n")
                for frame in frames:
                    fields = {
                        name: value for name, _, value in (x.partition(b": ") for x in frame.split(b"\n"))
                    }
                    if (name := fields.get(b"event")) == b"problem":
                        raise self._error(500, fields[b"data"])
                    if name:
                        yield name.decode(), json.loads(fields[b"data"])

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, body: object, query: dict[str, Any], silence: float = _ANSWER_SECONDS
    ) -> AsyncIterator[httpx2.Response]:
        try:
            async with self._http.stream(
                method,
                path,
                params={name: value for name, value in query.items() if value is not None},
                content=None if body is None else _encoded(body),
                headers={"Content-Type": "application/json"} | {k: v.decode() for k, v in trace_headers()},
                timeout=httpx2.Timeout(silence, connect=PATIENCE_SECONDS),
            ) as response:
                if not response.is_success:
                    raise self._error(response.status_code, await response.aread())
                yield response
        except httpx2.TransportError as error:
            why = str(error).rstrip(".") or type(error).__name__
            unreachable = Unreachable(f"The gateway at {self._url} did not answer: {why}.")
            unreachable.never_sent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise unreachable from None

    def _error(self, status: int, body: Any) -> PerennialError:
        try:
            problem = json.loads(body)
            return KINDS.get(problem["error"], PerennialError)(problem["message"])
        except (ValueError, KeyError, TypeError):
            kind = Unreachable if status > 501 else PerennialError
            return kind(f"{self._url} answered with status {status}, and not as a gateway does.")


def _encoded(body: object) -> bytes:
    """As UTF-8, or escapes would take a message past its limit. A lone surrogate stays an escape."""
    return json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
