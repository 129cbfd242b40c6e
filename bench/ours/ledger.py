"""Events a second that supervisors fold, from a log that they have not seen, with the default watchdogs.

The log has a quarter of `--events`, from turns of the throughput scenario. Nothing else runs. The clock starts when the
ledger has a tenth of the steps, and stops when it has them all. Each row reads the log afresh.
"""

import asyncio
import time
from contextlib import suppress

from bench.ours.rig import Rig
from bench.workload import TOOL_CALLS, Figures, Load, checked
from perennial.core.errors import Unavailable


async def measure(load: Load) -> dict[str, Figures]:
    return {
        f"{count} supervisor{'s' * (count > 1)}": await _once(count, load.events // 4) for count in (1, 2)
    }


async def _once(count: int, wanted: int) -> Figures:
    async def folded(least: float) -> tuple[int, float]:
        while True:
            with suppress(Unavailable):
                if (found := (await client.spent(fleet=True)).steps) >= least:
                    return found, time.monotonic()
            await asyncio.sleep(0.05)

    async with Rig.start() as rig, rig.client() as client:
        executor, steps = await rig.executor(None), 0
        while (events := sum((await rig.kafka.ends(rig.kafka.topics.trajectory)).values())) < wanted:
            await asyncio.gather(*(checked(rig.turn, TOOL_CALLS) for _ in range(500)))
            steps += 500 * (2 * TOOL_CALLS + 1)
        executor.kill()
        for _ in range(count):
            rig.supervisor()
        (first, began), (last, ended) = await folded(steps / 10), await folded(steps)
    return {
        "Events/s": (last - first) / steps * events / (ended - began),
        "Steps too many or too few": last - steps,
    }
