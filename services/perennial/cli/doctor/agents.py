"""The check for agents that are not getting on."""

from collections import Counter

from perennial.cli.doctor.finding import Finding
from perennial.cli.terminal import counted, one_line
from perennial.client import Client

_LISTED = 5


async def stuck() -> Finding:
    async with Client() as client:
        agents = await client.agents()
    counts = Counter(agent.status for agent in agents)
    tally = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    headline = f"{counted(len(agents), 'agent')}: {tally}." if agents else "None yet."
    if not (waiting := [agent for agent in agents if agent.status in ("held", "parked")]):
        return Finding("ok", headline)
    lines = [f"{agent.id} is {agent.status}. {one_line(agent.reason, 300)}" for agent in waiting[:_LISTED]]
    advice = "A held agent goes on once its cause is fixed. `perennial ls` shows every reason."
    return Finding("warning", "\n".join([headline, *lines]), advice)
