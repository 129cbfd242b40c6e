"""`perennial log`."""

from contextlib import aclosing
from datetime import datetime

from perennial.cli.narration import describe
from perennial.cli.terminal import notice, say, say_json
from perennial.client import Client
from perennial.client.export import json_form
from perennial.core.errors import NotFound
from perennial.core.events import Event


async def log(agent: str, follow: bool, tail: int | None, as_json: bool) -> None:
    show = _show_json if as_json else _show_line
    async with Client() as client:
        try:
            last = (await client.agent(agent)).seq
        except NotFound:
            if not follow:
                raise
            notice(f"There is no agent {agent} yet. Waiting for it.")
            last = 0
        after = 0 if tail is None else max(last - tail, 0)
        if not follow:
            async for event in client.events(agent, after=after):
                show(event)
            return
        async with aclosing(client.follow(agent, after=after)) as stream:
            async for item in stream:
                if isinstance(item, Event):
                    show(item)


def _show_line(event: Event) -> None:
    time = datetime.fromtimestamp(event.time / 1000)
    say((f"{time:%m-%d %H:%M:%S} ", "dim"), f"{event.agent}@{event.seq:<3} ", *describe(event))


def _show_json(event: Event) -> None:
    say_json(json_form(event))
