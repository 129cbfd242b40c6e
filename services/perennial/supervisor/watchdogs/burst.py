"""An agent that spends a great deal in a short time."""

from typing import ClassVar

from pydantic import Field

from perennial.core.budgets import amount_of
from perennial.core.events import Event, ModelAnswered, ModelFailed, StepInterrupted
from perennial.supervisor.recent import Recent
from perennial.supervisor.watchdogs.watchdog import Seconds, Watchdog

# The window slides in this many steps.
_SLOTS = 10


class Burst(Watchdog):
    name: ClassVar = "burst"
    watches: ClassVar = ModelAnswered, ModelFailed, StepInterrupted

    usd: float = Field(25, gt=0)
    tokens: int = Field(25_000_000, gt=0)
    seconds: Seconds = 300

    def see(self, event: Event, memory: Recent[dict[int, tuple[float, int]]]) -> str | None:
        if not (usage := event.usage):
            return None
        now = int(event.time / 1000 / self.seconds * _SLOTS)
        slots = {
            slot: spent for slot, spent in memory.pop(event.agent, {}).items() if abs(now - slot) < _SLOTS
        }
        usd, tokens = slots.get(now, (0.0, 0))
        slots[now] = usd + (usage.usd or 0.0), tokens + usage.input_tokens + usage.output_tokens
        usd, tokens = map(sum, zip(*slots.values(), strict=True))
        if usd >= self.usd or tokens >= self.tokens:
            spent = amount_of("usd", usd) if usd >= self.usd else amount_of("tokens", tokens)
            return f"has spent {spent} within {self.seconds:,.15g} s"
        memory.keep(event.agent, slots)
        return None
