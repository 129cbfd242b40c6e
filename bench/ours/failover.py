"""Seconds from a signal to one of two executors until an agent of every partition has reached the model.

Twenty other agents run turns throughout. Each figure is the worst of three, on 12 partitions.
"""

import asyncio
import itertools
import os
import signal
import time
from uuid import uuid4

from bench import servers
from bench.model import Receipt, request_text
from bench.ours.rig import Rig
from bench.workload import TOOL_CALLS, Figures, Load

BUSY_AGENTS = 20
TRIES = 3
SIGNALS = {"kill -9": signal.SIGKILL, "SIGTERM": signal.SIGTERM}


async def measure(load: Load) -> dict[str, Figures]:
    async def turn(agent: str, tool_calls: int) -> Receipt:
        # Unchecked, since a kill makes a turn repeat a call.
        return Receipt.read(await rig.turn(agent, request_text(uuid4().hex, tool_calls)))

    async def keep_busy() -> None:
        while True:
            await turn(uuid4().hex, TOOL_CALLS)

    async def fill(records: int) -> None:
        while await length() < records:
            await asyncio.gather(*(turn(uuid4().hex, TOOL_CALLS) for _ in range(500)))

    async def length() -> int:
        return sum((await rig.kafka.ends(topics.trajectory)).values())

    async def fail_over(number: signal.Signals) -> float:
        victim = await rig.executor(model_url)
        await rig.balanced()
        os.kill(victim.pid, number)
        signalled_at = time.monotonic()
        await asyncio.sleep(0.1)  # Or the victim itself could answer.
        receipts = await asyncio.gather(*(turn(agent, 0) for agent in probes))
        await asyncio.to_thread(victim.wait, 30)
        return max(receipt.first_call_at for receipt in receipts) - signalled_at

    rows = {}
    with servers.stub() as model_url:
        async with Rig.start() as rig:
            topics = rig.kafka.topics
            probes = [
                next(name for n in itertools.count() if topics.partition_of(name := f"probe{n}") == partition)
                for partition in range(topics.partitions)
            ]
            await rig.executor(model_url)
            for records in 1, load.events:
                await fill(records)
                async with asyncio.TaskGroup() as group:
                    busy = [group.create_task(keep_busy()) for _ in range(BUSY_AGENTS)]
                    row = f"From {await length():,} events"
                    rows[row] = {
                        name: max([await fail_over(number) for _ in range(TRIES)])
                        for name, number in SIGNALS.items()
                    }
                    for task in busy:
                        task.cancel()
    return rows
