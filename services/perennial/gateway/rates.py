"""Limits on rate, kept by each gateway for itself."""

import time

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
