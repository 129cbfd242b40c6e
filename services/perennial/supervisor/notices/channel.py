"""Where notices go."""

import logging
from typing import Annotated, ClassVar, Protocol, get_args

from pydantic import Field

from perennial.core.messages import Notice
from perennial.log.kafka import Kafka
from perennial.supervisor.notices.wording import Kind
from perennial.supervisor.table import OneOrMore, Table, Word

log = logging.getLogger("perennial.notices")


class Undelivered(Exception):
    """Its text holds no URL and no secret. If it is `final`, the receiver will never take this notice."""

    def __init__(self, why: str, final: bool = False, retry_after: float = 0) -> None:
        super().__init__(why)
        self.final, self.retry_after = final, retry_after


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
