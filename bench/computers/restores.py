"""Milliseconds to the first HTTP reply, and of a checkpoint's pause after a one-file edit.

Each round runs every row once. sandboxd's rows go through its API, and through a tunnel that they have to open.
"""

import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.computers.bare import Bare
from bench.computers.rig import PORT, host
from bench.workload import Figures, Load

ROUNDS = 15


async def measure(load: Load) -> dict[str, Figures]:
    samples: defaultdict[str, list[float]] = defaultdict(list)

    @asynccontextmanager
    async def timed(row: str) -> AsyncIterator[None]:
        await asyncio.sleep(0.5)
        began = time.monotonic()
        yield
        samples[row].append((time.monotonic() - began) * 1000)

    async with host() as rig:
        with Bare.open() as bare:
            for round in range(ROUNDS + 1):
                if round == 1:  # The first filled the caches.
                    samples.clear()
                await asyncio.sleep(0.5)
                restored, dumped = await bare.restore_and_dump()
                samples["Bare restore"].append(restored * 1000)
                async with timed("Create"):
                    await rig.visit(box := await rig.client.create("web-app"))
                await rig.edit(box, f"Edit{round}")
                checkpoint = await box.checkpoint()
                async with timed("Fork from a checkpoint"):
                    await rig.visit(fork := await rig.client.create(checkpoint=checkpoint.id))
                url = (await fork.tunnel(PORT)).url
                await fork.suspend()
                async with timed("Wake"):
                    await rig.get(url)
                async with timed("Fork of a running sandbox, with its checkpoint"):
                    await rig.visit(live := (await box.fork())[0])
                for each in box, fork, live:
                    await each.delete()
                samples["Cold start"].append(await bare.cold_start() * 1000)
                samples["Bare dump"].append(dumped * 1000)
                samples["A checkpoint's pause"].append(checkpoint.paused_ms)
                samples["What it stores, in MB"].append(checkpoint.stored_bytes / 1e6)
    return {row: {"median": statistics.median(each), "worst": max(each)} for row, each in samples.items()}
