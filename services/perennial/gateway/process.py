"""The gateway as a program."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import uvicorn
import uvloop

from perennial.core.errors import PerennialError
from perennial.gateway.door import Door
from perennial.gateway.services import Services
from perennial.settings import Settings
from perennial.tasks import first_of
from perennial.telemetry import endpoint

log = logging.getLogger(__name__)

STOP_SECONDS = 10
# Longer than a load balancer keeps an idle connection, or it would send requests into one that we are closing.
_KEEP_ALIVE_SECONDS = 75


def run(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (65_536 if most == resource.RLIM_INFINITY else most, most))
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)

    async def main() -> None:
        stopping, loop = asyncio.Event(), asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(32))  # Most reads ask Kafka for an offset, on a thread.
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, stopping.set)
        await serve(settings, stopping)

    uvloop.run(main())


async def serve(settings: Settings, stopping: asyncio.Event) -> None:
    """Once `stopping` is set, streams end, so that their readers move on, and other requests get time to."""
    server: _Server | None = None

    async def answer() -> None:
        nonlocal server
        with _listen(settings.listen) as listener:
            async with Services.open(settings, stopping) as services:
                server = _Server(Door(services))
                log.info("Serving on %s:%d.", *listener.getsockname()[:2])
                await first_of(server.serve([listener]), services.run())

    async def stop() -> None:
        await stopping.wait()
        if server:
            server.should_exit = True
            await asyncio.sleep(2 * STOP_SECONDS)

    def is_ready() -> bool:
        return bool(server and server.started) and not stopping.is_set()

    await first_of(endpoint.serve(settings, is_ready), answer(), stop())


class _Server(uvicorn.Server):
    def __init__(self, door: Door) -> None:
        config = uvicorn.Config(
            door,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=STOP_SECONDS,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are ours to handle."""
        yield


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or host.startswith("[") else socket.AF_INET
    try:
        return socket.create_server(
            (host.strip("[]"), int(port)), family=family, backlog=2048, dualstack_ipv6=both
        )
    except (OSError, OverflowError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else str(error).rstrip(".")
        raise PerennialError(
            f"Cannot listen on {address}: {reason}. Set PERENNIAL_LISTEN to another."
        ) from None
