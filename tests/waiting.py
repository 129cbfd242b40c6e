"""Waits on a condition, with a deadline."""

import asyncio
import inspect
import time

import pytest

POLL_SECONDS = 0.02


async def until(condition, timeout=30):
    """Poll `condition`, sync or async, and return its first truthy value."""
    __tracebackhide__ = True
    value = None
    try:
        async with asyncio.timeout(timeout) as deadline:
            while True:
                value = condition()
                if inspect.isawaitable(value):
                    value = await value
                if value:
                    return value
                await asyncio.sleep(POLL_SECONDS)
    except TimeoutError:
        if not deadline.expired():
            raise
    pytest.fail(_describe(condition, timeout, value))


def until_sync(condition, timeout=30):
    """`until`, for code that has no event loop."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(_describe(condition, timeout, value))
        time.sleep(POLL_SECONDS)
    return value


def _describe(condition, timeout, value):
    try:
        source = inspect.getsource(condition).strip()
    except (OSError, TypeError):
        source = repr(condition)
    return f"Still {value!r} after {timeout} s:\n{source}"
