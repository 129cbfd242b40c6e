"""One attempt at one model call. Whether to try again is for `decide`."""

import asyncio
import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from perennial.authoring.model import Model
from perennial.core.events import ModelAnswered, ModelCalled, ModelFailed, Usage
from perennial.core.text import clean, shorten
from perennial.models import usage
from perennial.models.answer import PartialAnswer
from perennial.models.chat import ChatAnswer
from perennial.models.endpoint import Endpoint, read_key
from perennial.models.failures import CallFailed
from perennial.models.prices import Price
from perennial.models.responses import ResponsesAnswer
from perennial.models.sse import Decoder

if TYPE_CHECKING:
    import httpx2

    from perennial.models.client import Client

# How long to wait for the end of a response after its last event, to use the connection again.
_LINGER_SECONDS = 0.5


class _Route(NamedTuple):
    endpoint: Endpoint
    client: "Client"
    price: Price


class Providers:
    """Calls any number of models at once. Use it with `async with`."""

    def __init__(self) -> None:
        self._routes: dict[Model, _Route] = {}

    async def __aenter__(self) -> Self:
        self._pool = asyncio.create_task(asyncio.to_thread(_load))
        return self

    async def __aexit__(self, *_: object) -> None:
        await (await self._pool).aclose()

    def key_stamp(self, model: Model) -> object:
        """A value that changes when the model's key does, and does not give the key away."""
        try:
            return model.key_file and hashlib.sha256(read_key(model.key_file).encode()).digest()
        except CallFailed as failed:
            return str(failed)

    async def call(
        self, model: Model, request: bytes, intent: ModelCalled, on_text: Callable[[str], None]
    ) -> tuple[ModelAnswered | ModelFailed, Usage | None]:
        """Raises only when cancelled. The usage is None if the server did not take the request."""
        route = authorization = answer = None
        try:
            route = self._routes.get(model) or await self._route(model)
            authorization = route.endpoint.authorization()
            async with asyncio.timeout(model.timeout) as deadline:
                response = await route.client.post(request, authorization)
                answer = ChatAnswer() if model.api == "chat" else ResponsesAnswer()
                await _read(response, answer, on_text, deadline)
            failed = None
        except Exception as error:
            failed = _explain(error, model)
        if route and answer and (failed is None or (answer.finish and failed.failure == "transient")):
            try:  # A stream that breaks after the answer is whole has lost at most its usage.
                return answer.event(intent), _usage(answer, request, route.price)
            except Exception as error:
                failed = _explain(error, model)
        assert failed
        reason = (
            route.endpoint.redact(f"{route.endpoint.url}: {failed}", authorization) if route else str(failed)
        )
        event = ModelFailed(
            step=intent.step,
            attempt=intent.attempt,
            failure=failed.failure,
            error=shorten(clean(" ".join(reason[:10_000].split())), 1000),
            retry_after_ms=failed.retry_after_ms,
        )
        if route and answer and (answer.characters or answer.usage or failed.failure == "transient"):
            return event, _usage(answer, request, route.price)
        return event, None

    async def _route(self, model: Model) -> _Route:
        pool = await asyncio.shield(self._pool)
        from perennial.models.client import Client

        if model not in self._routes:
            endpoint = Endpoint(model)
            self._routes[model] = _Route(
                endpoint, Client(model, endpoint, pool), Price.of(model, endpoint.url)
            )
        return self._routes[model]


def _load() -> "httpx2.AsyncClient":
    """The slow imports, on a thread, while the process gets on with starting."""
    from genai_prices.data_snapshot import get_snapshot

    from perennial.models.client import connection_pool

    get_snapshot()
    return connection_pool()


async def _read(
    response: "httpx2.Response",
    answer: PartialAnswer,
    on_text: Callable[[str], None],
    deadline: asyncio.Timeout,
) -> None:
    def take(events: list[Any]) -> None:
        for event in events:
            answer.take(event)
        if text := answer.fresh_text():
            on_text(text)

    decoder, lingering = Decoder(), False
    try:
        async for chunk in response.aiter_bytes():
            take(decoder.feed(chunk))
            if answer.ended and not lingering:
                lingering = True
                deadline.reschedule(asyncio.get_running_loop().time() + _LINGER_SECONDS)
        take(decoder.end())
    finally:
        await response.aclose()


def _explain(error: Exception, model: Model) -> CallFailed:
    if isinstance(error, CallFailed):
        return error
    if isinstance(error, TimeoutError):
        return CallFailed(
            "transient", f"the call took longer than the model's `timeout` of {model.timeout:g} s"
        )
    if isinstance(error, AttributeError | LookupError | TypeError | ValueError | RecursionError):
        return CallFailed("transient", f"the answer is not in the {model.api} API's format: {error!r}")
    from perennial.models.client import broken

    return broken(error)


def _usage(answer: PartialAnswer, request: bytes, price: Price) -> Usage:
    return usage.reported(answer.usage, price) or usage.estimated(request, answer.characters, price)
