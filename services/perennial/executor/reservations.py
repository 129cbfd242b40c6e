"""Reserving in the shared balances for all of an executor's steps, many in each trip to Redis."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from perennial.core.errors import Unavailable
from perennial.core.spend import Spend
from perennial.ledger.balances import Ask, Balances, Settlement, Verdict
from perennial.tasks import now_ms

_BATCH = 1000
_FEW = 4
_POLL_SECONDS = 0.25
_RETRY_SECONDS = {"busy": 0.02, "closed": 0.1, "spent": 0.5}
# A wait that is shorter than this is not worth an event.
QUIET_SECONDS = 3


@dataclass(slots=True, eq=False)
class Claim:
    """`on_news` is called whenever `verdict` changes. A grant is good only within its `generation`."""

    ask: Ask
    on_news: Callable[[], None]
    verdict: Verdict | None = None
    generation: int = 0
    since: float = field(default_factory=time.monotonic)
    withdrawn: bool = False


@dataclass(slots=True)
class _Line:
    """The claims that one limit has turned away. A few try again now and then, and more while that gets them on."""

    pause: float
    claims: deque[Claim] = field(default_factory=deque)
    retry_at: float = 0
    width: int = _FEW

    def is_due(self) -> bool:
        return self.pause == _RETRY_SECONDS["busy"] or self.retry_at <= time.monotonic()

    def take(self) -> list[Claim]:
        taken: list[Claim] = []
        while self.claims and len(taken) < self.width:
            if not (claim := self.claims.popleft()).withdrawn:
                taken.append(claim)
        return taken

    def pace(self, got_on: bool) -> None:
        self.width = min(2 * self.width, _BATCH) if got_on else _FEW
        self.retry_at = 0 if got_on else time.monotonic() + self.pause


class Reservations:
    def __init__(self, balances: Balances) -> None:
        self._balances = balances
        self._fresh: deque[Claim] = deque()
        self._lines: dict[Verdict, _Line] = {}
        self._settlements: list[Settlement] = []
        self._has_news, self._renewed = asyncio.Event(), asyncio.Event()

    @property
    def generation(self) -> int:
        return self._balances.generation

    @property
    def waiting(self) -> int:
        return sum(len(line.claims) for line in self._lines.values())

    def claim(self, ask: Ask, on_news: Callable[[], None]) -> Claim:
        self._fresh.append(claim := Claim(ask, on_news))
        self._has_news.set()
        return claim

    def settle(self, claim: Claim, cost: Spend | None) -> None:
        """With no `cost`, it is withdrawn unused. That goes out with the next trip, whenever it is."""
        claim.withdrawn = True
        self._settlements.append(Settlement(claim.ask.partition, claim.ask.ticket, cost))

    async def generation_after(self, known: int) -> int:
        while self.generation in (0, known):
            self._renewed.clear()
            await self._renewed.wait()
        return self.generation

    async def run(self) -> None:
        while True:
            self._has_news.clear()
            await self._exchange()
            if not self._fresh:
                soonest = min((line.retry_at for line in self._lines.values()), default=float("inf"))
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(soonest - time.monotonic(), _POLL_SECONDS)):
                        await self._has_news.wait()

    async def _exchange(self) -> None:
        # Those who have waited go first, or newcomers would take whatever room appears.
        retries = [(line, line.take()) for line in self._lines.values() if line.is_due()]
        fresh = [self._fresh.popleft() for _ in range(min(len(self._fresh), _BATCH))]
        claims = [claim for _, taken in retries for claim in taken] + [c for c in fresh if not c.withdrawn]
        verdicts = dict(zip(claims, await self._ask(claims), strict=True))
        moved = {
            claim for claim, verdict in verdicts.items() if claim.withdrawn or self._hear(claim, verdict)
        }
        for line, taken in retries:
            line.pace(not moved.isdisjoint(taken))
        if retries:
            self._lines = {key: line for key, line in self._lines.items() if line.claims}

    async def _ask(self, claims: list[Claim]) -> list[Verdict]:
        settlements, self._settlements, before = self._settlements, [], self.generation
        try:
            return await self._balances.exchange(settlements, [claim.ask for claim in claims], now_ms())
        except Unavailable:
            self._settlements[:0] = settlements
            await asyncio.sleep(_RETRY_SECONDS["closed"])
            return [Verdict("closed")] * len(claims)
        finally:
            if self.generation != before:
                self._renewed.set()

    def _hear(self, claim: Claim, verdict: Verdict) -> bool:
        """Whether this is news to it."""
        if pause := _RETRY_SECONDS.get(verdict.kind):
            line = self._lines.get(verdict) or self._lines.setdefault(verdict, _Line(pause))
            line.claims.append(claim)
            is_brief = verdict.kind != "spent" and time.monotonic() < claim.since + QUIET_SECONDS
            if is_brief or verdict == claim.verdict:
                return False
        claim.verdict, claim.generation = verdict, self.generation
        claim.on_news()
        return True
