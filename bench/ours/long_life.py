"""Waking and forking an agent with `--events` events, against one with 100. Milliseconds, as medians of nine rounds.

Both have run turns of the throughput scenario, with a model of 32,000 tokens. The old one goes on until its prompt is
within 5% of the young one's size. For each round everything is packed, and a new executor starts and is warmed up on
other agents. A wake is from a message until its answer is committed. A fork is until `Client.fork` returns, and then
until the fork has answered a message. Forks from the past are cut at nine evenly spaced events, whatever the prompt
is there.
"""

import statistics
import time
from collections import defaultdict
from uuid import uuid4

from bench.ours.biography import Biography
from bench.ours.rig import Rig
from bench.workload import Figures, Load, checked
from perennial import Client

YOUNG_EVENTS, ROUNDS, WARM_UPS = 100, 9, 3


async def measure(load: Load) -> dict[str, Figures]:
    async with Rig.start() as rig, rig.client() as client:
        others = [f"other{number}" for number in range(WARM_UPS)]
        for name in *others, "young":
            async with Biography.of(rig, name) as young:
                while young.state.seq < YOUNG_EVENTS:
                    await young.turn()
        size = await young.prompt_bytes()
        async with Biography.of(rig, "old") as old:
            while old.state.seq < load.events or abs(await old.prompt_bytes() / size - 1) > 0.05:
                await old.turn()

        samples = {each.state.agent: defaultdict[str, list[float]](list) for each in (young, old)}
        for number in range(ROUNDS):
            executor = await rig.colleagues()
            for name in others:
                await _round(rig, client, name, YOUNG_EVENTS // 2)
            for state in (young.state, old.state)[:: 1 if number % 2 else -1]:
                past = state.seq * (number + 1) // (ROUNDS + 1)
                for column, figure in (await _round(rig, client, state.agent, past)).items():
                    samples[state.agent][column].append(figure)
            await rig.retire(executor)

    rows = {
        f"{each.state.seq:,} events, {each.compactions:,} compactions": {
            column: statistics.median(figures) for column, figures in samples[each.state.agent].items()
        }
        for each in (young, old)
    }
    few, many = rows.values()
    return rows | {"Ratio": {column: many[column] / few[column] for column in few}}


async def _round(rig: Rig, client: Client, agent: str, past: int) -> Figures:
    """A fork leaves its parent as cold as it was, so the wake comes last."""

    def elapsed() -> float:
        return (time.monotonic() - began) * 1000

    figures = {}
    for name, origin in ("Fork", agent), ("Fork from the past", f"{agent}@{past}"):
        fork, began = uuid4().hex, time.monotonic()
        await client.fork(origin, fork)
        figures[name] = elapsed()
        await checked(rig.turn, 0, fork)
        figures[f"{name}, to its answer"] = elapsed()
    state, began = await rig.history.state(agent), time.monotonic()
    receipt = await checked(rig.turn, 0, agent)
    return {
        "Wake": elapsed(),
        **figures,
        "Tokens a prompt": receipt.request_bytes / 4,
        "Events behind it": sum(last - first + 1 for first, last in state.is_made_of),
    }
