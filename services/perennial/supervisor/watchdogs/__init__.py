"""Watchdogs notice an agent that has gone wrong while it is still within its budgets."""

from perennial.supervisor.watchdogs.burst import Burst
from perennial.supervisor.watchdogs.errors import Errors
from perennial.supervisor.watchdogs.loop import Loop
from perennial.supervisor.watchdogs.repeats import Repeats
from perennial.supervisor.watchdogs.stuck import Stuck
from perennial.supervisor.watchdogs.watchdog import Alarm, Watchdog

__all__ = ["WATCHDOGS", "Alarm", "Burst", "Errors", "Loop", "Repeats", "Stuck", "Watchdog"]

WATCHDOGS: tuple[type[Watchdog], ...] = Repeats, Stuck, Errors, Loop, Burst
