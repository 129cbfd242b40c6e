"""Notices as messages to an agent."""

from typing import Annotated, ClassVar

import orjson
from pydantic import AfterValidator, Field

from perennial.core.ids import check_agent
from perennial.core.messages import InboxMessage, Notice
from perennial.log.kafka import Kafka
from perennial.log.sender import Refused
from perennial.supervisor.notices.channel import ChannelTable
from perennial.webhooks import Undelivered

_MAX_EVENTS = 100  # So that a digest fits in a message's `data`.


class Inbox(ChannelTable):
    kind: ClassVar = "inbox"

    agent: Annotated[str, AfterValidator(check_agent)]
    definition: Annotated[str, Field(pattern="^[^/]*$"), AfterValidator(check_agent)] | None = None

    @property
    def wants(self) -> ChannelTable:
        return self

    async def deliver(self, notice: Notice, kafka: Kafka) -> None:
        data = notice.model_dump(include={"kind", "scope", "agent"}) | {"events": notice.events[:_MAX_EVENTS]}
        message = InboxMessage(
            id=notice.id,
            text=notice.text,
            data=orjson.dumps(data).decode(),
            definition=self.definition,
            source="supervisor",
            mode="follow_up",
            sent_at=notice.time,
        )
        try:
            await kafka.send(
                kafka.topics.inbox, self.agent.encode(), message, kafka.topics.partition_of(self.agent)
            )
        except Refused as error:
            raise Undelivered(str(error)) from None
