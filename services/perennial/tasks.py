"""The clock, threads and retries, as every service uses them."""

import asyncio
import contextvars
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from perennial.core.errors import Unavailable

T = TypeVar("T")
Item = TypeVar("Item")
log = logging.getLogger(__name__)

_LARGE_BATCH = 50
_AT_ONCE = 100


def now_ms() -> int:
    return time.time_ns() // 1_000_000


async def in_thread(function: Callable[[], T]) -> T:
    """Run blocking code on a thread of its own, so that a hung call holds up no pool and no exit."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except StopIteration as error:  # An asyncio future refuses to carry this one.
            result.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(result)


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat `attempt` for as long as something that it needs is unavailable."""
    delay, complain_at = 0.01, time.monotonic() + 2
    while True:
        try:
            return await attempt()
        except Unavailable as error:
            if time.monotonic() > complain_at:
                log.warning("%s Trying again.", error)
                complain_at = time.monotonic() + 30
        await asyncio.sleep(delay)
        delay = min(delay * 2, 1)


class Turnstile:
    """Jobs that work in large batches pass one at a time, so that the event loop never runs a batch of each in a row.

    All else, such as a kill switch, waits for the end of a round of the loop, and needs several.
    """

    def __init__(self) -> None:
        self._passing = asyncio.Lock()

    async def after(self, batch: int) -> None:
        if batch < _LARGE_BATCH:
            return await asyncio.sleep(0)
        async with self._passing:
            return await asyncio.sleep(0)


async def together(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run the jobs at once. The first to fail cancels the rest, and its own error is raised."""
    return [task.result() for task in await _run_until(asyncio.FIRST_EXCEPTION, jobs)]


async def in_batches(job: Callable[[Item], Coroutine[Any, Any, T]], items: Sequence[Item]) -> list[T]:
    """As `together`, for more requests than a server should get at once."""
    results: list[T] = []
    for start in range(0, len(items), _AT_ONCE):
        results += await together(map(job, items[start : start + _AT_ONCE]))
    return results


async def first_of(*jobs: Coroutine[Any, Any, Any]) -> None:
    """Run the jobs until one returns or fails. The others are cancelled, and have ended when this does."""
    await _run_until(asyncio.FIRST_COMPLETED, jobs)


async def _run_until(when: str, jobs: Iterable[Coroutine[Any, Any, T]]) -> list[asyncio.Task[T]]:
    if not (tasks := [asyncio.create_task(job) for job in jobs]):
        return tasks
    try:
        done, _ = await asyncio.wait(tasks, return_when=when)
    finally:
        await _cancel(tasks)
    for task in sorted(tasks, key=lambda task: task not in done):
        if not task.cancelled() and (error := task.exception()):
            raise error
    return tasks


async def _cancel(tasks: list[asyncio.Task[T]]) -> None:
    """Again and again, unlike a TaskGroup: a library that is cancelled at the wrong moment can swallow it."""
    interruption = None
    while pending := [task for task in tasks if task.cancel()]:
        try:
            await asyncio.wait(pending, timeout=1)
        except asyncio.CancelledError as error:
            interruption = error
    for task in tasks:
        if not task.cancelled():
            task.exception()  # Marks it as seen, since only the first is raised.
    if interruption:
        raise interruption
