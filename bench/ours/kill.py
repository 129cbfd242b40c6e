"""Milliseconds from calling `kill(fleet=True)` until the model server sees the last new call, and the last close.

One executor runs 5,000 turns. Each call streams a word a second for 10 to 20 s and asks for a tool, so new calls keep
coming. 100,000 more messages wait: in the inbox, as lag; or for the running agents, while the executor is taking them
in as fast as it can. Each figure is the worst of three, on a new stack each time.
"""

import asyncio
import time

import aiohttp

from bench import servers
from bench.model import request_text
from bench.ours.rig import Rig
from bench.workload import Figures, Load
from perennial.core.errors import PerennialError
from perennial.core.messages import InboxMessage

TURNS, WAITING, TRIES = 5000, 100_000, 3
STREAM_SECONDS = 10


async def measure(load: Load) -> dict[str, Figures]:
    rows = {}
    for name, taken_in in ("Waiting in the inbox", False), ("Being taken in", True):
        tries = [await _once(taken_in) for _ in range(TRIES)]
        rows[name] = {column: max(each[column] for each in tries) for column in tries[0]}
    return rows


async def _once(taken_in: bool) -> Figures:
    async def counts() -> dict[str, float]:
        async with session.get(model_url) as response:
            return dict(await response.json())

    async def send(agents: list[str]) -> None:
        topics = rig.kafka.topics
        encode, sender = await rig.kafka.encoder(InboxMessage, topics.inbox), rig.kafka.sender
        values = {
            agent: encode(InboxMessage(text=request_text(agent, 99), mode="follow_up")) for agent in {*agents}
        }
        await asyncio.gather(
            *(
                sender.send(topics.inbox, agent.encode(), values[agent], topics.partition_of(agent))
                for agent in agents
            )
        )

    running = [f"running{n}" for n in range(TURNS)]
    with servers.stub(f"--stream-seconds={STREAM_SECONDS}") as model_url:
        async with Rig.start() as rig, rig.client() as client, aiohttp.ClientSession() as session:
            await client.resume(fleet=True)  # Or its first connection would be timed.
            await rig.executor(model_url, PERENNIAL_MAX_STEPS=str(TURNS))
            await send(running)
            if not taken_in:
                await send([f"waiting{n}" for n in range(WAITING)])
            while (await counts())["calls"] < 1.2 * TURNS:
                await asyncio.sleep(0.1)
            if taken_in:
                await send(running * (WAITING // TURNS))
            before, began = await counts(), time.monotonic()
            await client.kill(fleet=True)
            await asyncio.sleep(5)
            after = await counts()
    if after["open_requests"]:
        raise PerennialError(f"{after['open_requests']} streams were still open 5 s after the kill.")
    return {
        "Streams open": before["open_requests"],
        "Last new call": max(after["last_call_at"] - began, 0) * 1000,
        "Last stream closed": (after["last_closed_at"] - began) * 1000,
    }
