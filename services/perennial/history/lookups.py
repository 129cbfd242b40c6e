"""Looking agents up in one partition's projection, one by one. Those that are asked for together share a request."""

import asyncio

from perennial.history.projection import Projection, Stored


class Lookups:
    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self._gathering: tuple[list[str], asyncio.Task[list[Stored]]] | None = None

    async def of(self, agent: str) -> Stored:
        if not self._gathering:
            agents: list[str] = []
            self._gathering = agents, asyncio.create_task(self._ask(agents))
            # All who wait for it may have been cancelled by the time that it fails.
            self._gathering[1].add_done_callback(lambda task: task.cancelled() or task.exception())
        agents, answer = self._gathering
        place = len(agents)
        agents.append(agent)
        return (await asyncio.shield(answer))[place]

    async def _ask(self, agents: list[str]) -> list[Stored]:
        # Nobody joins once it is sent, so nobody gets an answer older than their question.
        self._gathering = None
        return await self._projection.agents(agents, 0)
