"""Searching one agent's history, which has a tenth of `--events`, beside a plain scan of the same events.

The events are turns with a tool call whose result is about 1,000 bytes of log lines. They go through Kafka into Redis,
and into packs of two sizes on the local disk. The first search has to index them all. Cold is on new
connections with a new `Search`, and warm is the same again: each is the median of five, for the slowest of five
queries. The scan reads the packs and counts the query's words in each event. Both must rank the tenth event first.
"""

import asyncio
import gc
import random
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import accumulate, count, islice
from typing import TypeVar

from bench import servers
from bench.workload import Figures, Load
from perennial.core import events as e
from perennial.core.errors import PerennialError
from perennial.core.fold import fold, next_event
from perennial.core.state import State
from perennial.history.packer import pack
from perennial.history.projection import Changes
from perennial.history.projector import Projector
from perennial.history.reader import History
from perennial.history.redis import connect
from perennial.history.search import Search, folder_of
from perennial.history.search.texts import text_of
from perennial.local.stack import Stack
from perennial.log.cursor import Cursor, stamp
from perennial.log.kafka import Kafka
from perennial.sealing import Keyring
from perennial.settings import Settings
from perennial.store import Store

T = TypeVar("T")

FACT, QUESTION = "The Lisbon vault opens with the code ZX-8841.", "what is the code for the lisbon vault"
START_MS, EVENT_MS = 1_800_000_000_000, 60_000
SMALL_PACK = 50
_COMMON = ["the", "payment", "for", "is", "with", "code", "failed", "customer", "refund", "what"]
_WORDS = _COMMON + [f"word{rank}" for rank in range(30_000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


async def measure(load: Load) -> dict[str, Figures]:
    events, rows = load.events // 10, {}
    for small in True, False:
        with servers.scratch() as home, Stack(home) as local:
            settings = Settings.load(home=home, kafka=local.kafka, redis=local.redis, partitions=1)
            async with Kafka.open(settings, create=True) as kafka:
                await _write(kafka, events)
                async with _connected(kafka, settings) as (history, _):
                    await _project(kafka, history, settings.pack_bytes, small)
                figures = await _search(kafka, settings)
            packs = list(home.rglob("*.pack"))
            index = home.glob(f"**/{folder_of(history.namespace, 'ada')}/*/*")
            rows[f"{events:,} events in {len(packs):,} packs"] = figures | {
                "Index, MB": servers.size_of(index) / 1e6,
                "Packs, MB": servers.size_of(packs) / 1e6,
            }
    return rows


async def _search(kafka: Kafka, settings: Settings) -> Figures:
    async with _connected(kafka, settings) as (history, search):
        state = await history.state("ada")
        scan_ms, scanned = await _timed(_scan(history, state))
        async with _stalls() as longest:
            first_ms, hits = await _timed(search.find(state, QUESTION))
            first_stall = longest()
    if scanned != 10 or hits[0].seq != 10:
        raise PerennialError(
            f"The fact is in event 10, but the scan found {scanned} and the search {hits[0].seq}."
        )
    dates = {"since": START_MS + state.seq * EVENT_MS // 3, "until": START_MS + state.seq * EVENT_MS * 3 // 4}
    queries = [
        (QUESTION, {}),
        ("pay_4012", {}),
        (" ".join(_COMMON), {}),
        ("refund failed", dates),
        ("", dates),
    ]
    cold, warm, stall = [], [], 0.0
    for words, options in queries:
        times = []
        for _ in range(5):
            gc.collect()
            async with _connected(kafka, settings) as (_, search), _stalls() as longest:
                times.append([(await _timed(search.find(state, words, **options)))[0] for _ in range(2)])
                stall = max(stall, longest())
        cold.append(statistics.median(first for first, _ in times))
        warm.append(statistics.median(second for _, second in times))
    return {
        "Cold, ms": max(cold),
        "Warm, ms": max(warm),
        "First, ms": first_ms,
        "Scan, ms": scan_ms,
        "Longest stall of the loop, ms": stall,
        "While indexing, ms": first_stall,
    }


async def _scan(history: History, state: State) -> int:
    words, best = set(QUESTION.split()) - set(_COMMON), (0, 0)
    async for event in history.events(state.agent, 1, state.seq):
        text = text_of(event).lower()
        best = max(best, (sum(word in text for word in words), event.seq))
    return best[1]


def _life() -> Iterator[e.Event]:
    dice, state, profile = random.Random(0), State("ada"), e.Profile(name="m", model="m")

    def words(number: int) -> str:
        return " ".join(dice.choices(_WORDS, cum_weights=_ZIPF, k=number))

    def step(back: int = 0) -> dict[str, str | int]:
        return {"step": f"ada@{state.seq + 1 - back}", "attempt": 1}

    def bodies() -> Iterator[e.Body]:
        for turn in count():
            yield e.MessageReceived(id=str(turn), text=FACT if turn == 1 else words(25), sent_at=state.time)
            yield e.MessagesAdmitted(steer=1)
            yield e.ModelCalled(**step(), definition="d", profile=profile, render_version=1)
            yield e.ModelAnswered(
                **step(1), calls=(e.ToolCall(name="logs", arguments=f'{{"q": "{words(3)}"}}'),)
            )
            yield e.ToolStarted(**step(), call=0, name="logs", recovery="retry")
            lines = (f"pay_{dice.randrange(10**6)} ERR-{dice.randrange(5000)} {words(10)}" for _ in range(10))
            yield e.ToolFinished(**step(1), call=0, status="ok", text="\n".join(lines))
            yield e.ModelCalled(**step(), definition="d", profile=profile, render_version=1)
            yield e.ModelAnswered(**step(1), text=(answer := words(40)))
            yield e.TurnEnded(status="answered", text=answer)

    for body in bodies():
        event = next_event(state, body, START_MS + state.seq * EVENT_MS)
        state = fold(state, event)
        yield event


async def _write(kafka: Kafka, events: int) -> None:
    topic, life = kafka.topics.trajectory, islice(_life(), events)
    encode = await kafka.encoder(e.Event, topic)
    await kafka.sender.send(topic, None, b"", 0, stamp(1, 0))
    while batch := list(islice(life, 2000)):
        await asyncio.gather(
            *(kafka.sender.send(topic, b"ada", encode(x), 0, stamp(1, x.seq)) for x in batch)
        )


async def _project(kafka: Kafka, history: History, pack_bytes: int, small: bool) -> None:
    """Large packs are as an executor replays a log. Small ones are as it packs a slow agent over months."""
    topic, projector = kafka.topics.trajectory, Projector(kafka, history, 0, pack_bytes)
    end = await kafka.end(topic, 0)
    await projector.catch_up(1 if small else end)
    cursor: Cursor = projector.tip.copy()
    state, changes, written = await history.state("ada"), Changes(), cursor.offset
    async for records in kafka.read(topic, 0, cursor.offset, end):
        for record in filter(cursor.accept, records):
            event = await kafka.codec.event(value := record.value() or b"", "ada", state.seq + 1)
            changes.add(state := fold(state, event), value)
            if len(changes.events) == SMALL_PACK or cursor.offset == end:
                await history.shelves[0].projection.append(written, cursor, changes)
                await pack(history, 0)
                changes, written = Changes(), cursor.offset
    await pack(history, 0)


@asynccontextmanager
async def _connected(kafka: Kafka, settings: Settings) -> AsyncIterator[tuple[History, Search]]:
    async with connect(settings) as redis:
        store = Store.open(settings.store_url)
        history = History(kafka.topics, kafka.codec, redis, Keyring(store, kafka.topics.identity))
        yield history, Search(history.keyring, history.namespace, history.events)


@asynccontextmanager
async def _stalls() -> AsyncIterator[Callable[[], float]]:
    """Gives the most that a timer has been late, in milliseconds."""
    longest = 0.0

    async def watch() -> None:
        nonlocal longest
        while True:
            longest = max(longest, (await _timed(asyncio.sleep(0.002)))[0] - 2)

    watching = asyncio.create_task(watch())
    try:
        yield lambda: longest
    finally:
        watching.cancel()


async def _timed(job: Awaitable[T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = await job
    return (time.perf_counter() - began) * 1000, result
