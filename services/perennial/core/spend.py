"""What events cost, and running totals of that by hour, day and month. Windows are in UTC."""

from datetime import UTC, datetime
from functools import lru_cache
from operator import add, sub
from typing import NamedTuple

from perennial.core.events import ComputerCheckpointed, Event, Period, Reservation

HOUR_MS = 3_600_000


class Spend(NamedTuple):
    """One amount of each meter. `computers` are only ever held, never spent."""

    usd: float = 0.0
    tokens: int = 0
    steps: int = 0
    seconds: float = 0.0
    computer_hours: float = 0.0
    checkpoint_bytes: int = 0
    computers: int = 0

    def plus(self, other: "Spend") -> "Spend":
        return Spend._make(map(add, self, other))

    def minus(self, other: "Spend") -> "Spend":
        return Spend._make(map(sub, self, other))


NOTHING = Spend()


def cost_of(event: Event) -> Spend | None:
    usage = event.usage
    if not (usage or event.steps or event.worked_ms or event.computer_ms or _stores(event)):
        return None
    return Spend(
        usage.usd or 0.0 if usage else 0.0,
        usage.input_tokens + usage.output_tokens if usage else 0,
        event.steps,
        event.worked_ms / 1000,
        event.computer_ms / HOUR_MS,
        _stores(event),
    )


def _stores(event: Event) -> int:
    return event.body.stored_bytes if type(event.body) is ComputerCheckpointed else 0


def held_by(reserved: Reservation) -> Spend:
    tokens = reserved.input_tokens + reserved.output_tokens
    return Spend(reserved.usd or 0.0, tokens, reserved.steps, computers=reserved.computers)


class Tally(NamedTuple):
    """`hour` is that of the latest charge, counted from the epoch. The rest are `total` as each window began.

    A charge from a clock that is behind falls into the latest window, so none is ever missed.
    """

    hour: int = 0
    total: Spend = NOTHING
    before_hour: Spend = NOTHING
    before_day: Spend = NOTHING
    before_month: Spend = NOTHING

    def charged(self, cost: Spend, time: int) -> "Tally":
        hour, total = time // HOUR_MS, self.total
        if hour <= self.hour:
            return Tally(self.hour, total.plus(cost), *self[2:])
        before_day = total if window("day", hour)[0] > self.hour else self.before_day
        before_month = total if window("month", hour)[0] > self.hour else self.before_month
        return Tally(hour, total.plus(cost), total, before_day, before_month)

    def within(self, per: Period, now: int) -> Spend:
        if per == "lifetime":
            return self.total
        if window(per, now // HOUR_MS)[0] > self.hour:
            return NOTHING
        return self.total.minus(getattr(self, f"before_{per}"))


@lru_cache(maxsize=64)
def window(per: Period, hour: int) -> tuple[int, int | None]:
    """The first hour of the window that `hour` is in, and of the next one."""
    if per == "hour":
        return hour, hour + 1
    if per == "day":
        return hour - hour % 24, hour - hour % 24 + 24
    if per == "month":
        day = datetime.fromtimestamp(hour * 3600, UTC)
        first = datetime(day.year, day.month, 1, tzinfo=UTC)
        following = datetime(day.year + day.month // 12, day.month % 12 + 1, 1, tzinfo=UTC)
        return int(first.timestamp()) // 3600, int(following.timestamp()) // 3600
    return 0, None
