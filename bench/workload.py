"""The turn that every contender runs, and how it is measured.

A turn is 6 model calls and 5 tool calls with 2,000-byte results: 11 steps. Each turn starts with a fresh
history (a new agent, workflow or thread), so prompts are the same size for everyone, from start to end.
"""

import asyncio
import os
import statistics
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

import aiohttp
import psutil

from bench.model import Receipt, request_text
from perennial.core.errors import PerennialError
from perennial.tasks import together

T = TypeVar("T")

INSTRUCTIONS = "You look up records with the tool, and then answer."
TOOL_CALLS = 5
# A turn this long sends 200,000 bytes a request on average, which is 50,000 tokens.
LONG_TOOL_CALLS = 125
LONG_AGENTS = 20
TURN_DEADLINE = 900
IDLE_SECONDS = 0.05

Turn = Callable[[str, str], Awaitable[str]]
"""All that a contender provides: given a new ID and a message, run the turn durably and return its answer."""

Figures = dict[str, float]


@dataclass(frozen=True)
class System:
    """A contender, started. `pid` is the process that runs its turns."""

    turn: Turn
    model_url: str | None
    pid: int = field(default_factory=os.getpid)


@dataclass(frozen=True)
class Load:
    agents: int = 200
    warmup: int = 50  # Seconds, while the broker's JVM compiles. A contender that has none gets 5.
    window: int = 20
    samples: int = 100
    waiting: int = 10_000
    results: int = 0  # How many tool results a waiting turn already has.
    events: int = 1_000_000  # In a long log.
    sleepers: int = 100_000
    due: int = 1000  # Timers a second.
    trials: int = 1000

    def __post_init__(self) -> None:
        if self.agents < 1 or self.warmup < 0 or self.window < 1 or self.samples < 2:
            raise PerennialError(f"Cannot measure {self}. The least is 1 agent, 1 s of window and 2 samples.")


async def throughput(system: System, load: Load) -> Figures:
    turns, request_bytes = await _sustain(system.turn, load, load.agents, TOOL_CALLS)
    return {"steps/s": turns * (2 * TOOL_CALLS + 1), "bytes a request": request_bytes}


async def long_prompts(system: System, load: Load) -> Figures:
    turns, request_bytes = await _sustain(system.turn, load, LONG_AGENTS, LONG_TOOL_CALLS)
    return {"calls/s": turns * (LONG_TOOL_CALLS + 1), "tokens a prompt": request_bytes / 4}


async def _sustain(turn: Turn, load: Load, agents: int, tool_calls: int) -> tuple[float, float]:
    """Turns a second and bytes a request, while each agent runs one turn after another.

    Agents tend to finish in lockstep, so a count of the turns that end inside the window would be off by up
    to a whole round. Instead a completed turn counts for the share of its time that lay inside the window.
    The load stays on until every turn that began in the window has ended.
    """
    opens = time.monotonic() + load.warmup
    closes = opens + load.window
    turns = 0.0
    request_bytes = 0.0
    past_window: set[int] = set()

    async def agent(number: int) -> None:
        nonlocal turns, request_bytes
        while len(past_window) < agents:
            began = time.monotonic()
            receipt = await checked(turn, tool_calls)
            ended = time.monotonic()
            share = max(0, min(ended, closes) - max(began, opens)) / (ended - began)
            turns += share
            request_bytes += share * receipt.request_bytes
            if ended >= closes:
                past_window.add(number)

    async with asyncio.TaskGroup() as group:
        for number in range(agents):
            group.create_task(agent(number))
    return turns / load.window, request_bytes / (turns * (tool_calls + 1))


async def latency(system: System, load: Load) -> Figures:
    """From submitting a message to an idle system until the model sees its first call, one turn at a time."""
    turn, warm_at = system.turn, time.monotonic() + load.warmup
    while time.monotonic() < warm_at:
        await checked(turn)
    waits = []
    for _ in range(load.samples):
        await asyncio.sleep(IDLE_SECONDS)
        submitted_at = time.monotonic()
        receipt = await checked(turn)
        waits.append((receipt.first_call_at - submitted_at) * 1000)
    percentiles = statistics.quantiles(waits, n=100, method="inclusive")
    return {"p50 ms": percentiles[49], "p99 ms": percentiles[98]}


async def waiting(system: System, load: Load) -> Figures:
    """Resident memory, once the model holds a call of every turn open."""
    process, began = psutil.Process(system.pid), time.monotonic()
    idle = process.memory_info().rss
    async with asyncio.TaskGroup() as group, aiohttp.ClientSession() as stub:
        turns: list[asyncio.Task[Receipt]] = []
        while True:
            async with stub.get(system.model_url or "") as counts:
                if (held := (await counts.json())["open_requests"]) == load.waiting:
                    break
            # They arrive as fast as the system takes them, with a few hundred on their way.
            arriving = min(held + 500, load.waiting) - len(turns)
            turns += [group.create_task(checked(system.turn)) for _ in range(arriving)]
            await asyncio.sleep(0.1)
        seconds = time.monotonic() - began
        await asyncio.sleep(2)
        resident = process.memory_info().rss
        for turn in turns:
            turn.cancel()
    return {"MB": resident / 1e6, "MB when idle": idle / 1e6, "s to start them": seconds}


async def repeated(job: Callable[[], Awaitable[T]], times: int, at_once: int) -> list[T]:
    """As one ends the next begins, so `at_once` are under way until the last few."""

    async def one_after_another() -> list[T]:
        return [await job() for _ in left]

    left = iter(range(times))
    shares = await together(one_after_another() for _ in range(at_once))
    return [each for share in shares for each in share]


async def checked(
    turn: Turn, tool_calls: int = TOOL_CALLS, agent: str | None = None, padding: str = ""
) -> Receipt:
    """Run one turn. The model answers only once it has seen every result, and counts its calls."""
    ticket = uuid.uuid4().hex
    async with asyncio.timeout(TURN_DEADLINE):
        answer = await turn(agent or ticket, request_text(ticket, tool_calls) + padding)
    try:
        receipt = Receipt.read(answer)
    except (ValueError, TypeError):
        raise PerennialError(f"Turn {ticket} ended without the model's receipt: {answer[:200]!r}") from None
    if (receipt.ticket, receipt.calls) != (ticket, tool_calls + 1):
        raise PerennialError(
            f"Turn {ticket} should have made {tool_calls + 1} model calls, but got {receipt}."
        )
    return receipt
