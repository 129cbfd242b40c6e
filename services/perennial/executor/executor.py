"""The executor process: its connections, its place in the group, and its partitions."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from perennial.core.errors import PerennialError, Unavailable
from perennial.core.events import Event
from perennial.core.messages import Command
from perennial.executor import gauges
from perennial.executor.attempts import Attempts
from perennial.executor.definitions import Definitions
from perennial.executor.drainer import Drainer
from perennial.executor.holds import Holds
from perennial.executor.indexing import Indexing
from perennial.executor.partition import Partition
from perennial.executor.reservations import Reservations
from perennial.executor.services import Services
from perennial.executor.steps.builtins import Builtins
from perennial.executor.steps.colleagues import Colleagues
from perennial.executor.steps.computer import Computers
from perennial.executor.steps.isolation import Isolation
from perennial.executor.steps.model import Models
from perennial.executor.steps.reply import Replies
from perennial.executor.term import Term
from perennial.executor.throttle import Throttle
from perennial.executor.tracing import open_spans
from perennial.history.live import Live
from perennial.history.projection import check_redis, connect
from perennial.history.reader import History
from perennial.history.search import Search
from perennial.interpreter import Interpreter
from perennial.ledger.balances import Balances
from perennial.log.control import Controls, key_of, publish, remove
from perennial.log.kafka import Kafka
from perennial.log.membership import Membership
from perennial.log.topics import resized
from perennial.log.writer import Journal
from perennial.sealing import Keyring
from perennial.settings import Settings
from perennial.store import Store
from perennial.tasks import first_of, in_thread, patiently, together
from perennial.triggers.catalog import Catalog
from perennial.triggers.replies import Threads

log = logging.getLogger(__name__)

LAYOUT_CHECK_SECONDS = 5


class Executor:
    def __init__(self, services: Services, live: Live) -> None:
        self._services, self._live = services, live
        self._partitions: dict[int, tuple[Partition, asyncio.Task[None]]] = {}
        self._announced = False
        self._stopping = asyncio.Event()
        self._failure: BaseException | None = None

    @classmethod
    @asynccontextmanager
    async def open(
        cls, settings: Settings, definitions: Definitions, models: Models, files: Sequence[Path] = ()
    ) -> AsyncIterator["Executor"]:
        """`files` are where the definitions came from. Without them, no tool can be run in isolation."""
        async with AsyncExitStack() as stack:
            store = Store.open(settings.store_url)
            redis = await stack.enter_async_context(connect(settings))
            await check_redis(redis)
            kafka = await stack.enter_async_context(Kafka.open(settings, create=True))
            journal = Journal(settings, kafka.topics.trajectory)
            stack.push_async_callback(journal.close)
            encode = await kafka.encoder(Event, kafka.topics.trajectory)
            # Now, because a hand-over must not depend on the registry.
            await kafka.encoder(Command, kafka.topics.commands)

            keyring = Keyring(store, kafka.topics.identity, settings.encryption_key)
            await patiently(keyring.take_up)
            history = History(kafka.topics, kafka.codec, redis, keyring, repairs=True)
            live, holds = Live(redis, history.namespace), Holds(models)
            colleagues, search = (
                Colleagues(kafka, history),
                Search(keyring, kafka.topics.identity, history.events),
            )
            threads = Threads(Catalog(settings.triggers, kafka.topics), kafka.topics.identity)
            replies = Replies(kafka, settings.reply_topics, colleagues, threads)
            stack.push_async_callback((interpreter := Interpreter()).close)
            stack.push_async_callback((computers := Computers(kafka.topics.identity)).close)
            controls = await stack.enter_async_context(Controls.open(settings, kafka))
            reservations = Reservations(Balances(redis, history.namespace, kafka.topics.partitions))
            throttle = Throttle(redis, history.namespace)
            attempts = Attempts(
                models,
                history,
                live,
                holds,
                replies,
                Isolation(files) if files else None,
                computers,
                Builtins(search, interpreter, colleagues),
                throttle,
                await stack.enter_async_context(open_spans(kafka.topics.identity)),
                settings.max_steps,
            )
            stack.push_async_callback(attempts.close)
            drainer = Drainer(kafka, attempts, settings.drain_seconds)
            services = Services(
                settings,
                kafka,
                journal,
                encode,
                store,
                history,
                definitions,
                attempts,
                holds,
                replies,
                drainer,
                controls,
                reservations,
                throttle,
                Indexing(search),
            )
            executor = cls(services, live)
            await stack.enter_async_context(definitions.connected(executor._wake_held))
            yield executor

    @property
    def partitions(self) -> list[int]:
        """Those that it is serving."""
        return sorted(term.partition for term in self._terms())

    @property
    def is_ready(self) -> bool:
        return self._announced and not self._stopping.is_set()

    def stop(self) -> None:
        """Have `run` hand every partition over, finish the running steps, and return."""
        self._stopping.set()

    async def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """`on_ready` is called once it has joined the group, and serves whatever that gave it."""
        services = self._services
        parts = services.journal, services.drainer, services.holds, services.reservations, services.throttle
        controls = services.controls
        await first_of(
            self._serve(on_ready),
            controls.follow(lambda: services.attempts.obey(controls.rules)),
            *(part.run() for part in (*parts, services.attempts, services.indexing, self._live)),
            *([gauges.watch(services, self._terms)] if services.settings.metrics else []),
        )
        if self._failure:
            raise self._failure

    def _terms(self) -> list[Term]:
        return [partition.serving for partition, _ in self._partitions.values() if partition.serving]

    def _wake_held(self) -> None:
        for term in self._terms():
            term.wake_held()

    async def _serve(self, on_ready: Callable[[], None]) -> None:
        services = self._services
        self._membership = Membership(
            services.settings, services.kafka.topics.inbox, self._assigned, self._revoked
        )
        try:
            duties = self._announce(on_ready), self._watch_layout(), self._declare()
            await first_of(self._stopping.wait(), together(duties))
        finally:
            self._stopping.set()
            await self._revoked(list(self._partitions))
            await self._membership.leave()
        await services.drainer.finish()

    async def _assigned(self, numbers: list[int]) -> None:
        topics = self._services.kafka.topics
        if max(numbers, default=0) >= topics.partitions:
            self._fail(resized(topics.inbox, max(numbers) + 1, topics.partitions))
        for number in () if self._stopping.is_set() else numbers:
            partition = Partition(
                self._services, self._membership, number, lambda: 1 / max(len(self._partitions), 1)
            )
            task = asyncio.create_task(partition.run())
            task.add_done_callback(lambda task: None if task.cancelled() else self._fail(task.exception()))
            self._partitions[number] = partition, task

    async def _revoked(self, numbers: list[int]) -> None:
        if leaving := [self._partitions[number] for number in numbers if number in self._partitions]:
            for partition, _ in leaving:
                partition.revoke()
            await asyncio.wait([task for _, task in leaving])
            for number in numbers:
                self._partitions.pop(number, None)

    def _fail(self, error: BaseException | None) -> None:
        if error:
            self._failure = self._failure or error
            self.stop()

    async def _announce(self, on_ready: Callable[[], None]) -> None:
        await self._membership.joined.wait()
        while len(self.partitions) < len(self._partitions):
            await asyncio.sleep(0.02)
        self._announced = True
        on_ready()

    async def _declare(self) -> None:
        """So that `perennial budget` can show the definitions' own budgets, and refuse one that cannot work."""
        kafka, listed = self._services.kafka, self._services.controls.rules.declared
        ours = {key_of(each): each for each in await in_thread(self._services.definitions.declarations)}
        try:
            for key in listed.keys() - ours.keys():
                await remove(kafka, key)
            for key, declared in ours.items():
                if listed.get(key) != declared:
                    await patiently(partial(publish, kafka, declared))
        except PerennialError as error:
            log.warning("The definitions' budgets are kept, but not listed. %s", error)

    async def _watch_layout(self) -> None:
        kafka = self._services.kafka
        while True:
            await asyncio.sleep(LAYOUT_CHECK_SECONDS)
            try:
                with suppress(Unavailable):
                    await in_thread(lambda: kafka.admin.check_partitions(kafka.topics.partitions))
            except PerennialError as error:
                self._fail(error)
