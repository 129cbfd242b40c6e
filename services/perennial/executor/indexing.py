"""Keeping the search index of agents with memory close behind their histories, so that a search has little to add."""

import asyncio
import logging

from perennial.core.errors import PerennialError
from perennial.core.state import State
from perennial.history.search import Search

log = logging.getLogger(__name__)

# In events. Beyond `_MOST_WAITING` agents, the rest are left to their next search.
EVERY = 1024
_MOST_WAITING = 1000


class Indexing:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._waiting: dict[str, State] = {}

    def note(self, state: State) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting[state.agent] = state

    async def run(self) -> None:
        while True:
            waiting, self._waiting = self._waiting, {}
            await asyncio.sleep(0.5)  # By then Redis has their events.
            for state in waiting.values():
                try:
                    await self._search.prepare(state)
                except PerennialError as error:
                    log.debug("%s was not indexed. %s", state.agent, error)
