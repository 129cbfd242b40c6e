"""Agents that keep messaging each other. Each time round, a message comes back with more hops behind it.

Many messages down one pipeline all have the same hops, and a slow conversation can gather any number.
"""

from typing import ClassVar

from perennial.core.events import Event, MessageReceived
from perennial.core.text import shorten
from perennial.supervisor.recent import Recent
from perennial.supervisor.watchdogs.watchdog import Action, Count, Seconds, Watchdog


class Loop(Watchdog):
    name: ClassVar = "loop"
    watches: ClassVar = (MessageReceived,)

    action: Action = "pause"
    rounds: Count = 100
    seconds: Seconds = 3600

    def see(self, event: Event, memory: Recent[tuple[int, int, int]]) -> str | None:
        if type(message := event.body) is not MessageReceived or not message.hops:
            return None
        rounds, since, most = memory.pop(event.agent, (0, event.time, 0))
        if event.time - since > self.seconds * 1000:
            rounds, since, most = 0, event.time, 0
        rounds += message.hops > most
        if rounds >= self.rounds:
            source = shorten(message.source or "another agent", 200)
            return f"is in a loop of messages that has come round {rounds:,} times, lately from {source}"
        memory.keep(event.agent, (rounds, since, max(most, message.hops)))
        return None
