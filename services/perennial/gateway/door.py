"""What every request passes before any route: its token, the limits, and the headers that protect a browser."""

import asyncio
import time
from collections.abc import Callable
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from perennial.client.errors import TooLarge
from perennial.core.errors import PerennialError
from perennial.gateway.app import make_app
from perennial.gateway.files import ConsoleFiles
from perennial.gateway.metrics import LATENCY, REQUESTS
from perennial.gateway.problems import refusal
from perennial.gateway.rates import Buffers, Rates
from perennial.gateway.services import Services
from perennial.log.config import MAX_MESSAGE_BYTES

MAX_BODY_BYTES = 1 << 20
MAX_MESSAGE_BODY_BYTES = MAX_MESSAGE_BYTES * 3 // 2  # Attachments are in base64.
BODY_SECONDS = 120
HOOKS = "/v1/hooks/"

_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer")]
_INERT = [
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'; sandbox"),
    (b"cache-control", b"no-store"),
]


class Door:
    """Only the console's files, /healthz and /readyz are open. A webhook's signature stands in for a token."""

    def __init__(self, services: Services) -> None:
        self._services, self._api, settings = services, make_app(), services.settings
        self._console = ConsoleFiles(settings.preview_origins)
        # By address too, so that a stranger's forgeries do not use up the vendor's share.
        self._each_hook = Rates(settings.request_rate, "Each trigger's rate of webhooks")
        self._all_hooks = Rates(10 * settings.request_rate, "The rate of webhooks from one address")
        # Apart, because a webhook's body is read before its signature can be checked.
        self._hook_bodies, self._bodies = (Buffers(64 << 20, 256 << 20) for _ in range(2))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api, began, status = scope["path"].startswith("/v1/"), time.monotonic(), 0

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                added = _INERT if is_api else []
                status, message["headers"] = message["status"], [*message["headers"], *_ALWAYS, *added]
                route = getattr(scope.get("route"), "name", "none") if is_api else "console"
                REQUESTS.of(route, str(status)).add()
                LATENCY.of(route).observe(time.monotonic() - began)
            await send(message)

        if scope["path"] in ("/healthz", "/readyz"):
            is_well = scope["path"] == "/healthz" or not self._services.stopping.is_set()
            probe = PlainTextResponse("ok\n") if is_well else PlainTextResponse("not ready\n", 503)
            return await probe(scope, receive, send)
        try:
            await (self._serve_api if is_api else self._console)(scope, receive, answer)
        except PerennialError as error:
            if not status:
                await refusal(error)(scope, receive, answer)

    async def _serve_api(self, scope: Scope, receive: Receive, send: Send) -> None:
        services, headers, address = self._services, Headers(scope=scope), (scope["client"] or [""])[0]
        scope["state"] = {"services": services}
        if scope["path"].startswith(HOOKS):
            # In this order, since tenants share a vendor's addresses, and one's flood must not spend the others' share.
            self._each_hook.take((address, scope["path"][:300]))
            self._all_hooks.take(address)
            most, holding = services.triggers.MAX_BYTES, self._hook_bodies.holding(address)
        else:
            grant = await services.grants.admit(headers.get("authorization", ""), address)
            scope["state"]["grant"], holding = grant, self._bodies.holding(grant.token.tenant or "")
            # The router would take the slash in an agent's ID for one of the path's.
            raw = scope["raw_path"].decode("latin-1")
            scope["path"] = unquote(raw.replace("%2F", "~").replace("%2f", "~"))
            is_message = scope["path"].endswith(("/messages", "/forks", "/replay"))
            most = MAX_MESSAGE_BODY_BYTES if is_message else MAX_BODY_BYTES

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        with holding as take:
            unread = [{"type": "http.request", "body": await _read_body(headers, receive, most, take)}]
            await self._api(scope, replay, send)


async def _read_body(headers: Headers, receive: Receive, most: int, take: Callable[[int], None]) -> bytes:
    body, is_coming = bytearray(), True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while max(len(body), int(headers.get("content-length", 0))) <= most:
                if not is_coming:
                    return bytes(body)
                if (message := await receive())["type"] == "http.disconnect":
                    raise PerennialError("The request's body was cut short.")
                take(len(piece := message.get("body", b"")))
                body += piece
                is_coming = message.get("more_body", False)
    except TimeoutError:
        raise PerennialError(f"The request's body did not arrive within {BODY_SECONDS} s.") from None
    raise TooLarge(f"The body of this request is limited to {most:,} bytes.")
