"""/metrics, /healthz and /readyz. They are served by the service's own event loop, so an answer shows that it turns."""

import asyncio
import logging
import os
from collections.abc import Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from perennial.core.errors import PerennialError
from perennial.settings import Settings
from perennial.telemetry.metrics import REGISTRY

log = logging.getLogger(__name__)


async def serve(settings: Settings, is_ready: Callable[[], bool]) -> None:
    """Never returns. Without PERENNIAL_METRICS it only waits."""
    runner = web.AppRunner(_make_app(is_ready), access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        if settings.metrics:
            await _listen(runner, settings.metrics)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, address: str) -> None:
    host, _, port = address.rpartition(":")
    try:
        if int(port) > 65535:
            raise OSError(0, "a port is at most 65535")
        await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise PerennialError(
            f"Cannot serve metrics on {address}: {reason}. Give this process its own host:port in PERENNIAL_METRICS."
        ) from None
    log.info("Serving /metrics, /healthz and /readyz on %s:%d.", host, runner.addresses[0][1])


def _make_app(is_ready: Callable[[], bool]) -> web.Application:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(REGISTRY), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if is_ready() else web.Response(text="not ready\n", status=503)

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", health), web.get("/readyz", readiness)])
    return app
