"""Where notices go."""

import logging
from typing import Annotated, ClassVar, Protocol, get_args

from pydantic import Field

from perennial.core.messages import Notice
from perennial.log.kafka import Kafka
from perennial.supervisor.notices.wording import Kind
from perennial.supervisor.table import OneOrMore, Table, Word

log = logging.getLogger("perennial.notices")


class ChannelTable(Table):
    kinds: Annotated[list[Annotated[Kind, Word]], OneOrMore] = Field(list(get_args(Kind)))
    per_minute: int = Field(20, ge=1, le=60_000)


class Channel(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def wants(self) -> ChannelTable: ...

    async def deliver(self, notice: Notice, kafka: Kafka) -> None:
        """Raises Undelivered."""


class Log:
    kind: ClassVar = "log"
    wants: ClassVar = ChannelTable(per_minute=600)

    async def deliver(self, notice: Notice, kafka: Kafka) -> None:
        log.warning("%s", notice.text)
