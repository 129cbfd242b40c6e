"""Decoded events, kept for a while, since each move of the console's slider wants much the same ones again."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import NamedTuple
from weakref import WeakValueDictionary

from perennial.core.events import Event
from perennial.core.fold import fold
from perennial.core.state import State
from perennial.history.projection import MILESTONE_EVERY
from perennial.history.reader import History

_PAGE = MILESTONE_EVERY  # So the state before a page is one that history keeps.
_MOST_BYTES = 128 << 20
_KEPT_SECONDS = 60  # As long as a key is, so that an erasure leaves nothing here either.


class _Page(NamedTuple):
    events: list[Event]
    size: int
    used: float


class Pages:
    def __init__(self, history: History) -> None:
        self._history = history
        self._kept: dict[tuple[str, int], _Page] = {}  # The least recently used first.
        self._size = 0
        self._loading = WeakValueDictionary[tuple[str, int], asyncio.Lock]()

    async def state_at(self, head: State, seq: int) -> State:
        """As `History.state_at`."""
        if seq == head.seq:
            return head
        if seq > head.seq or head.erased:
            return await self._history.state_at(head.agent, seq)
        kept = seq - seq % _PAGE
        state = await self._history.state_at(head.agent, kept) if kept else State("")
        async for event in self.events(head, kept + 1, seq):
            state = fold(state if event.agent == state.agent else State(event.agent, event.seq - 1), event)
        return state

    async def events(self, head: State, first: int, last: int) -> AsyncIterator[Event]:
        """`head` is the agent's latest state."""
        for start in range(first - (first - 1) % _PAGE, last + 1, _PAGE) if first <= last else ():
            for event in (await self._page(head, start))[max(first - start, 0) : last - start + 1]:
                yield event

    async def backwards(self, head: State, first: int, last: int) -> AsyncIterator[Event]:
        while first <= last:
            start = last - (last - 1) % _PAGE
            for event in reversed((await self._page(head, start))[max(first - start, 0) : last - start + 1]):
                yield event
            last = start - 1

    async def run(self) -> None:
        while True:
            await asyncio.sleep(5)
            for key in [
                key for key, page in self._kept.items() if time.monotonic() > page.used + _KEPT_SECONDS
            ]:
                self._drop(key)

    async def _page(self, head: State, start: int) -> list[Event]:
        async with self._loading.setdefault((head.agent, start), asyncio.Lock()):
            return await self._load(head, start)

    async def _load(self, head: State, start: int) -> list[Event]:
        key, last = (head.agent, start), min(start + _PAGE - 1, head.seq)
        events, size, _ = (not head.erased and self._kept.get(key)) or _Page([], 0, 0)
        if start + len(events) <= last:
            more = [event async for event in self._history.events(head.agent, start + len(events), last)]
            events, size = events + more, size + sum(map(_size_of, more))
        else:
            await asyncio.sleep(0)  # A long prompt must not hold up other requests.
        self._drop(key)
        self._kept[key], self._size = _Page(events, size, time.monotonic()), self._size + size
        while self._size > _MOST_BYTES:
            self._drop(next(iter(self._kept)))
        return events

    def _drop(self, key: tuple[str, int]) -> None:
        if page := self._kept.pop(key, None):
            self._size -= page.size


def _size_of(value: object) -> int:
    """Roughly, in memory."""
    if isinstance(value, str):
        return 50 + len(value)
    if isinstance(value, tuple):
        return sum(map(_size_of, value))
    return 700 + sum(map(_size_of, vars(value).values())) if hasattr(value, "__dict__") else 0
