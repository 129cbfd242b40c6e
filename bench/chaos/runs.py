"""A run: start the deployment, keep it busy while something is done to it, let it settle, and gather the evidence."""

import asyncio
import random
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

from bench import report
from bench.chaos import gauges
from bench.chaos.cluster import Cluster, until
from bench.chaos.evidence import Evidence
from bench.chaos.faults import Stage, Strike, deploy, wreak
from bench.chaos.outside import Outside
from bench.chaos.traffic import Traffic
from perennial import Client, PerennialError

SETTLE_SECONDS = 300

Ordeal = Callable[[Stage, random.Random], Awaitable[None]]


def faults(names: Sequence[str], count: int, turns: int, seconds: float) -> Ordeal:
    async def ordeal(stage: Stage, chance: random.Random) -> None:
        await wreak(stage, names, chance, count, turns, seconds)

    return ordeal


def restarts(count: int) -> Ordeal:
    async def ordeal(stage: Stage, chance: random.Random) -> None:
        await deploy(Strike(stage, chance, "rolling restart"), count, at_once=2)
        stage.struck["rolling restart"] = count

    return ordeal


def soak(seconds: float) -> Ordeal:
    async def ordeal(stage: Stage, _: random.Random) -> None:
        print(report.table("", await gauges.watch(stage.cluster, seconds)))

    return ordeal


async def run(ordeal: Ordeal, seed: int, rest: float, folder: Path) -> Stage:
    """Only in a network namespace of its own, which it fills with machines."""
    evidence, chance = Evidence(), random.Random(seed)
    outside = Outside(evidence, random.Random(chance.random()))
    async with asyncio.TaskGroup() as tasks:
        cluster = Cluster(folder, tasks)
        async with outside.serving():
            try:
                await cluster.start()
                async with Client() as client:
                    traffic = Traffic(cluster.kafka, client, evidence, random.Random(chance.random()), rest)
                    stage = Stage(cluster, outside, traffic, client, evidence)
                    listening, sending = tasks.create_task(traffic.listen()), tasks.create_task(_send(stage))
                    try:
                        await traffic.answered(100)
                        await ordeal(stage, chance)
                        traffic.stop()
                        await _settle(stage, sending)
                    except* PerennialError as errors:  # The evidence will say which promise that broke.
                        stage.mishaps += map(str, errors.exceptions)
                    sending.cancel()
                    await _gather(stage)
                    listening.cancel()
            finally:
                await cluster.stop()
    return stage


async def _send(stage: Stage) -> None:
    """A fault in the client fails the run, but does not cost it its evidence."""
    try:
        await stage.traffic.run()
    except Exception:
        stage.mishaps.append(traceback.format_exc())


async def _settle(stage: Stage, sending: asyncio.Task[None]) -> None:
    async def is_at_rest() -> bool:
        with suppress(PerennialError):
            agents = [each for each in await stage.client.agents() if each.definition != "rogue"]
            return sending.done() and all(each.status == "idle" and not each.due for each in agents)
        return False

    await stage.cluster.well()
    await until("all agents to come to rest", is_at_rest, SETTLE_SECONDS)


async def _gather(stage: Stage) -> None:
    """The effects first and the client's view last, so that each can only lag behind what it is compared with."""
    evidence = stage.evidence
    evidence.read_effects(stage.cluster.effects)
    await asyncio.to_thread(evidence.read_topics, stage.cluster.kafka)
    for agent, events in evidence.events.items():
        with suppress(PerennialError):
            shown = stage.client.events(f"{agent}@{events[-1].seq}", after=events[0].seq - 1)
            evidence.served[agent] = [(event.seq, event.type) async for event in shown]
