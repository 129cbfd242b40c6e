"""Whether a watchdog may throw a switch. The control topic is the memory, so the answer outlives a restart."""

from typing import Literal

from confluent_kafka import Message

from perennial.core.events import Switch
from perennial.core.rules import strictest
from perennial.log.control import Controls, key_of
from perennial.log.kafka import Kafka
from perennial.log.tail import Feed

ISSUER = "watchdog"
LATE_MS = 600_000

Ruling = Literal["throw", "thrown", "resumed", "late"]


class Switchboard(Controls):
    """The rules, and when each was written."""

    def __init__(self, kafka: Kafka, feed: Feed) -> None:
        super().__init__(kafka, feed)
        self._written: dict[bytes, int] = {}

    def rule_on(self, switch: Switch, cause: int, grace_ms: float, now: int) -> Ruling:
        """`cause` is the time of the alarm. After `throw`, the caller must."""
        key, resumed = key_of(switch, ISSUER), self.resumed_at(switch.scope)
        stop = strictest(sorted(self.rules.switches.get(switch.scope, {}).values()))
        if stop and stop.action in ("kill", switch.action):
            return "thrown"
        if resumed and cause < resumed + grace_ms:
            return "resumed"
        if cause <= self._written.get(key, 0):
            return "thrown"
        if now - cause > LATE_MS:
            return "late"
        self._written[key] = now
        return "throw"

    def resumed_at(self, scope: str) -> int:
        switches = self.rules.switches.get(scope, {}).items()
        return max((self._written[key] for key, (_, each) in switches if each.action == "resume"), default=0)

    async def _apply(self, records: list[Message]) -> None:
        self._written |= {record.key() or b"": record.timestamp()[1] for record in records}
        await super()._apply(records)
