"""How many agents there are, and what they are doing."""

from collections import Counter

from perennial.core.ids import tenant_of
from perennial.history.reader import History
from perennial.telemetry.metrics import NONE, Gauge, Labels

AGENTS = Gauge("agents", "Agents, by their status in `perennial ls`.", "tenant", "definition", "status")
WAITING = Gauge("waiting_messages", "Messages that agents have yet to read.", "tenant", "definition")


async def look(history: History, partitions: list[int]) -> None:
    agents, waiting = Counter[Labels](), Counter[Labels]()
    for partition in partitions:
        for agent in await history.summaries(partition):
            whose = tenant_of(agent.id) or NONE, agent.definition or NONE
            agents[*whose, agent.status] += 1
            waiting[whose] += agent.waiting
    AGENTS.show(agents)
    WAITING.show(waiting)
