"""The executor's processor time for a round (a streamed model call and a tool call), as history grows.

Ten agents grow by real tool rounds. A warm wake is from a message to its model call; a cold one is the same on
a new executor, which has to read the agent's history back.
"""

import asyncio
import statistics
import time

from bench import servers
from bench.ours.rig import Rig, processor_seconds
from bench.workload import Figures, Load, checked

AGENTS = [f"agent{number}" for number in range(10)]
LENGTHS = (0, 100, 300, 900)
MEASURED_ROUNDS = 40
MOST_ROUNDS = 400  # In one turn, which by default is paused after 1,000 steps.


async def measure(load: Load) -> dict[str, Figures]:
    async def everyone(rounds: int) -> float:
        """Returns the bytes of an average request."""
        receipts = await asyncio.gather(*(checked(rig.turn, rounds, agent) for agent in AGENTS))
        return statistics.mean(receipt.request_bytes / receipt.calls for receipt in receipts)

    async def wake_ms() -> float:
        waits = []
        for agent in AGENTS:
            sent_at = time.monotonic()
            waits.append((await checked(rig.turn, 0, agent)).first_call_at - sent_at)
        return statistics.median(waits) * 1000

    rows, rounds = {}, 0
    with servers.stub() as model_url:
        async with Rig.start() as rig:
            executor = await rig.executor(model_url)
            for length in LENGTHS:
                await checked(rig.turn, 100)  # Warm up.
                for grown in range(rounds, length, MOST_ROUNDS):
                    await everyone(min(length - grown, MOST_ROUNDS))
                before = processor_seconds(executor)
                request_bytes = await everyone(MEASURED_ROUNDS)
                spent = processor_seconds(executor) - before
                rounds, warm = length + MEASURED_ROUNDS, await wake_ms()
                await asyncio.to_thread(executor.stop)
                executor = await rig.executor(model_url)
                await checked(rig.turn)
                rows[f"{length} to {rounds} rounds"] = {
                    "tokens a prompt": request_bytes / 4,
                    "ms a round": spent * 1000 / (len(AGENTS) * (MEASURED_ROUNDS + 1)),
                    "warm wake, ms": warm,
                    "cold wake, ms": await wake_ms(),
                }
    return rows
