"""What an agent's steps need of its history. It is read once, when first needed, and then kept current."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable

from perennial.core.askers import Askers
from perennial.core.builtins.script import Legs
from perennial.core.events import DefinitionChanged, Event, Unreadable
from perennial.core.fold import next_event
from perennial.core.prompt import Conversation
from perennial.core.state import State
from perennial.executor.tracing.turns import Turns
from perennial.tasks import patiently

ReadEvents = Callable[[str, int, int], AsyncIterator[Event]]

# Events that no step has asked for yet are kept up to this many, and otherwise read back.
_RECENT = 256


class Transcript:
    __slots__ = (
        "_agent",
        "_askers",
        "_read",
        "_reading",
        "_recent",
        "_recent_bytes",
        "_seq",
        "_since",
        "_unread_definition",
        "conversation",
        "legs",
        "turns",
        "unreadable",
    )

    def __init__(self, state: State, read: ReadEvents, traced: bool = False) -> None:
        self.conversation = Conversation()
        self._askers, self.legs = Askers(), Legs()
        self.turns = Turns() if traced else None
        self.unreadable: str | None = None
        self._agent, self._read = state.agent, read
        self._seq = self._recent_bytes = self._since = self._unread_definition = 0
        self._recent: deque[Event] = deque(maxlen=_RECENT)
        self._reading = asyncio.Lock()

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""
        return self.conversation.size + 2000 * len(self._recent) + self._recent_bytes

    def add(self, event: Event, size: int = 0) -> None:
        self._recent_bytes = size + (self._recent_bytes if self._recent else 0)
        self._recent.append(event)

    async def reach(self, state: State, deployed: DefinitionChanged | None = None) -> None:
        """Take in the lineage up to this state, as far back as its prompt goes.

        If the agent's definition is the `deployed` one, that spares a search for its event, which may be months old.
        """
        if not self._since:
            *definition, (self._since, _) = state.is_made_of
            self._seq, self._unread_definition = self._since - 1, definition[0][0] if definition else 0
            self.conversation = Conversation(state.memory)
            if definition and deployed and deployed.digest == state.digest:
                self.conversation.add(next_event(state, deployed, state.time))
                self._unread_definition = 0
        while self._seq < (seq := state.seq):
            if self._unread_definition or not self._recent or self._recent[0].seq > self._seq + 1:
                async with self._reading:
                    await patiently(lambda: self._read_back(seq))
            elif (event := self._recent.popleft()).seq > self._seq:
                self._follow(event)

    async def askers(self, state: State) -> Askers:
        """A long turn's first messages can lie further back than its prompt goes."""
        await self.reach(state)
        if state.asked_since >= self._since:
            return self._askers

        async def read() -> Askers:
            askers = Askers()
            async for event in self._read(self._agent, state.asked_since, state.seq):
                askers.follow(event)
            return askers

        return await patiently(read)

    async def _read_back(self, seq: int) -> None:
        if at := self._unread_definition:
            async for event in self._read(self._agent, at, at):
                self.conversation.add(event)
            self._unread_definition = 0
        last = min(seq, self._recent[0].seq - 1) if self._recent else seq
        async for event in self._read(self._agent, self._seq + 1, last):
            self._follow(event)

    def _follow(self, event: Event) -> None:
        self._seq = event.seq
        if type(event.body) is Unreadable:
            self.unreadable = event.body.reason
        if not self.unreadable:
            self.conversation.add(event)
            self._askers.follow(event)
            self.legs.follow(event)
            if self.turns:
                self.turns.follow(event)
