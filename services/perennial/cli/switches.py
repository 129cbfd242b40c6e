"""`perennial pause`, `cancel`, `kill` and `resume`."""

import asyncio
from contextlib import suppress

from perennial.cli.terminal import notice, one_line, say
from perennial.client import Client
from perennial.client.connection import OBEY_SECONDS
from perennial.client.whom import Whom, scope_of
from perennial.core.errors import PerennialError
from perennial.core.events import Action
from perennial.core.switches import stop_by
from perennial.history.reader import NotFound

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
    try:
        async with asyncio.timeout(OBEY_SECONDS):  # Its first message may be on its way.
            while True:
                with suppress(NotFound):
                    summary = await client.agent(agent)
                    break
                await asyncio.sleep(0.1)
    except TimeoutError:
        lasts = f" The {action} holds for one that gets this ID, until `perennial resume`."
        raise PerennialError(f"There is no agent {agent}." + lasts * (action in ("pause", "kill"))) from None
    if action == "resume" and summary.status in ("paused", "killed"):
        notice(one_line(f"It is still {summary.status}. {summary.reason}", 500))
