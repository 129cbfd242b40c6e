"""`perennial ls`."""

from dataclasses import asdict
from fnmatch import fnmatchcase

from perennial.cli.narration import dollars
from perennial.cli.table import ago, print_table
from perennial.cli.terminal import notice, one_line, say_json
from perennial.client import Client
from perennial.core.switches import stop_by
from perennial.history.directory import Summary
from perennial.tasks import now_ms

_HEADINGS = ("ID", "STATUS", "DEFINITION", "EVENTS", "TOKENS", "COST", "ACTIVE")
_STYLES = {"idle": "dim", "working": "green", "killed": "red", "parked": "red", "erased": "dim"}


async def ls(pattern: str, status: str | None, definition: str | None, as_json: bool) -> None:
    async with Client() as client:
        everyone = await client.agents()
        for switch in () if as_json else await client.switches():
            if not switch.scope.startswith("agent:"):  # An idle agent hears of it only when it wakes.
                notice(one_line(stop_by(switch).reason, 500))
    agents = [
        agent
        for agent in everyone
        if fnmatchcase(agent.id, pattern)
        and status in (None, agent.status)
        and definition in (None, agent.definition)
    ]
    if as_json:
        say_json([asdict(agent) for agent in agents])
    elif agents:
        _print_table(agents)
    else:
        notice(
            "No agent matches."
            if everyone
            else "There are no agents yet. `perennial send ID TEXT` makes one."
        )


def _print_table(agents: list[Summary]) -> None:
    rows, now = [], now_ms()
    for agent in agents:
        style = _STYLES.get(agent.status, "yellow")
        counts = f"{agent.seq:,}", f"{agent.tokens:,}", dollars(agent.usd) if agent.usd else "-"
        reason = one_line(agent.reason, 500), style
        rows.append(
            (agent.id, (agent.status, style), agent.definition or "-", *counts, ago(agent.time, now), reason)
        )
    print_table((*_HEADINGS, "REASON" * any(agent.reason for agent in agents)), "<<<>>>><", rows)
