"""`perennial resume`."""

import asyncio

from perennial.cli.terminal import say
from perennial.client import Client
from perennial.core.errors import Unavailable

_WAIT_SECONDS = 30


async def resume(agent: str) -> None:
    async with Client() as client:
        parked_at = (await client.agent(agent)).seq
        await client.resume(agent)
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                # Not its status: it may be parked again at once.
                while "resumed" not in [event.type async for event in client.events(agent, after=parked_at)]:
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise Unavailable(
                f"No executor resumed {agent} within {_WAIT_SECONDS} s. The next one to run will."
            ) from None
    say(f"Resumed {agent}.")
