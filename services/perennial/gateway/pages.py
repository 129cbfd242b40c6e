"""Decoded events, kept for a while, since each move of the console's slider wants much the same ones again."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from perennial.core.events import Event
from perennial.core.fold import fold
from perennial.core.state import State
from perennial.history.projection import MILESTONE_EVERY
from perennial.history.reader import History
from perennial.tasks import together

_PAGE = MILESTONE_EVERY  # So the state before a page is one that history keeps.
_AHEAD = 32  # The events just after one are wanted next: its neighbours in the list, and its call's outcome.
_PAGES_AT_ONCE = 8
_MOST_BYTES, _MOST_STATES = 128 << 20, 64
_KEPT_SECONDS = 60  # As long as a key is, so that an erasure leaves nothing here either.


class _Page(NamedTuple):
    """Decoding is most of a read's cost, so it has only the `events` that were wanted, by `seq`."""

    events: dict[int, Event]
    size: int
    used: float


class Pages:
    """`head` is always the agent's latest state."""

    def __init__(self, history: History) -> None:
        self._history = history
        # Both are by agent and the `seq` that a page starts at, the least recently used first.
        self._kept: dict[tuple[str, int], _Page] = {}
        self._states: dict[tuple[str, int], tuple[State, float]] = {}
        self._size = 0
        self._loading = WeakValueDictionary[tuple[str, int], asyncio.Lock]()
        self._recalling = WeakValueDictionary[tuple[str, int], asyncio.Lock]()

    async def state_at(self, head: State, seq: int) -> State:
        """As `History.state_at`."""
        if seq == head.seq:
            return head
        if seq > head.seq or head.erased:
            return await self._history.state_at(head.agent, seq)
        start = _start_of(seq)
        reads: list[Coroutine[Any, Any, Any]] = [self._before(head, start), self._page(head, start, seq)]
        state: State
        state, page = await together(reads)
        for event in (page[each] for each in range(start, seq + 1)):
            state = fold(state if event.agent == state.agent else State(event.agent, event.seq - 1), event)
        return state

    async def events(self, head: State, first: int, last: int) -> AsyncIterator[Event]:
        """It reads nothing until it has given what is kept, since its reader may stop early."""
        while first <= last:
            page = await self._page(head, first, first if self._has(head, first) else last)
            while first <= last and first in page:
                yield page[first]
                first += 1

    async def backwards(self, head: State, first: int, last: int) -> AsyncIterator[Event]:
        while first <= last:
            page = await self._page(
                head, last if self._has(head, last) else max(first, _start_of(last)), last
            )
            while first <= last and last in page:
                yield page[last]
                last -= 1

    async def read_ahead(self, head: State, ranges: Iterable[tuple[int, int]]) -> None:
        """For ranges that will be read to their ends, whose pages need not wait for one another."""
        parts = (
            (max(first, start), last)
            for first, last in (() if head.erased else ranges)
            for start in range(_start_of(first), last + 1, _PAGE)
        )
        await together(self._page(head, *part) for part in islice(parts, _PAGES_AT_ONCE))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(5)
            oldest = time.monotonic() - _KEPT_SECONDS
            self._states = {key: each for key, each in self._states.items() if each[1] > oldest}
            for key in [key for key, page in self._kept.items() if page.used <= oldest]:
                self._drop(key)

    async def _before(self, head: State, start: int) -> State:
        if start == 1:
            return State("")
        async with self._recalling.setdefault(key := (head.agent, start), asyncio.Lock()):
            kept = self._states.pop(key, None)
            state = kept[0] if kept else await self._history.state_at(head.agent, start - 1)
            self._states[key] = state, time.monotonic()
            if len(self._states) > _MOST_STATES:
                del self._states[next(iter(self._states))]
            return state

    def _has(self, head: State, seq: int) -> bool:
        page = self._kept.get((head.agent, _start_of(seq)))
        return bool(page and not head.erased and seq in page.events)

    async def _page(self, head: State, first: int, last: int) -> dict[int, Event]:
        """The page that has `first`, with at least its events from there to `last`."""
        start = _start_of(first)
        key, end = (head.agent, start), min(start + _PAGE - 1, head.seq)
        async with self._loading.setdefault(key, asyncio.Lock()):
            events, size, _ = (not head.erased and self._kept.get(key)) or _Page({}, 0, 0)
            if missing := [seq for seq in range(first, min(last, end) + 1) if seq not in events]:
                upto = missing[-1] if missing[-1] + 1 in events else min(missing[-1] + _AHEAD, end)
                read = [event async for event in self._history.events(head.agent, missing[0], upto)]
                more = {seq: event for seq, event in enumerate(read, missing[0]) if seq not in events}
                events, size = events | more, size + sum(map(_size_of, more.values()))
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


def _start_of(seq: int) -> int:
    return seq - (seq - 1) % _PAGE


def _size_of(value: object) -> int:
    """Roughly, in memory."""
    if isinstance(value, str):
        return 50 + len(value)
    if isinstance(value, tuple):
        return sum(map(_size_of, value))
    return 700 + sum(map(_size_of, vars(value).values())) if hasattr(value, "__dict__") else 0
