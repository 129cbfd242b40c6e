"""Each service's processor time for a model call with its tool call, in ms, as one thing at a time grows tenfold.

All is on: sealing, a supervisor and the fleet's budget. The model is behind HTTP, and streams 200 chunks an answer.
Each row is about 12,000 calls. Usual is `--agents` new agents at once, each with a message of 2,000 bytes.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from functools import partial

from bench import servers
from bench.model import Receipt
from bench.ours.rig import Rig, processor_seconds
from bench.workload import LONG_TOOL_CALLS, TOOL_CALLS, Figures, Load, checked, repeated
from perennial import Budget

CALLS, MESSAGE_BYTES = 12_000, 2000

Work = Callable[[], Awaitable[list[Receipt]]]


async def measure(load: Load) -> dict[str, Figures]:
    async def turns(
        at_once: int = load.agents, rounds: int = TOOL_CALLS, size: int = MESSAGE_BYTES
    ) -> list[Receipt]:
        async def turn() -> Receipt:
            return await checked(rig.turn, rounds, padding=secrets.token_urlsafe(size * 3 // 4))

        return await repeated(turn, CALLS // (rounds + 1), at_once)

    async def cost_of(work: Work) -> Figures:
        before, began = {name: processor_seconds(each) for name, each in processes.items()}, time.monotonic()
        receipts = await work()
        seconds = time.monotonic() - began
        await asyncio.sleep(2)  # The supervisor and Redis follow behind.
        spent = {name: processor_seconds(each) - before[name] for name, each in processes.items()}
        calls, sent = sum(each.calls for each in receipts), sum(each.request_bytes for each in receipts)
        pace = {"Tokens a prompt": sent / 4 / calls, "Calls/s": calls / seconds}
        return pace | {name: each * 1000 / calls for name, each in spent.items()}

    with servers.stub("--chunks=200") as model_url:
        async with (
            Rig.start(PERENNIAL_ENCRYPTION_KEY=secrets.token_urlsafe(32)) as rig,
            rig.client() as client,
        ):
            processes = {"Executor": await rig.executor(model_url), "Supervisor": rig.supervisor()}
            processes |= {
                name.title(): each.process for name, each in rig.local.servers.items() if each.process
            }
            await client.set_budget(Budget(tokens=10**13, per="day"), fleet=True)
            await turns()  # The broker's JVM compiles meanwhile.
            cases: dict[str, Work] = {
                "Usual": turns,
                "Ten times the agents at once": partial(turns, at_once=10 * load.agents),
                "Ten times the message": partial(turns, size=10 * MESSAGE_BYTES),
                "A hundred times the message": partial(turns, size=100 * MESSAGE_BYTES),
                "Ten times the history": partial(turns, rounds=10 * TOOL_CALLS),
                "Turns of 126 calls": partial(turns, rounds=LONG_TOOL_CALLS),
                "Usual, after all those": turns,
            }
            return {name: await cost_of(work) for name, work in cases.items()}
