"""The executor's processor time for a step, without and with `PERENNIAL_ENCRYPTION_KEY`. The model is in process.

`--agents` at once run turns of the throughput scenario. A new agent needs a new key, which is flushed to the disk.
The same agents then each run a second turn, with the key that they have. Each figure is the least of five such
rounds.
"""

import asyncio
import secrets
from uuid import uuid4

from bench.ours.rig import Rig, processor_seconds
from bench.workload import TOOL_CALLS, Figures, Load, checked

ROUNDS, AGENTS_EACH = 5, 4


async def measure(load: Load) -> dict[str, Figures]:
    return {
        "In the clear": await _once(load),
        "Sealed": await _once(load, PERENNIAL_ENCRYPTION_KEY=secrets.token_urlsafe(32)),
    }


async def _once(load: Load, **variables: str) -> Figures:
    async def ms_a_step(batches: list[list[str]]) -> float:
        before = processor_seconds(executor)
        for batch in batches:
            await asyncio.gather(*(checked(rig.turn, TOOL_CALLS, agent) for agent in batch))
        return (
            (processor_seconds(executor) - before) * 1000 / (AGENTS_EACH * load.agents * (2 * TOOL_CALLS + 1))
        )

    async with Rig.start(**variables) as rig:
        executor, first, second = await rig.executor(None), [], []
        for _ in range(ROUNDS):
            batches = [[uuid4().hex for _ in range(load.agents)] for _ in range(AGENTS_EACH)]
            first.append(await ms_a_step(batches))
            second.append(await ms_a_step(batches))
    return {"ms a step, first turn": min(first), "Second turn": min(second)}
