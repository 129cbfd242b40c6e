"""How late timers fire on one executor, while `--due` of them fall due each second for `--window` seconds.

Each is the `sleep` of a different agent. They were all packed, and the executor is a new one, so none is in its
memory or has its state in Redis. A timer has fired when a reader of the trajectory topic sees its event committed.
Each agent then calls the model and ends its turn, on the same executor. Every timer must fire once, and none early.
"""

import asyncio
import statistics
import time
from datetime import UTC, datetime

from confluent_kafka import Message

from bench.ours.rig import Rig, agent_of, is_of_type, processor_seconds
from bench.ours.sleepers import put_to_sleep
from bench.workload import TURN_DEADLINE, Figures, Load
from perennial.core.errors import PerennialError
from perennial.tasks import now_ms

TRIAL = 2000


async def measure(load: Load) -> dict[str, Figures]:
    seen: dict[bytes, list[tuple[str, int]]] = {b"tool_finished": [], b"turn_ended": []}

    def note(record: Message) -> None:
        for event_type, times in seen.items():
            if is_of_type(record, event_type):
                times.append((agent_of(record), now_ms()))

    async with Rig.start() as rig:
        executor, count = await rig.colleagues(), load.due * load.window
        # The times have to be chosen beforehand, so a trial says how long it will take to set them.
        began = time.monotonic()
        await put_to_sleep(rig, ((f"trial{n}", "30d") for n in range(TRIAL)))
        opens = now_ms() + int(((time.monotonic() - began) * count / TRIAL * 1.3 + 20) * 1000)
        due = {f"sleeper{n}": opens + n * 1000 // load.due for n in range(count)}
        await put_to_sleep(rig, ((agent, _instant(at)) for agent, at in due.items()))
        await rig.retire(executor)
        executor, rig.on_record = await rig.colleagues(), note
        if now_ms() > opens:
            raise PerennialError("The first timer was due before all were set. Is the machine busy?")

        await asyncio.sleep((opens - now_ms()) / 1000)
        before = processor_seconds(executor)
        async with asyncio.timeout(TURN_DEADLINE):
            while len(seen[b"turn_ended"]) < count:
                await asyncio.sleep(0.1)
        spent = processor_seconds(executor) - before

    fired, answered = (_lateness(times, due) for times in seen.values())
    return {
        f"{count:,} timers": {
            "Fired, p50 ms": statistics.median(fired),
            "p99 ms": _p99(fired),
            "Latest, ms": max(fired),
            "Turn ended, p99 ms": _p99(answered),
            "Processor ms for each": spent * 1000 / count,
        }
    }


def _lateness(times: list[tuple[str, int]], due: dict[str, int]) -> list[int]:
    if sorted(agent for agent, _ in times) != sorted(due):
        raise PerennialError(
            f"{len(due):,} agents should each have woken once, and there are {len(times):,} events."
        )
    if min(late := [at - due[agent] for agent, at in times]) < 0:
        raise PerennialError(f"A timer fired {-min(late)} ms early.")
    return late


def _p99(values: list[int]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[98]


def _instant(milliseconds: int) -> str:
    # Half a millisecond over, so that rounding cannot make it the one before.
    return datetime.fromtimestamp((milliseconds + 0.5) / 1000, UTC).isoformat()
