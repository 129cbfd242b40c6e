"""`perennial pause`, `cancel`, `kill` and `resume`."""

import asyncio
from contextlib import suppress

from perennial.cli.terminal import notice, say
from perennial.client import Client
from perennial.client.whom import Whom, scope_of
from perennial.core.errors import PerennialError, Unavailable
from perennial.core.events import Action, Switched
from perennial.history.directory import Summary
from perennial.history.reader import NotFound

_DONE = {"pause": "Paused", "cancel": "Cancelled the turns of", "kill": "Killed", "resume": "Resumed"}
_WAIT_SECONDS = 3


async def throw(
    action: Action, agent: str | None, whom: Whom, why: str, by: str | None, discard: bool = False
) -> None:
    scope = scope_of(agent, whom)
    async with Client() as client:
        # Nothing comes before the switch, which must work with Redis down and with no executor.
        options = {"discard": discard} if action == "resume" else {}
        await getattr(client, action)(agent, why=why, by=by, **options, **whom)
        say(f"{_DONE[action]} {agent or scope}.")
        with suppress(Unavailable, TimeoutError):
            if named := agent or whom.get("tree"):
                await _report(client, named, action)
        if action == "resume":
            for other in await client.switches() if not agent else ():
                notice(f"A {other.action} of {other.scope} is still in force.")


async def _report(client: Client, agent: str, action: Action) -> None:
    """Give its executor a moment, so that the next command sees the result."""
    summary: Summary | None = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_SECONDS):
            while not (summary and await _has_obeyed(client, summary, action)):
                await asyncio.sleep(0.05)
                with suppress(NotFound):
                    summary = await client.agent(agent)
    if not summary:
        lasts = f" The {action} holds for one that gets this ID, until `perennial resume`."
        with suppress(NotFound):
            await asyncio.wait_for(client.agent(agent), _WAIT_SECONDS)
            return
        raise PerennialError(f"There is no agent {agent}." + lasts * (action in ("pause", "kill")))
    if action == "resume" and summary.status in ("paused", "killed"):
        notice(f"It is still {summary.status}. {summary.reason}")


async def _has_obeyed(client: Client, summary: Summary, action: Action) -> bool:
    if action in ("pause", "kill"):
        return summary.status == "killed" or (summary.status, action) == ("paused", "pause")
    recent = [event.body async for event in client.events(summary.id, after=max(summary.seq - 100, 0))]
    last = next((body.switch.action for body in reversed(recent) if isinstance(body, Switched)), None)
    return summary.status == "idle" or (last == action and summary.status != "parked")
