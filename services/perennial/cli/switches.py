"""`perennial pause`, `cancel`, `kill` and `resume`."""

import asyncio
import time
from contextlib import suppress

from perennial.cli.terminal import notice, one_line, say
from perennial.client import Client
from perennial.client.whom import Whom, scope_of
from perennial.core.errors import NotFound, PerennialError
from perennial.core.events import Action
from perennial.core.switches import stop_by
from perennial.history.directory import Summary

_ARRIVAL_SECONDS = 3  # An agent's first message may be on its way.
_DONE = {"pause": "Paused", "cancel": "Cancelled the turns of", "kill": "Killed", "resume": "Resumed"}


async def throw(
    action: Action, agent: str | None, whom: Whom, why: str, by: str | None, discard: bool = False
) -> None:
    scope = scope_of(agent, whom)
    async with Client() as client:
        # Nothing comes before the switch, which must work with Redis down and with no executor.
        options = {"discard": discard} if action == "resume" else {}
        is_confirmed = await getattr(client, action)(agent, why=why, by=by, **options, **whom)
        say(f"{_DONE[action]} {agent or scope}.")
        if not is_confirmed:
            notice(
                "Kafka has the switch, and it holds. Executors have not yet confirmed that they have recorded it."
            )
        elif named := agent or whom.get("tree"):
            await _report_on(client, named, action)
        if action == "resume" and not agent:
            for other in await client.switches():
                notice(one_line(f"Still in force for {other.scope}: {stop_by(other).reason}", 500))


async def _report_on(client: Client, agent: str, action: Action) -> None:
    if not (summary := await _once_there(client, agent)):
        lasts = f" The {action} holds for one that gets this ID, until `perennial resume`."
        raise PerennialError(f"There is no agent {agent}." + lasts * (action in ("pause", "kill")))
    if action == "resume" and summary.status in ("paused", "killed"):
        notice(one_line(f"It is still {summary.status}. {summary.reason}", 500))


async def _once_there(client: Client, agent: str) -> Summary | None:
    """A look is never cut short, or a slow server would pass for a missing agent."""
    deadline = time.monotonic() + _ARRIVAL_SECONDS
    while True:
        is_last = time.monotonic() >= deadline
        with suppress(NotFound):
            return await client.agent(agent)
        if is_last:
            return None
        await asyncio.sleep(0.1)
