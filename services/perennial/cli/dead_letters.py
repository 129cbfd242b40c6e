"""`perennial dead-letters` and `replay`."""

from dataclasses import asdict

from perennial.cli.table import ago, print_table
from perennial.cli.terminal import notice, one_line, say_json, write
from perennial.client import Client
from perennial.core.text import clean
from perennial.tasks import now_ms


async def dead_letters(id: str | None, as_json: bool) -> None:
    async with Client() as client:
        if id is not None:
            value = clean(await client.dead_letter(id))
            (say_json if as_json else write)(value)
            return
        letters, now = await client.dead_letters(), now_ms()
    if as_json:
        say_json([asdict(each) for each in letters])
    elif letters:
        rows = [
            (each.id, ago(each.time, now), one_line(each.key, 60) or "-", one_line(each.reason, 500))
            for each in letters
        ]
        print_table(("ID", "REFUSED", "KEY", "REASON"), "<><<", rows)
    else:
        notice("There are no dead letters.")


async def replay(id: str, agent: str | None, text: str | None) -> None:
    async with Client() as client:
        write(await client.replay(id, agent=agent, text=text))
