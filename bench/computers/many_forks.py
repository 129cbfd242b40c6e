"""The machine's used memory, in MB above what it was, for 200 live forks with KSM on. Each answers a request.

They come from one call of `fork`. Settled is once ten seconds gain less than 20 MB.
"""

import asyncio
import time

import psutil

from bench.computers.rig import host
from bench.workload import Figures, Load

FORKS = 200


async def measure(load: Load) -> dict[str, Figures]:
    peak = 0.0

    def added() -> float:
        return float(before - psutil.virtual_memory().available) / 1e6

    async def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, added())
            await asyncio.sleep(0.05)

    async with host(share_memory="true") as rig:
        await rig.edit(parent := await rig.client.create("web-app"), "Forked")
        await asyncio.sleep(3)
        before, began = psutil.virtual_memory().available, time.monotonic()
        watching = asyncio.create_task(watch())
        forks = await parent.fork(FORKS)
        for fork in forks:
            assert "Forked" in await rig.visit(fork, "src/App.tsx") and not (await fork.describe()).notice
        made_in, settled = time.monotonic() - began, peak + 1000
        while added() < settled - 20:
            settled = added()
            await asyncio.sleep(10)
        settled = added()
        watching.cancel()
        for fork in forks:
            assert "Forked" in await rig.visit(fork, "src/App.tsx")
    return {f"{FORKS} forks": {"settled, each": settled / FORKS, "peak": peak, "s to make them": made_in}}
