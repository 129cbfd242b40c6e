import asyncio
from contextlib import suppress

import pytest

from perennial.tasks import first_of, in_batches, together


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


async def test_many_jobs_run_a_hundred_at_a_time_and_keep_their_order():
    running = set()

    async def job(number):
        running.add(number)
        await asyncio.sleep(0)
        at_once = len(running)
        running.remove(number)
        return number, at_once

    numbers, crowds = zip(*await in_batches(job, range(250)), strict=True)
    assert (numbers, max(crowds)) == (tuple(range(250)), 100)
