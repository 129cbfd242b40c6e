"""Turns that a refused key or a spent quota is holding.

They do not each keep trying. One tries now and then, and all go on once that succeeds or the key changes.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from perennial.authoring.model import Model
from perennial.executor.steps.model import Models

PROBE_SECONDS = 15
CHECK_SECONDS = 0.5


@dataclass
class _Hold:
    """`stamp` is of the key that its turns were refused with. While that is unknown, they all try again."""

    stamp: object = field(default_factory=object)
    probe_at: float = field(default_factory=lambda: time.monotonic() + PROBE_SECONDS)
    waiting: dict[str, Callable[[str], None]] = field(default_factory=dict)


class Holds:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._holds: dict[Model, _Hold] = {}

    def add(self, model: Model, agent: str, wake: Callable[[str], None]) -> None:
        self._holds.setdefault(model, _Hold()).waiting[agent] = wake

    def forget(self, wake: Callable[[str], None]) -> None:
        """Drop the turns of a partition that has moved, or the one try now and then could go to them."""
        for hold in self._holds.values():
            hold.waiting = {agent: each for agent, each in hold.waiting.items() if each != wake}

    def release(self, name: str) -> None:
        """This model has answered."""
        for model, hold in self._holds.items():
            if model.name == name:
                hold.stamp = object()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            for model, hold in self._holds.items():
                if not hold.waiting:
                    continue
                if (stamp := self._models.key_stamp(model)) != hold.stamp:
                    hold.stamp = stamp
                    _wake(hold, len(hold.waiting))
                elif time.monotonic() > hold.probe_at:
                    hold.probe_at = time.monotonic() + PROBE_SECONDS
                    _wake(hold, 1)


def _wake(hold: _Hold, count: int) -> None:
    for agent in list(hold.waiting)[:count]:
        hold.waiting.pop(agent)(agent)
