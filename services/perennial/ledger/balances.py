"""The balances of shared budgets, in Redis. A step fits if what is spent, what is held and its worst case do.

accounts   for each partition, what each scope has spent. Only the ledger writes them.
tickets    for each partition, what steps hold: first their worst case, then their real cost. The ledger takes a
           ticket back in the same write that puts its cost into the accounts.
held       the sum of the tickets, by scope
ready      the partitions whose accounts and tickets are whole in this generation. Until all are, nothing fits.
warned     for each limit, the window in which it last warned, and until the log has that warning, who is to write it
meta       the generation, the server that began it, how far each partition's accounts reach, and its inherited tickets

A partition's owner acknowledges a generation in the log, and from then on uses no older ticket. So a ledger that
has read that far knows of every step that the lost balances let through.
"""

import secrets
from collections.abc import Iterator, Sequence
from functools import reduce
from importlib.resources import files
from itertools import chain, count
from typing import Any, Literal, NamedTuple

import orjson
from redis.asyncio import Redis

from perennial.core.budgets import warning_name
from perennial.core.errors import Unavailable
from perennial.core.events import Limit, Period
from perennial.core.spend import HOUR_MS, NOTHING, Spend, Tally, window
from perennial.history.redis import redis_errors
from perennial.history.snapshots import Directory
from perennial.ledger.book import Account

# The position, in the log's `read` header, by which an owner acknowledges a generation.
GENERATION = "balances"

_SCRIPT = files(__package__).joinpath("balances.lua").read_bytes()
_PORTION = 2000


class Ask(NamedTuple):
    """Asking again for a ticket that was granted is harmless."""

    partition: int
    ticket: str
    limits: tuple[Limit, ...]
    scopes: tuple[str, ...]
    need: Spend


class Settlement(NamedTuple):
    """With no `cost`, the ticket was never used."""

    partition: int
    ticket: str
    cost: Spend | None


class Verdict(NamedTuple):
    """`busy` would fit but for what others hold. After a `warning`, record it and ask again."""

    kind: Literal["granted", "busy", "spent", "warning", "closed"]
    limit: Limit | None = None
    spent: float = 0


GRANTED = Verdict("granted")


class Posting(NamedTuple):
    """What the log between the offsets `base` and `offset` did to a partition's part of the balances.

    `inherited`, when given, is every open ticket of an earlier `epoch` or generation, with its scopes and amounts.
    A ledger that `is_stopped` cannot read the record at `offset`, so its accounts are not whole.
    """

    partition: int
    generation: int
    base: int
    offset: int
    closed: list[str]
    warned: list[dict[str, str]]
    epoch: int
    acknowledged: int
    inherited: dict[str, tuple[tuple[str, ...], Spend]] | None
    is_stopped: bool


class Balance(NamedTuple):
    held: Spend
    tallies: list[Tally]

    def spent(self, per: Period, now: int) -> Spend:
        return reduce(Spend.plus, (tally.within(per, now) for tally in self.tallies), NOTHING)


class Balances:
    """`generation` and `is_open` are as of the last call."""

    def __init__(self, redis: Redis, namespace: str, partitions: int) -> None:
        self._script = redis.register_script(_SCRIPT)
        self._prefix, self._partitions = f"{namespace}:balances:", partitions
        self.generation = 0
        self.is_open = False

    async def exchange(
        self, settlements: Sequence[Settlement], asks: Sequence[Ask], now: int
    ) -> list[Verdict]:
        numbers: dict[int, int] = {}
        limits, rows = [], []
        for ask in asks:
            for limit in ask.limits:
                if id(limit) not in numbers:
                    limits.append(_describe(limit, now))
                    numbers[id(limit)] = len(limits)
            rows.append((ask.partition, ask.ticket, [numbers[id(each)] for each in ask.limits], *ask[3:]))
        given = {"settlements": settlements, "limits": limits, "asks": rows, "now": now}
        found = await self._run("exchange", given)
        return [_verdict(ask, verdict) for ask, verdict in zip(asks, orjson.loads(found), strict=True)]

    async def post(
        self, posting: Posting, accounts: Directory
    ) -> Literal["taken", "lacking", "behind", "passed"]:
        """Redis may be `lacking` what came before `base`. A rival may have begun, or `passed`, a later offset."""
        fields = posting._asdict() | {
            name: str(getattr(posting, name)) for name in ("generation", "acknowledged")
        }
        pairs: list[Any] = list(chain.from_iterable(accounts.items()))
        for start in range(0, len(pairs) or 1, _PORTION):
            more = start + _PORTION < len(pairs)
            given = fields | ({"more": True, "inherited": None} if more else {"more": False})
            if (
                outcome := (await self._run("post", given, *pairs[start : start + _PORTION])).decode()
            ) != "taken":
                return outcome  # type: ignore[no-any-return]
        return "taken"

    async def read(self, scopes: Sequence[str]) -> list[Balance]:
        if (found := await self._run("read", scopes)) is None:
            raise Unavailable("The ledger is not in Redis. Is `perennial supervisor` running?")
        meters = len(Spend._fields)  # After them come the number of tickets, and what a later release adds.
        return [
            Balance(Spend(*orjson.loads(held)[:meters]), [Account.load(each).tally for each in accounts])
            for held, accounts in found
        ]

    async def _run(self, operation: str, given: object, *more: str | bytes) -> Any:
        spare = secrets.randbits(52) + 1
        arguments = (
            operation,
            self._prefix,
            self._partitions,
            spare,
            orjson.dumps(given, default=tuple),
            *more,
        )
        with redis_errors():
            generation, is_open, result = await self._script(args=arguments)
        self.generation, self.is_open = int(generation), bool(is_open)
        return result


def tickets(epoch: int, partition: int) -> Iterator[str]:
    """An owner's. They name its partition, because a move can bring the open steps of several into one."""
    return (f"{epoch}.{partition}.{number}" for number in count())


def warning_of(limit: Limit, now: int) -> dict[str, str]:
    """What tells one warning from another."""
    return {"name": warning_name(limit), "window": str(window(limit.per, now // HOUR_MS)[0])}


def _describe(limit: Limit, now: int) -> dict[str, Any]:
    """Lua counts from 1. `mark` is the field of a tally that holds its total as the window began."""
    return {
        "scope": limit.scope,
        "meter": Spend._fields.index(limit.meter) + 1,
        "mark": 0 if limit.per == "lifetime" else Tally._fields.index(f"before_{limit.per}") + 1,
        "since": window(limit.per, now // HOUR_MS)[0],
        "amount": limit.amount,
        "warn_at": limit.warn_at,
        **warning_of(limit, now),
    }


def _verdict(ask: Ask, found: Any) -> Verdict:
    if found == "granted":
        return GRANTED
    kind, *about = found
    return Verdict(kind, ask.limits[about[0] - 1], *about[1:]) if about else Verdict(kind)
