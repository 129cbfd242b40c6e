"""A step that has run for too long. No event shows that, so this one is asked from time to time."""

from collections.abc import Mapping
from typing import ClassVar

from perennial.core.events import ModelCalled, ToolStarted
from perennial.ledger.book import Running
from perennial.supervisor.watchdogs.watchdog import Alarm, Seconds, Watchdog


class Stuck(Watchdog):
    name: ClassVar = "stuck"

    model_seconds: Seconds = 1800
    tool_seconds: Seconds = 7200

    def overdue(self, running: Mapping[str, Running], now: int) -> set[Alarm]:
        limits = {ModelCalled.type: self.model_seconds, ToolStarted.type: self.tool_seconds}
        return {
            Alarm(step.agent, id, due, f"has been waiting on {step.name} for over {seconds:,.15g} s")
            for id, step in running.items()
            if (seconds := limits.get(step.type)) and (due := step.since + int(seconds * 1000)) < now
        }
