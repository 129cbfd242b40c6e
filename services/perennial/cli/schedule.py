"""`perennial schedule`."""

from dataclasses import asdict
from typing import Any

from perennial.authoring.schedule import Schedule
from perennial.cli.table import print_table
from perennial.cli.terminal import notice, one_line, say_json, write
from perennial.client import Client
from perennial.client.schedules import Timer
from perennial.core.errors import PerennialError
from perennial.core.text import instant


async def schedule(
    agent: str,
    name: str | None,
    text: str | None,
    rule: dict[str, Any],
    definition: str | None,
    remove: bool,
    as_json: bool,
) -> None:
    sets = bool(text or rule["cron"] or rule["every"])
    if (sets or remove or name) and not (name and sets != remove):
        raise PerennialError(
            "Give a NAME with either a TEXT and --cron or --every, or --remove. Give none to list."
        )
    if as_json and name:
        raise PerennialError("--json is for listing timers. Leave it out to change one.")
    wanted = Schedule(name, text or "", **rule) if name and sets else None
    async with Client() as client:
        if wanted:
            at = await client.schedule(agent, wanted, definition=definition)
            write(f"{name} first fires at {instant(at)}.")
        elif name:
            await client.cancel_timer(agent, name)
            write(f"{name} is removed.")
        else:
            _show(agent, await client.timers(agent), as_json)


def _show(agent: str, timers: list[Timer], as_json: bool) -> None:
    if as_json:
        say_json([asdict(timer) for timer in timers])
    elif timers:
        rows = [
            [one_line(t.name, 80), instant(t.at), t.recurs or "once", t.owner, one_line(t.text, 80)]
            for t in timers
        ]
        print_table(["NAME", "NEXT", "RECURS", "SET BY", "TEXT"], "<<<<<", rows)
    else:
        notice(f"{agent} has no timers.")
