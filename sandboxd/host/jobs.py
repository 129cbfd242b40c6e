"""A host's background jobs. One that fails is logged and counted, and stops no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from sandboxd import metrics
from sandboxd.errors import SandboxError, Stopping, disk_errors

log = logging.getLogger(__name__)

T = TypeVar("T")
Job = Callable[[], Awaitable[object]]

_RETRY_SECONDS = 10


class Jobs:
    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self._started: set[asyncio.Task[bool]] = set()

    def start(self, name: str, job: Job) -> None:
        """It runs to its end, or until `cancel`."""
        if self.stopping.is_set():
            raise Stopping("sandboxd is stopping.")
        self._started.add(task := asyncio.create_task(attempt(name, job)))
        task.add_done_callback(self._started.discard)

    async def repeat(self, seconds: float, name: str, job: Job) -> None:
        """Until `stopping` is set."""
        pause = seconds
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), pause)
                return
            pause = seconds if await attempt(name, job) else max(seconds, _RETRY_SECONDS)

    async def cancel(self) -> None:
        for task in self._started:
            task.cancel()
        await asyncio.gather(*self._started, return_exceptions=True)


async def attempt(name: str, job: Job) -> bool:
    failures = metrics.FAILURES.labels(name)  # At 0 from now, or Prometheus would miss the first.
    try:
        with disk_errors():
            await job()
    except Exception as error:
        failures.inc()
        log.error("The job `%s` failed. %s", name, error, exc_info=not isinstance(error, SandboxError))
        return False
    return True


async def for_each(job: Callable[[T], Awaitable[None]], subjects: Iterable[T]) -> None:
    """Two at a time."""
    waiting = list(subjects)

    async def work() -> None:
        while waiting:
            await attempt(job.__name__, partial(job, waiting.pop()))

    await asyncio.gather(work(), work())
