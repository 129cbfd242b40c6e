"""The `openai` client, set up to pass raw bytes both ways. Importing this module takes about a second."""

from typing import Any

import httpx2
import openai

from perennial.authoring.model import Model
from perennial.models.endpoint import Endpoint
from perennial.models.failures import CallFailed, refusal

_MAX_ERROR_BYTES = 65_536
_CONNECT_SECONDS = 30
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")


class _Refused(openai.OpenAIError):
    """The client lets only its own kind of error through untouched."""


def connection_pool() -> httpx2.AsyncClient:
    return openai.DefaultAioHttpClient(
        # To aiohttp 0 is no limit, while None is 100. Idle connections go before uvicorn's 5 s drops them.
        limits=httpx2.Limits(max_connections=0, keepalive_expiry=4),
        follow_redirects=False,
        event_hooks={"response": [_refuse]},
    )


class Client:
    def __init__(self, model: Model, endpoint: Endpoint, pool: httpx2.AsyncClient) -> None:
        self._path = "/chat/completions" if model.api == "chat" else "/responses"
        self._openai = openai.AsyncOpenAI(
            api_key="set for each call",
            base_url=endpoint.url,
            default_query=endpoint.query,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS, read=model.silence),
            http_client=pool,
        )
        # The client makes headers of OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the like.
        ambient = self._openai.default_headers if endpoint.own else {}
        self._headers: dict[str, Any] = {
            name: openai.omit for name in ambient if name.lower() not in _PLAIN_HEADERS
        }

    async def post(self, request: bytes, authorization: str | None) -> httpx2.Response:
        """A response whose body is still to be read. The caller closes it."""
        headers = self._headers | {"Authorization": authorization or openai.omit}
        try:
            return await self._openai.post(
                self._path,
                cast_to=httpx2.Response,
                content=request,
                options={"headers": headers},
                stream=True,
            )
        except _Refused as refused:
            raise refusal(*refused.args) from None
        except openai.APIConnectionError as error:
            raise broken(error.__cause__ or error) from None


def broken(error: BaseException) -> CallFailed:
    if isinstance(error, httpx2.ReadTimeout):
        return CallFailed("transient", "the server was silent for longer than the model's `silence`")
    return CallFailed("transient", f"the connection failed: {str(error) or type(error).__name__}")


async def _refuse(response: httpx2.Response) -> None:
    """Take an error's body here, because the client would read it with no limit."""
    if response.status_code < 300:
        return
    body = b""
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) >= _MAX_ERROR_BYTES:
                break
    except httpx2.HTTPError:
        pass  # The status says enough.
    raise _Refused(response.status_code, response.headers, body[:_MAX_ERROR_BYTES])
