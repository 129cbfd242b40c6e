"""Limits on rate and on memory, kept by each gateway for itself."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from perennial.client.errors import RateLimited

BURST_SECONDS = 10
_MOST_KEYS = 50_000


class Rates:
    """For each key, `per_second` on average, of which ten seconds' worth can come at once."""

    def __init__(self, per_second: float, what: str) -> None:
        self._per_second, self._what = per_second, what
        self._paid_by: dict[object, float] = {}

    def take(self, key: object) -> None:
        now = time.monotonic()
        paid_by = self._paid_by[key] = max(self._paid_by.pop(key, now), now)
        if paid_by - now >= BURST_SECONDS:
            raise RateLimited(f"{self._what} is limited to {self._per_second:g} a second. Slow down.")
        self._paid_by[key] += 1 / self._per_second
        if len(self._paid_by) > _MOST_KEYS:
            del self._paid_by[next(iter(self._paid_by))]


class Buffers:
    """The bytes that requests hold in memory: so many for each key, and so many in all."""

    def __init__(self, each: int, in_all: int) -> None:
        self._each, self._room = each, in_all
        self._held: Counter[str] = Counter()

    @contextmanager
    def holding(self, key: str) -> Iterator[Callable[[int], None]]:
        mine = 0

        def take(size: int) -> None:
            nonlocal mine
            if size > min(self._room, self._each - self._held[key]):
                raise RateLimited("Too many large requests are under way. Slow down.")
            mine, self._room = mine + size, self._room - size
            self._held[key] += size

        try:
            yield take
        finally:
            self._room += mine
            self._held[key] -= mine
            if not self._held[key]:
                del self._held[key]
