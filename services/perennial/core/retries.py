"""When to ask a model again, and when to give up.

A failure moves straight on to the next fallback. Once every model has failed, the agent backs off and
starts another lap.
"""

from collections.abc import Sequence
from zlib import crc32

from perennial.core.state import Asking, Miss

FIRST_BACKOFF_MS = 500
MAX_BACKOFF_MS = 60_000
# Shorter, because the executor also paces a held turn, and should see a new key soon.
MAX_HELD_BACKOFF_MS = 4000
MAX_RETRY_AFTER_MS = 3_600_000


def is_patient(misses: Sequence[Miss]) -> bool:
    """A rate limit, a refused key and a spent quota are waited out, however long they last."""
    return any(miss.failure in ("rate_limited", "denied") for miss in misses)


def denials(misses: Sequence[Miss]) -> list[Miss]:
    """The misses that hold a turn: refused keys and spent quotas, unless time alone may cure another."""
    if any(miss.failure in ("transient", "rate_limited") for miss in misses):
        return []
    return [miss for miss in misses if miss.failure == "denied"]


def is_hopeless(asking: Asking, attempts: int) -> bool:
    if is_patient(asking.misses):
        return False
    return asking.failed_laps + 1 >= attempts or all(miss.failure != "transient" for miss in asking.misses)


def next_lap_at(asking: Asking) -> int:
    backoff = min(
        FIRST_BACKOFF_MS << min(asking.laps, 16),
        MAX_HELD_BACKOFF_MS if denials(asking.misses) else MAX_BACKOFF_MS,
    )
    # The jitter spreads a fleet's retries, and comes from the step so that `decide` stays pure.
    jitter = crc32(f"{asking.step.id}/{asking.step.attempt}".encode()) % (backoff // 2)
    asked = max(miss.time + min(miss.retry_after_ms, MAX_RETRY_AFTER_MS) for miss in asking.misses)
    return max(asking.misses[-1].time + backoff // 2, asked) + jitter
