"""What the gateway mounts: it answers webhooks, copies topics, and follows changes to the files and secrets."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import orjson

from perennial.core.errors import PerennialError, Unavailable
from perennial.core.messages import InboxMessage
from perennial.core.rules import Rules
from perennial.core.text import clean
from perennial.documents.records import Received
from perennial.documents.trigger import Trigger
from perennial.log.kafka import Kafka
from perennial.settings import Settings
from perennial.tasks import in_thread
from perennial.triggers.catalog import Catalog
from perennial.triggers.occurrence import Unusable
from perennial.triggers.rules import route
from perennial.triggers.topics import Copier
from perennial.triggers.vendors import VENDORS
from perennial.triggers.vendors.vendor import Challenge, Request, mac

log = logging.getLogger(__name__)

REFRESH_SECONDS = 1.0
_MAX_UNACKNOWLEDGED_BYTES = 64 << 20


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


class _Hook(NamedTuple):
    trigger: Trigger
    keys: list[Any]


class Triggers:
    MAX_BYTES = 4 << 20

    def __init__(self, settings: Settings, kafka: Kafka, rules: Rules | None) -> None:
        self._settings, self._kafka = settings, kafka
        self._catalog = Catalog(settings.triggers, kafka.topics, Received(rules, settings) if rules else None)
        self._hooks: dict[str, _Hook] = {}
        self._copiers: dict[tuple[str, str], tuple[Copier, asyncio.Task[None]]] = {}
        self._unacknowledged = 0
        self._rules, self._refreshed_at, self._refreshing = rules, -1, asyncio.Lock()
        self._logged: list[str] = []

    @classmethod
    @asynccontextmanager
    async def open(
        cls, settings: Settings, kafka: Kafka, rules: Rules | None = None
    ) -> AsyncIterator["Triggers"]:
        """Refuses a wrong file, or one with no secret. Other mistakes are logged, and spoil nothing else.

        `rules` has the triggers that have been applied.
        """
        triggers = cls(settings, kafka, rules)
        problems = await in_thread(triggers._catalog.refresh)
        missing = await in_thread(triggers._read_secrets)
        filed = triggers._catalog.filed
        if problems or not all(hook.keys for name, hook in triggers._hooks.items() if name in filed):
            raise PerennialError(" ".join(problems + missing))
        following = asyncio.create_task(triggers._follow())
        try:
            yield triggers
        finally:
            await _end([following, *(task for _, task in triggers._copiers.values())])

    async def receive(self, name: str, headers: Mapping[str, str], body: bytes) -> Answer:
        if len(body) > self.MAX_BYTES:
            return _json(413, error=f"A webhook's body can have {self.MAX_BYTES:,} bytes.")
        if self._rules and self._rules.documented != self._refreshed_at:
            await self._refresh(if_stale=True)  # So that a trigger works as soon as it is said to be ready.
        request = Request({header.lower(): value for header, value in headers.items()}, body, time.time())
        if not (trigger := self._addressee(name, request)):
            return _json(401, error="There is no such trigger, or the signature is wrong or too old.")
        vendor = VENDORS[trigger.spec.source]
        try:
            if isinstance(occurrence := vendor.read(request), Challenge):
                return _json(200, challenge=clean(occurrence.text))
            if not (routed := occurrence and route(trigger, occurrence)):
                return _json(200, ignored=True)
            async with asyncio.timeout(vendor.patience):
                await self._send(*routed)
        except Unusable as error:
            log.warning("The trigger %s refused a webhook. %s", name, error)
            return _json(422, error=str(error))
        except (TimeoutError, PerennialError) as error:
            log.warning(
                "The trigger %s could not take a webhook. %s", name, str(error) or "Kafka was too slow."
            )
            return _json(vendor.try_again, error="Kafka has not acknowledged it. Send it again.")
        return _json(200, agent=routed[0], id=routed[1].id)

    def _addressee(self, name: str, request: Request) -> Trigger | None:
        if not (hook := self._hooks.get(name)):
            mac(b"", "", request.body)  # To take about as long as a wrong signature.
            return None
        vendor = VENDORS[hook.trigger.spec.source]
        return hook.trigger if any(vendor.is_signed(request, key) for key in hook.keys) else None

    async def _send(self, agent: str, message: InboxMessage) -> None:
        """The producer keeps a record through an outage, though its request has gone. So what it holds is bounded."""
        topics = self._kafka.topics
        value = (await self._kafka.encoder(InboxMessage, topics.inbox))(message)
        if self._unacknowledged + (size := len(value) + 1000) > _MAX_UNACKNOWLEDGED_BYTES:
            raise Unavailable("Too many webhooks await Kafka.")

        def settled(_: object) -> None:
            self._unacknowledged -= size

        self._unacknowledged += size
        sent = self._kafka.sender.send(topics.inbox, agent.encode(), value, topics.partition_of(agent))
        sent.add_done_callback(settled)
        await asyncio.shield(sent)

    async def _follow(self) -> None:
        while True:
            await self._match_copiers()
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                await self._refresh()
            except Exception:  # If this task ended, a secret that was withdrawn would be accepted for ever.
                log.exception("Reading the triggers again failed inside Perennial.")

    async def _refresh(self, if_stale: bool = False) -> None:
        async with self._refreshing:
            documented = self._rules.documented if self._rules else 0
            if if_stale and documented == self._refreshed_at:
                return
            problems = await in_thread(lambda: self._catalog.refresh() + self._read_secrets())
            problems += self._catalog.unusable
            for problem in problems:
                if problem not in self._logged:
                    log.error("%s", problem)
            self._logged, self._refreshed_at = problems, documented

    def _read_secrets(self) -> list[str]:
        """One that cannot be read is no longer accepted. Returns why not."""
        hooks: dict[str, _Hook] = {}
        problems = []
        for name, trigger in self._catalog.triggers.items():
            for number, secret in enumerate(trigger.spec.secrets, 1):
                keys = hooks.setdefault(name, _Hook(trigger, [])).keys
                try:
                    keys += [VENDORS[trigger.spec.source].key(line) for line in secret.read()]
                except PerennialError as error:
                    problems.append(f"Secret {number} of the trigger {name} is unusable. {error}")
        self._hooks = hooks
        return problems

    async def _match_copiers(self) -> None:
        wanted = {
            (name, each.spec.topic): each for name, each in self._catalog.triggers.items() if each.spec.topic
        }
        await _end([self._copiers.pop(key)[1] for key in self._copiers.keys() - wanted.keys()])
        for key, trigger in wanted.items():
            if key not in self._copiers:
                copier = Copier(self._settings, self._kafka, trigger)
                self._copiers[key] = copier, asyncio.create_task(copier.run())
            self._copiers[key][0].trigger = trigger


async def _end(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _json(status: int, **fields: object) -> Answer:
    return Answer(status, "application/json", orjson.dumps(fields))
