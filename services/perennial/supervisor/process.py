"""The supervisor as a program."""

import asyncio
import gc
import logging
import os
import signal
import threading
from collections.abc import Callable

import uvloop

from perennial.settings import Settings
from perennial.supervisor.supervisor import Supervisor
from perennial.tasks import first_of
from perennial.telemetry.endpoint import serve

log = logging.getLogger(__name__)

STOP_SECONDS = 4


def run(settings: Settings, on_ready: Callable[[], None] = lambda: None) -> None:
    """Run until SIGTERM or SIGINT."""
    uvloop.run(_serve(settings, on_ready))


async def _serve(settings: Settings, on_ready: Callable[[], None]) -> None:
    async with Supervisor.open(settings) as supervisor:

        def ready() -> None:
            gc.freeze()
            gc.set_threshold(50_000, 20, 20)
            log.info("Ready.")
            on_ready()

        def stop() -> None:
            # Leaving the group needs Kafka, and nothing is lost without it.
            deadline = threading.Timer(STOP_SECONDS, os._exit, [0])
            deadline.daemon = True
            deadline.start()
            supervisor.stop()

        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, stop)
        await first_of(supervisor.run(ready), serve(settings, supervisor.is_ready))
