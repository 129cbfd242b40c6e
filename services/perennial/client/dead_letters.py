"""Records that no agent could take: listing them, and sending them again."""

from contextlib import suppress

from perennial.client.connection import Connection
from perennial.client.references import check_agent
from perennial.client.register import Filed, Letter
from perennial.core import ids
from perennial.core.errors import NotFound, PerennialError
from perennial.core.messages import InboxMessage
from perennial.log.codec import Undecodable, is_framed
from perennial.log.inbox import check_message, read_fields


class DeadLetters(Connection):
    async def dead_letters(self) -> list[Letter]:
        """Newest first."""
        letters = (each.letter for each in (await self._backend.register.letters()).values())
        return sorted(filter(self._shows, letters), key=lambda each: (each.time, each.id), reverse=True)

    async def dead_letter(self, id: str) -> bytes:
        """Its value, as it was sent."""
        return await self._value(await self._find(id))

    async def replay(self, id: str, *, agent: str | None = None, text: str | None = None) -> str:
        """Send it again, or to another `agent`, or `text` in its place. Returns the message's ID.

        That is the same each time, so a second replay is dropped.
        """
        mended = None if text is None else check_message({"text": text}, from_json=False)
        return (await self._replay(id, agent, mended))[1]

    async def _replay(self, id: str, agent: str | None, message: InboxMessage | None) -> tuple[str, str]:
        filed = await self._find(id)
        if filed.letter.topic != self._kafka.topics.inbox and not (agent and message):
            raise PerennialError(
                f"It came from {filed.letter.topic}. Produce it there again, or name both an agent and a message."
            )
        try:
            agent = check_agent(agent or filed.letter.key)
        except PerennialError as error:
            raise PerennialError(f"Name the agent that it is for. {error}") from None
        if not message:
            raw = await self._value(filed)
            try:
                message = check_message(await read_fields(self._kafka.codec, raw), not is_framed(raw))
            except Undecodable as error:
                raise PerennialError(f"It would be refused again, so mend it. {error}") from None
        message_id = message.id or f"replay:{id}"
        await self._deliver(agent, message.model_copy(update={"id": message_id}))
        return agent, message_id

    async def _find(self, id: str) -> Filed:
        if not (filed := (await self._backend.register.letters()).get(id)) or not self._shows(filed.letter):
            raise NotFound(f"There is no dead letter {id[:100]!r}. See `perennial dead-letters`.")
        return filed

    async def _value(self, filed: Filed) -> bytes:
        with suppress(ValueError):  # Its key need not be an ID.
            if (await self._history.state(ids.check_agent(filed.letter.key))).erased:
                raise PerennialError(f"{filed.letter.key} has been erased.")
        return await self._backend.register.value(filed, self._keyring.plain)

    def _shows(self, letter: Letter) -> bool:
        return self._reach.has_agent(letter.key)
