"""How fast agents have spent in the last few minutes, and who has been messaging them."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from perennial.core.errors import Unavailable
from perennial.core.events import Event, MessageReceived
from perennial.core.messages import Spending
from perennial.core.scopes import scopes_of
from perennial.core.text import shorten
from perennial.ledger.book import Account
from perennial.ledger.spenders import LEADERS, Board, Pace, ranked
from perennial.supervisor.recent import Recent
from perennial.tasks import now_ms

MINUTE_MS = 60_000
WINDOW_MS = 5 * MINUTE_MS
POST_SECONDS = 2
MAX_AGENTS, MAX_SOURCES, MAX_POSTED = 5000, 10, 200
NAMED = 3


@dataclass(slots=True)
class _Minute:
    began: int
    usd: float = 0.0
    tokens: int = 0
    steps: int = 0
    sources: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class _Activity:
    definition: str | None
    scopes: list[str]
    minutes: list[_Minute]


class Paces:
    """Those of one partition's agents."""

    def __init__(self) -> None:
        self._agents: Recent[_Activity] = Recent(MAX_AGENTS)

    def see(self, event: Event, account: Account) -> None:
        if type(event.body) is MessageReceived:
            sources, name = self._minute(event, account).sources, shorten(event.body.source or "unnamed", 200)
            name = name if name in sources or len(sources) < MAX_SOURCES else "others"
            sources[name] = sources.get(name, 0) + 1
        elif event.steps or event.usage:
            minute = self._minute(event, account)
            minute.steps += event.steps
            if usage := event.usage:
                minute.usd += usage.usd or 0.0
                minute.tokens += usage.input_tokens + usage.output_tokens

    def leaders(self, scope: str, now: int) -> list[Pace]:
        if scope.startswith("agent:"):
            agents = [scope.removeprefix("agent:")]
        else:
            agents = [agent for agent, activity in self._agents.items() if scope in activity.scopes]
        return list(map(self._with_sources, self._ranked(agents, now)[:LEADERS]))

    def leaders_of_all_scopes(self, now: int) -> list[Pace]:
        """The partition's leaders, and then the first few of each scope that agents share."""
        leaders: list[Pace] = []
        places: Counter[str] = Counter()
        for pace in self._ranked(list(self._agents), now):
            shared = pace.scopes[2:]
            if len(leaders) < LEADERS or any(places[scope] < NAMED for scope in shared):
                places.update(shared)
                leaders.append(pace)
        return list(map(self._with_sources, leaders[:MAX_POSTED]))

    def _minute(self, event: Event, account: Account) -> _Minute:
        activity = self._agents.get(event.agent)
        if not activity or activity.definition != account.definition:
            scopes = scopes_of(event.agent, account.definition, account.ancestors)
            activity = _Activity(account.definition, scopes, activity.minutes if activity else [])
        minutes = self._agents.keep(event.agent, activity).minutes
        if not minutes or event.time - minutes[-1].began >= MINUTE_MS:
            minutes[:] = *minutes[-4:], _Minute(event.time)
        return minutes[-1]

    def _ranked(self, agents: list[str], now: int) -> list[Pace]:
        return ranked(pace for agent in agents if (pace := self._pace(agent, now)))

    def _pace(self, agent: str, now: int) -> Pace | None:
        """Over the time since its first minute in the window, so that a runaway shows at once."""
        if not (activity := self._agents.get(agent)):
            return None
        minutes = activity.minutes
        while minutes and minutes[0].began < now - WINDOW_MS:
            del minutes[0]
        if not minutes:
            del self._agents[agent]
            return None
        usd = tokens = steps = 0.0
        for minute in minutes:
            usd, tokens, steps = usd + minute.usd, tokens + minute.tokens, steps + minute.steps
        span = max((now - minutes[0].began) / MINUTE_MS, 1)
        pace = Pace(agent, activity.definition, usd / span, tokens / span, steps / span, (), activity.scopes)
        return pace if tokens or steps else None

    def _with_sources(self, pace: Pace) -> Pace:
        sources: Counter[str] = Counter()
        for minute in self._agents[pace.agent].minutes:
            sources.update(minute.sources)
        return pace._replace(sources=sources.most_common(NAMED))


class Spenders:
    """The whole fleet's: `ours` by partition, and what other supervisors last posted. Asking waits for nothing."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._posted: dict[int, list[Pace]] = {}
        self.ours: dict[int, Paces] = {}

    def fastest(self, scope: str) -> tuple[Spending, ...]:
        ours = (paces.leaders(scope, now_ms()) for paces in self.ours.values())
        theirs = (paces for partition, paces in self._posted.items() if partition not in self.ours)
        leaders = ranked(pace for pace in chain(*ours, *theirs) if scope in pace.scopes)
        return tuple(pace.spending() for pace in leaders[:NAMED])

    async def share(self) -> None:
        while True:
            posted = {}
            with suppress(Unavailable):
                for partition, paces in list(self.ours.items()):
                    await self._board.post(partition, paces.leaders_of_all_scopes(now_ms()))
                posted = await self._board.read()
            self._posted = posted
            await asyncio.sleep(POST_SECONDS)
