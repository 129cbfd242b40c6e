"""`perennial fork`."""

from perennial.cli.terminal import write
from perennial.client import Client


async def fork(origin: str, new: str, model: str | None, continues: bool, message: str | None) -> None:
    async with Client() as client:
        # A message starts a turn itself. Continuing as well would call the model before it had the message.
        write(await client.fork(origin, new, model=model, continues=continues and not message))
        if message:
            await client.send(new, message)
