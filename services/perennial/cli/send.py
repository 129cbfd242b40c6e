"""`perennial send`."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from perennial.cli.terminal import notice, say_json, write
from perennial.client import Client
from perennial.core.errors import NotFound, PerennialError, Unavailable
from perennial.tasks import first_of, now_ms

_UNTAKEN_SECONDS = 3


async def send(agent: str, message: dict[str, Any], wait: bool, timeout: float | None, as_json: bool) -> None:
    if wait and message["mode"] == "note":
        raise PerennialError("A note does not wake the agent, so there is no answer to --wait for.")
    if wait and message["deliver_at"]:
        raise PerennialError("Give only one of --wait and --at.")
    if not (message["text"] or message["attachments"] or message["data"] is not None):
        raise PerennialError("The text is empty, so nothing was sent.")
    async with Client() as client:
        sent = {"agent": agent, "id": await client.send(agent, **message)}

        async def answer() -> None:
            sent["answer"] = await client.answer(agent, sent["id"], timeout=timeout)

        if wait:
            await first_of(answer(), _report_delays(client, agent))
    if as_json:
        say_json(sent)
    else:
        write(sent.get("answer", sent["id"]))


async def why_delayed(client: Client, agent: str, waited: float) -> str:
    """Why a message that was sent `waited` seconds ago has no answer yet, if it is not just work."""
    with suppress(Unavailable):
        with suppress(NotFound):
            summary = await client.agent(agent)
            if summary.status != "idle":
                return summary.reason and f"{agent} is {summary.status}. {summary.reason}"
            if summary.time > now_ms() - waited * 1000:  # It has just answered.
                return ""
        if waited > _UNTAKEN_SECONDS:
            return "Kafka has the message, but no executor has taken it yet. Is one running?"
    return ""


async def _report_delays(client: Client, agent: str) -> None:
    began, last = time.monotonic(), ""
    while True:
        await asyncio.sleep(0.25)
        if (reason := await why_delayed(client, agent, time.monotonic() - began)) and reason != last:
            notice(last := reason)
