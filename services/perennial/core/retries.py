"""When to ask a model again, and when to give up.

A failure moves straight on to the next fallback. Once every model has failed, the agent backs off and
starts another lap.
"""

from collections.abc import Sequence
from zlib import crc32

from perennial.core.definition import Definition
from perennial.core.events import ModelCalled, ModelFailed, Profile
from perennial.core.moves import Wait
from perennial.core.state import Asking, Miss, Step

FIRST_BACKOFF_MS = 500
MAX_BACKOFF_MS = 60_000
# Shorter, because the executor also paces a held turn, and should see a new key soon.
MAX_HELD_BACKOFF_MS = 4000
MAX_RETRY_AFTER_MS = 3_600_000


def choose(asking: Asking | None, definition: Definition, now: int) -> Profile | Wait | str:
    """The model to ask next, or why none will answer."""
    if not (asking and asking.misses):
        return definition.profiles[0]
    missed = {miss.profile for miss in asking.misses}
    if untried := [profile for profile in definition.profiles if profile.name not in missed]:
        return untried[0]
    if is_hopeless(asking, definition.model_attempts):
        return "No model answered. " + "; ".join(f"{miss.profile}: {miss.error}" for miss in asking.misses)
    return Wait(due) if now < (due := next_lap_at(asking)) else definition.profiles[0]


def after_call(before: Asking | None, call: ModelCalled) -> Asking:
    asking = Asking(Step(call.step, call.attempt), call.profile.name)
    if before and any(miss.profile == asking.profile for miss in before.misses):
        failed_laps = before.failed_laps + (not is_patient(before.misses))
        asking = asking._replace(laps=before.laps + 1, failed_laps=failed_laps)
    elif before:
        asking = asking._replace(misses=before.misses, laps=before.laps, failed_laps=before.failed_laps)
    if (reserved := call.reserved) and reserved.input_tokens:
        asking = asking._replace(worst=(reserved.input_tokens, reserved.output_tokens, reserved.usd))
    return asking


def after_failure(asking: Asking, failed: ModelFailed, time: int, counts: bool) -> Asking:
    miss = Miss(asking.profile, failed.failure, failed.error, time, failed.retry_after_ms or 0)
    misses = (*asking.misses, miss) if counts else asking.misses
    return asking._replace(step=Step(failed.step, failed.attempt, running=False), misses=misses)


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
