"""`perennial ls`."""

from dataclasses import asdict
from fnmatch import fnmatchcase

from perennial.cli.narration import dollars
from perennial.cli.terminal import Part, notice, one_line, say, say_json
from perennial.client import Client
from perennial.history.directory import Summary
from perennial.tasks import now_ms

_HEADINGS = ("ID", "STATUS", "DEFINITION", "EVENTS", "TOKENS", "COST", "ACTIVE")
_ALIGNMENTS = "<<<>>>>"
_STYLES = {"idle": "dim", "working": "green", "retrying": "yellow", "held": "yellow", "parked": "red"}


async def ls(pattern: str, status: str | None, definition: str | None, as_json: bool) -> None:
    async with Client() as client:
        everyone = await client.agents()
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
    """One line an agent, however narrow the terminal, so that grep and awk work."""
    rows = [_cells(agent) for agent in agents]
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]

    def padded(cells: tuple[str, ...]) -> list[str]:
        return [
            f"{cell:{align}{width}}" for cell, align, width in zip(cells, _ALIGNMENTS, widths, strict=True)
        ]

    say(("  ".join(padded(_HEADINGS)) + "  REASON" * any(agent.reason for agent in agents), "bold"))
    for agent, row in zip(agents, rows, strict=True):
        id, status, *rest = padded(row)
        style = _STYLES[agent.status]
        reason: Part = (f"  {one_line(agent.reason, 500)}".rstrip(), style)
        say(f"{id}  ", (f"{status}  ", style), "  ".join(rest), reason)


def _cells(agent: Summary) -> tuple[str, ...]:
    counts = f"{agent.seq:,}", f"{agent.tokens:,}", dollars(agent.usd) if agent.usd else "-"
    return agent.id, agent.status, agent.definition or "-", *counts, _ago(agent.time)


def _ago(time: int) -> str:
    seconds = max(now_ms() - time, 0) // 1000
    for unit, length in ("d", 86_400), ("h", 3600), ("m", 60):
        if seconds >= length:
            return f"{seconds // length}{unit} ago"
    return f"{seconds}s ago"
