"""`perennial erase`."""

import sys

from perennial.cli.terminal import counted, notice, say
from perennial.client import Client
from perennial.client.erasure import Erasure
from perennial.core.errors import PerennialError
from perennial.core.text import instant


async def plan(agent: str | None, tenant: str | None) -> Erasure:
    async with Client() as client:
        erasure = await client.erasure(agent, tenant=tenant)
    computers = f" and {counted(len(erasure.computers), 'computer')}" * bool(erasure.computers)
    say(f"This erases {counted(len(erasure.agents), 'agent')}{computers}, for good:")
    for each in erasure.agents:
        say(f"  {each}")
    if agent and len(erasure.agents) > 1:
        say("Forks and children share one key with their root, so they go together.")
    for each in erasure.shared_computers:
        notice(f"It leaves the shared computer {each}. `sandboxd rm --erase {each}` takes that.")
    for each in erasure.unsealed:
        notice(f"It leaves {each}, which was created before encryption was on.")
    return erasure


def confirm(name: str) -> None:
    if not sys.stdin.isatty():
        raise PerennialError("Nothing was erased. Add --yes to go ahead.")
    say(f"Type {name} to go ahead:")
    if sys.stdin.readline().strip() != name:
        raise PerennialError("Nothing was erased.")


async def erase(erasure: Erasure, why: str, by: str | None) -> None:
    async with Client() as client:
        copies = await client.erase(erasure, why=why, by=by)
    say(f"Erased {counted(len(erasure.agents), 'agent')}. Kafka still has copies of their messages:")
    for topic, gone in copies.items():
        say(
            f"  {topic}: " + (f"gone by {instant(gone)}" if gone else "kept for ever, as it has no retention")
        )
    if erasure.unsealed:
        raise PerennialError(f"{counted(len(erasure.unsealed), 'agent')} could not be erased.")
