"""The turn that every contender runs, and how it is measured.

A turn is 6 model calls and 5 tool calls with 2,000-byte results: 11 steps. Each turn starts with a fresh
history (a new agent, workflow or thread), so prompts are the same size for everyone, from start to end.
"""

import asyncio
import statistics
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bench.model import Receipt, request_text
from perennial.core.errors import PerennialError

INSTRUCTIONS = "You look up records with the tool, and then answer."
TOOL_CALLS = 5
MODEL_CALLS = TOOL_CALLS + 1
STEPS = MODEL_CALLS + TOOL_CALLS
TURN_DEADLINE = 300
IDLE_SECONDS = 0.05

Turn = Callable[[str, str], Awaitable[str]]
"""All that a contender provides: given a new ID and a message, run the turn durably and return its answer."""

Figures = dict[str, float]


@dataclass(frozen=True)
class Load:
    agents: int = 200
    warmup: int = 30  # Seconds. A broker's JVM is still compiling for most of them.
    window: int = 30
    samples: int = 200

    def __post_init__(self) -> None:
        if self.agents < 1 or self.warmup < 0 or self.window < 1 or self.samples < 2:
            raise PerennialError(f"Cannot measure {self}. The least is 1 agent, 1 s of window and 2 samples.")


async def throughput(turn: Turn, load: Load) -> Figures:
    """Steps a second, while each agent runs one turn after another.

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
        while len(past_window) < load.agents:
            began = time.monotonic()
            receipt = await checked(turn)
            ended = time.monotonic()
            share = max(0, min(ended, closes) - max(began, opens)) / (ended - began)
            turns += share
            request_bytes += share * receipt.request_bytes
            if ended >= closes:
                past_window.add(number)

    async with asyncio.TaskGroup() as agents:
        for number in range(load.agents):
            agents.create_task(agent(number))
    return {"steps/s": turns * STEPS / load.window, "bytes a request": request_bytes / (turns * MODEL_CALLS)}


async def latency(turn: Turn, load: Load) -> Figures:
    """From submitting a message to an idle system until the model sees its first call, one turn at a time."""
    warm_at = time.monotonic() + load.warmup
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


async def checked(turn: Turn) -> Receipt:
    """Run one turn. The model answers only once it has seen every result, and counts its calls."""
    ticket = uuid.uuid4().hex
    async with asyncio.timeout(TURN_DEADLINE):
        answer = await turn(ticket, request_text(ticket, TOOL_CALLS))
    try:
        receipt = Receipt.read(answer)
    except (ValueError, TypeError):
        raise PerennialError(f"Turn {ticket} ended without the model's receipt: {answer[:200]!r}") from None
    if (receipt.ticket, receipt.calls) != (ticket, MODEL_CALLS):
        raise PerennialError(f"Turn {ticket} should have made {MODEL_CALLS} model calls, but got {receipt}.")
    return receipt
