"""600 checkpoints in a row of one sandbox, each after a new file and an edit. Then some are restored, and checked.

Each is restored once on a host that has never seen it, which downloads it whole, and then five times more.
"""

import statistics
import time

from bench.computers.rig import host
from bench.workload import Figures, Load
from perennial.core.errors import PerennialError

CHECKPOINTS = 600


async def measure(load: Load) -> dict[str, Figures]:
    rows, made = {}, []
    async with host() as first, host() as second:
        box = await first.client.create("web-app")
        for number in range(1, CHECKPOINTS + 1):
            await box.write(f"notes/{number}", str(number))
            await first.edit(box, f"Edit{number}.")
            made.append(await box.checkpoint())
        await (await second.client.create("web-app")).delete()
        for number in 1, CHECKPOINTS // 2, CHECKPOINTS:
            times = []
            for _ in range(6):
                began = time.monotonic()
                await second.visit(fork := await second.client.create(checkpoint=made[number - 1].id))
                times.append((time.monotonic() - began) * 1000)
                notes = sorted(map(int, (await fork.run("paste -s notes/*")).text.split()))
                is_whole = notes == list(range(1, number + 1)) and not (await fork.describe()).notice
                if not is_whole or f"Edit{number}." not in await second.visit(fork, "src/App.tsx"):
                    raise PerennialError(f"Checkpoint {number} is not whole.")
                await fork.delete()
            rows[f"Checkpoint {number}"] = {
                "first restore, ms": times[0],
                "later ones, ms": statistics.median(times[1:]),
                "pause, ms": made[number - 1].paused_ms,
                "MB stored so far": sum(each.stored_bytes for each in made[:number]) / 1e6,
            }
    return rows
