"""The `openai` client, set up to pass raw bytes both ways. Importing this module takes about a second."""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import httpx2
import openai
from openai._models import FinalRequestOptions

from perennial.authoring.model import Model
from perennial.models.endpoint import Endpoint
from perennial.models.failures import CallFailed, refusal

_MAX_ERROR_BYTES = 65_536
_CONNECT_SECONDS = 30
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}


class Pool(openai.DefaultAioHttpClient):
    """Connections for all models. It honours the proxy and certificate variables that the client does."""

    def __init__(self) -> None:
        # To aiohttp 0 is no limit, while None is 100. Idle connections go before uvicorn's 5 s drops them.
        super().__init__(limits=httpx2.Limits(max_connections=0, keepalive_expiry=4))

    async def open(self, request: httpx2.Request) -> httpx2.Response:
        """Straight to the transport: no redirect takes a key elsewhere, and no URL is logged."""
        transport: Any = self._transport_for_url(request.url)
        response: httpx2.Response = await transport.handle_async_request(request)
        if "set-cookie" in response.headers:  # It would go out with other tenants' calls to that host.
            transport.client.cookie_jar.clear()
        response.request = request
        if response.status_code < 300:
            return response
        body = b""
        try:
            with suppress(httpx2.HTTPError):
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) >= _MAX_ERROR_BYTES:
                        break
        finally:
            await response.aclose()
        raise refusal(response.status_code, response.headers, body[:_MAX_ERROR_BYTES])


class Client(openai.AsyncOpenAI):
    """One model's client. Its calls differ only in their body, so all else is built once for each key."""

    def __init__(self, model: Model, endpoint: Endpoint, pool: Pool) -> None:
        super().__init__(
            api_key="set for each call",
            base_url=endpoint.url,
            default_query=endpoint.query,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS, read=model.silence),
            http_client=pool,
        )
        # The client makes headers of OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the like.
        ambient = self.default_headers if endpoint.own or endpoint.api == "messages" else {}
        hidden = {name: openai.omit for name in ambient if name.lower() not in _PLAIN_HEADERS}
        self._headers = {**hidden, "Accept-Encoding": "identity", "Connection": "close"}
        self._options = FinalRequestOptions.construct(method="post", url=_PATHS[endpoint.api])
        self._pool, self._endpoint = pool, endpoint
        self._blank: tuple[str | None, httpx2.Request] | None = None

    async def open(
        self, body: bytes, authorization: str | None, headers: Mapping[str, str], streams: bool
    ) -> httpx2.Response:
        """A response that is still to be read. The caller closes it. Unless it `streams`, silence is no fault."""
        blank = self._blank_request(authorization)
        request = httpx2.Request(
            "POST", blank.url, headers=blank.headers, content=body, extensions=blank.extensions
        )
        if headers:
            request.headers.update(headers)
        if not streams:
            request.extensions = blank.extensions | {"timeout": blank.extensions["timeout"] | {"read": None}}
        try:
            response = await self._pool.open(request)
        except httpx2.HTTPError as error:
            raise broken(error) from None
        # llama.cpp offers to keep a connection and then drops it after a stream, under the next call.
        if self._headers["Connection"] == "close" and response.headers.get("server") != "llama.cpp":
            self._headers["Connection"], self._blank = "keep-alive", None
        return response

    def _blank_request(self, authorization: str | None) -> httpx2.Request:
        """Parsing the same URL and merging the same headers would be a third of a call's CPU."""
        if self._blank is None or self._blank[0] != authorization:
            headers = (
                self._headers | {"Authorization": openai.omit} | self._endpoint.credentials(authorization)
            )
            blank = self._build_request(self._options.model_copy(update={"headers": headers}))
            del blank.headers["Content-Length"]
            self._blank = authorization, blank
        return self._blank[1]

    @staticmethod
    def chunks(response: httpx2.Response) -> AsyncIterator[bytes]:
        """Each layer that a stream passes costs CPU for every token, and only a compressed one needs them."""
        if "content-encoding" in response.headers or not isinstance(response.stream, httpx2.AsyncByteStream):
            return response.aiter_bytes()
        return aiter(response.stream)


def broken(error: BaseException) -> CallFailed:
    if isinstance(error, httpx2.ReadTimeout):
        return CallFailed("transient", "the server was silent for longer than the model's `silence`")
    return CallFailed("transient", f"the connection failed: {str(error) or type(error).__name__}")
