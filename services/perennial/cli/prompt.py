"""`perennial prompt`."""

import json

from perennial.cli.terminal import one_line, say, say_json, write
from perennial.client import Client
from perennial.core.errors import PerennialError

_STYLES = {"system": "bold", "user": "bold green", "assistant": "bold magenta", "tool": "bold cyan"}


async def prompt(agent: str, at: str | None, as_json: bool) -> None:
    async with Client() as client:
        request = await client.prompt(agent if at is None else await _event(client, agent, at))
    if as_json:
        say_json(request)
        return
    from perennial.testing.prompt import Prompt  # It reads both APIs' requests, and is slow to import.

    view = Prompt(json.dumps(request).encode())
    say(("model ", "dim"), view.model, ("\ntools ", "dim"), ", ".join(view.tools) or "none")
    for message in view.messages:
        say((f"\n{message.role}", _STYLES.get(message.role, "bold")))
        if message.text:
            write(message.text)
        for call in message.calls:
            say((f"→ {call.name}({call.arguments})", "cyan"))
        for image in message.images:
            say((f"[image {one_line(image, 60)}]", "dim"))


async def _event(client: Client, agent: str, at: str) -> str:
    """`at` as an event ID. A fork's events include those that it inherits, under its ancestors' IDs."""
    owner, _, seq = at.rpartition("@")
    if owner in ("", agent):
        return f"{agent}@{seq}"
    reference = f"{agent}@{seq}"
    after = int(seq) - 1 if seq.isdecimal() else 0
    if at not in [event.id async for event in client.events(reference, after=after)]:
        raise PerennialError(f"{at} is not in the trajectory of {agent}. See `perennial log {agent}`.")
    return at
