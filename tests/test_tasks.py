import asyncio
from contextlib import suppress

import pytest

from perennial.tasks import first_of, together


async def test_a_job_that_swallows_its_cancellation_is_cancelled_again():
    """As the Redis client can. A partition that was being handed over would never be released."""
    ended = []

    async def stubborn():
        try:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    stopping = asyncio.create_task(first_of(asyncio.sleep(0.01), together([stubborn(), stubborn()])))
    await asyncio.wait([stopping], timeout=10)
    assert stopping.done()
    assert ended == [True, True]


async def test_the_first_failure_is_raised_and_not_one_that_it_leads_to():
    async def fails_when_cancelled():
        try:
            await asyncio.Event().wait()
        finally:
            raise KeyError("second")

    async def fails():
        raise ValueError("first")

    with pytest.raises(ValueError, match="first"):
        await together([fails_when_cancelled(), fails()])
