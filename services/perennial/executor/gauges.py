"""What an executor holds just now. Nothing here runs unless metrics are served."""

import asyncio
import time
from collections.abc import Callable

from perennial.core.errors import Unavailable
from perennial.executor.metrics import LOOP_LAG
from perennial.executor.services import Services
from perennial.executor.term import Term
from perennial.log.cursor import INBOX
from perennial.tasks import together
from perennial.telemetry.metrics import Gauge, lags

LOOK_SECONDS = 2
TICK_SECONDS = 0.1

PARTITIONS = Gauge("executor_partitions", "Partitions that this executor serves.")
OPEN_STEPS = Gauge("executor_open_steps", "Attempts under way.")
MAX_STEPS = Gauge("executor_max_steps", "The open steps at which no new turn starts.")
QUEUED = Gauge("executor_queued_agents", "Agents that wait for room to make a move.")
RESIDENT = Gauge("executor_resident_agents", "Agents in memory.")
THROTTLED = Gauge("executor_throttled_calls", "Calls that wait for a model's rate limit.", "model")
RESERVING = Gauge("executor_budget_waits", "Steps that wait for a shared budget.")
INBOX_LAG = Gauge("executor_inbox_lag_records", "Inbox records that it has yet to take in.", "partition")

Terms = Callable[[], list[Term]]


async def watch(services: Services, terms: Terms) -> None:
    PARTITIONS.source = lambda: len(terms())
    OPEN_STEPS.source = lambda: services.attempts.count
    MAX_STEPS.show(services.attempts.limit)
    QUEUED.source = lambda: sum(term.queued for term in terms())
    RESIDENT.source = lambda: sum(len(term.residents) for term in terms())
    THROTTLED.source = lambda: {(model,): calls for model, calls in services.throttle.waiting().items()}
    RESERVING.source = lambda: services.reservations.waiting
    await together([_watch_inbox(services, terms), _watch_loop()])


async def _watch_inbox(services: Services, terms: Terms) -> None:
    kafka = services.kafka
    while True:
        try:
            ends = await kafka.ends(kafka.topics.inbox)
            INBOX_LAG.show(
                lags(ends, {t.partition: t.writer.cursor.positions.get(INBOX, 0) for t in terms()})
            )
        except Unavailable:
            INBOX_LAG.show({})
        await asyncio.sleep(LOOK_SECONDS)


async def _watch_loop() -> None:
    while True:
        due = time.monotonic() + TICK_SECONDS
        await asyncio.sleep(TICK_SECONDS)
        LOOP_LAG.observe(max(time.monotonic() - due, 0))
