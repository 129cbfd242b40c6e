"""Seconds to the first HTTP reply of a sandbox with 1 GB of random bytes in memory, from a store at 100 MB/s.

The host has the template, and nothing of the sandbox. The bytes are in a second process, and are checked afterwards.
"""

import time

from bench.computers.rig import host
from bench.workload import Figures, Load
from perennial.core.errors import PerennialError
from sandboxd import Sandbox

HOLDER = (
    "import os, sys, zlib\nheld = os.urandom(10**9)\nfor _ in sys.stdin: print(zlib.crc32(held), flush=True)"
)


async def measure(load: Load) -> dict[str, Figures]:
    rows = {}
    async with host() as first:
        box = await first.client.create("web-app")
        await box.start(["python", "-c", HOLDER], id="holder", stdin=True, background=True)
        await first.edit(box, "Heavy")
        expected, checkpoint = await _checksum(box), await box.checkpoint()
        for row, lazy in ("Full download", "false"), ("Lazy", "true"):
            async with host(100_000_000, lazy_loading=lazy) as cold:
                await (await cold.client.create("web-app")).delete()
                began = time.monotonic()
                await cold.visit(resumed := await cold.client.create(checkpoint=checkpoint.id))
                answered = time.monotonic() - began
                if await _checksum(resumed) != expected:
                    raise PerennialError("The memory came back changed.")
                rows[row] = {"first reply": answered, "all memory read": time.monotonic() - began}
    return rows


async def _checksum(box: Sandbox) -> bytes:
    offset = len((await (holder := box.command("holder")).read()).stdout)
    await holder.write(b"\n")
    return (await holder.read(offset, wait=60)).stdout
