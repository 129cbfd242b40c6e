"""What `--sleepers` agents add to an executor's resident memory, each in a turn that has called `sleep` for 30 days.

The base is the same executor once 100 such agents are asleep. The rest arrive as fast as it takes them, with 500 on
their way, and it is measured 6 s after it has gone quiet. Then everything is packed, and a new executor takes over.
Every agent must have its time in the projection, and one must wake at a message.
"""

import asyncio
from collections.abc import Iterable

import psutil

from bench.ours.rig import Rig, is_of_type, processor_seconds
from bench.workload import TURN_DEADLINE, Figures, Load, checked
from perennial.core.errors import PerennialError
from perennial.core.messages import InboxMessage
from perennial.local.process import Process
from perennial.tasks import now_ms

WARM_UP, ON_THEIR_WAY, SETTLE_SECONDS, QUIET_PERCENT = 100, 500, 6, 10
_MONTH_MS = 31 * 86_400_000


async def measure(load: Load) -> dict[str, Figures]:
    async def figures(executor: Process, peak: float = 0) -> Figures:
        async with asyncio.timeout(TURN_DEADLINE):
            while await _share_of_a_core(executor, 1) > QUIET_PERCENT:
                peak = max(peak, _megabytes(executor))
        share, resident = await _share_of_a_core(executor, SETTLE_SECONDS), _megabytes(executor)
        return {
            "Resident MB": resident,
            "Added MB": resident - (base or resident),
            "Added at the peak, MB": max(peak, resident) - (base or resident),
            "Share of a core, %": share,
        }

    async with Rig.start() as rig:
        executor, base = await rig.colleagues(), 0.0
        await put_to_sleep(rig, ((f"first{n}", "30d") for n in range(WARM_UP)))
        rows = {f"{WARM_UP} asleep": (idle := await figures(executor))}
        base = peak = idle["Resident MB"]

        arriving = asyncio.create_task(
            put_to_sleep(rig, ((f"sleeper{n}", "30d") for n in range(load.sleepers)))
        )
        while not (await asyncio.wait([arriving], timeout=0.1))[0]:
            peak = max(peak, _megabytes(executor))
        await arriving
        rows[f"{load.sleepers:,} more, in the process that put them to sleep"] = await figures(executor, peak)

        await rig.retire(executor)
        executor = await rig.colleagues()
        await put_to_sleep(rig, ((f"last{n}", "30d") for n in range(WARM_UP)))
        rows["After a restart"] = await figures(executor)
        await _check(rig, load.sleepers + 2 * WARM_UP)
    return rows


async def put_to_sleep(rig: Rig, orders: Iterable[tuple[str, str]]) -> None:
    """Each order is a new agent, and until when it is to sleep. Returns once they all do."""
    topics, room = rig.kafka.topics, asyncio.Semaphore(ON_THEIR_WAY)
    encode = await rig.kafka.encoder(InboxMessage, topics.inbox)
    rig.on_record = lambda record: room.release() if is_of_type(record, b"call_waiting") else None
    for agent, until in orders:
        await room.acquire()
        message = encode(InboxMessage(text=f"[sleep until {until}] Then say that you are awake."))
        rig.kafka.sender.send(topics.inbox, agent.encode(), message, topics.partition_of(agent))
    for _ in range(ON_THEIR_WAY):
        await room.acquire()


async def _check(rig: Rig, asleep: int) -> None:
    due = [await shelf.projection.due(now_ms() + _MONTH_MS, asleep + 1) for shelf in rig.history.shelves]
    if (found := sum(map(len, due))) != asleep:
        raise PerennialError(f"{asleep:,} agents went to sleep, but {found:,} have a time to wake.")
    await checked(rig.turn, 1, "sleeper0")


async def _share_of_a_core(process: Process, seconds: float) -> float:
    before = processor_seconds(process)
    await asyncio.sleep(seconds)
    return (processor_seconds(process) - before) * 100 / seconds


def _megabytes(process: Process) -> float:
    return float(psutil.Process(process.pid).memory_info().rss / 1e6)
