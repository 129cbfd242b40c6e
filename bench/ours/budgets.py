"""What budgets cost the throughput scenario, with the model in process, where it shows most.

One executor and one supervisor run throughout. The budgets, which are never reached, are set and cleared in turn, for a
quarter of `--window` at a time and eight times each, so that a noisy machine treats them alike.
"""

import asyncio
import time
from collections import Counter

import psutil

from bench.ours.rig import Rig
from bench.workload import TOOL_CALLS, Figures, Load, checked
from perennial import Budget

ROUNDS = 8
# One for each turn is checked as an agent's own is.
BUDGETS = {
    "None": None,
    "Each agent's own, in tokens": Budget(tokens=10**12, per="turn"),
    "The fleet's, in tokens": Budget(tokens=10**12, per="day"),
    "The fleet's, in tokens and steps": Budget(tokens=10**12, steps=10**12, per="day"),
}


async def measure(load: Load) -> dict[str, Figures]:
    async def keep_busy() -> None:
        while True:
            await checked(rig.turn, TOOL_CALLS)

    async def reading() -> Counter[str]:
        """A step is two events, and a turn has four more."""
        events = sum((await rig.kafka.ends(rig.kafka.topics.trajectory)).values())
        steps = events * (2 * TOOL_CALLS + 1) / (2 * (2 * TOOL_CALLS + 1) + 4)
        return Counter({"steps": steps, "cpu": sum(executor.cpu_times()[:2]), "time": time.monotonic()})

    sums = {name: Counter[str]() for name in BUDGETS}
    async with Rig.start() as rig, rig.client() as client, asyncio.TaskGroup() as group:
        rig.supervisor()
        executor = psutil.Process((await rig.executor(None)).pid)
        busy = [group.create_task(keep_busy()) for _ in range(load.agents)]
        await asyncio.sleep(load.warmup)
        for name, budget in [*BUDGETS.items()] * ROUNDS:
            await client.clear_budget(fleet=True)
            if budget:
                await client.set_budget(budget, fleet=True)
            await asyncio.sleep(0.5)
            before = await reading()
            await asyncio.sleep(load.window / 4)
            sums[name] += await reading() - before
        for task in busy:
            task.cancel()
    rates = {name: each["steps"] / each["time"] for name, each in sums.items()}
    return {
        name: {
            "Steps/s": rates[name],
            "Cost, %": 100 * (1 - rates[name] / rates["None"]),
            "Executor's µs a step": each["cpu"] / each["steps"] * 1e6,
        }
        for name, each in sums.items()
    }
