"""The supervisor's gauges, which it looks up in Kafka and Redis: lag, switches, budgets and agents."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from perennial.core.errors import PerennialError, Unavailable
from perennial.core.rules import Rules
from perennial.history.reader import History
from perennial.ledger.balances import Balances
from perennial.log.cursor import INBOX, Cursor
from perennial.log.kafka import Kafka
from perennial.tasks import together
from perennial.telemetry import budgets, census
from perennial.telemetry.metrics import Gauge, Labels, lags

LOOK_SECONDS = 2

PARTITIONS = Gauge("partitions", "Partitions that the deployment has.")
KEPT = Gauge("ledger_partitions", "Partitions whose ledger this supervisor keeps.")
LEDGER_LAG = Gauge("ledger_lag_records", "Trajectory records that the ledger has yet to read.", "partition")
INBOX_LAG = Gauge("inbox_lag_records", "Inbox records that no executor has taken in.", "partition")
SWITCHES = Gauge("switches_in_force", "Scopes that are paused or killed.", "action", "scope_kind")

Cursors = Callable[[], Mapping[int, Cursor]]


async def watch(kafka: Kafka, history: History, balances: Balances, rules: Rules, cursors: Cursors) -> None:
    """Keep the gauges current, for ever. It outlasts an outage, and is worth running only if metrics are served.

    `rules` is `Controls.rules`, which the caller keeps current. `cursors` gives `Keeper.cursor` for each partition
    that this instance keeps just now.
    """
    PARTITIONS.show(kafka.topics.partitions)
    KEPT.source = lambda: len(cursors())
    SWITCHES.source = partial(_switches, rules)
    await together(
        [
            _repeat(lambda: _look_at_lag(kafka, history, dict(cursors())), LEDGER_LAG, INBOX_LAG),
            _repeat(lambda: budgets.look(balances, rules), budgets.SPENT, budgets.HELD),
            census.watch(history, cursors),
        ]
    )


async def _repeat(look: Callable[[], Awaitable[None]], *gauges: Gauge) -> None:
    """What cannot be looked up is not shown, since an old figure would pass for the truth."""
    while True:
        try:
            await look()
        except PerennialError:
            for gauge in gauges:
                gauge.show({})
        await asyncio.sleep(LOOK_SECONDS)


async def _look_at_lag(kafka: Kafka, history: History, cursors: Mapping[int, Cursor]) -> None:
    topics = kafka.topics
    written, sent = await together([kafka.ends(topics.trajectory), kafka.ends(topics.inbox)])
    taken = {number: cursor.positions.get(INBOX, 0) for number, cursor in cursors.items()}
    with suppress(Unavailable):  # Redis is further on while the ledger lags.
        for number in cursors:
            if meta := await history.shelves[number].projection.meta():
                taken[number] = max(taken[number], meta.cursor.positions.get(INBOX, 0))
    LEDGER_LAG.show(lags(written, {number: cursor.offset for number, cursor in cursors.items()}))
    INBOX_LAG.show(lags(sent, taken))


def _switches(rules: Rules) -> dict[Labels, float]:
    found = Counter((switch.action, switch.scope.partition(":")[0]) for switch in rules.in_force())
    kinds = "agent", "tree", "definition", "tenant", "fleet"
    return {(action, kind): found[action, kind] for action in ("pause", "kill") for kind in kinds}
