"""The bytes that stay of an agent that has gone idle, once its events are packed.

Agents are sealed, so nothing compresses. A round is a model call, and a tool call with a result of 2,000 bytes.
"""

import secrets

from redis.asyncio import Redis

from bench.ours.rig import Rig
from bench.servers import size_of
from bench.workload import Figures, Load, checked, repeated

CASES = {"One answer": (5000, 0), "100 rounds": (100, 100)}


async def measure(load: Load) -> dict[str, Figures]:
    return {name: await _each_of(agents, rounds, load) for name, (agents, rounds) in CASES.items()}


async def _each_of(agents: int, rounds: int, load: Load) -> Figures:
    async def sizes() -> Figures:
        async with Redis.from_url(rig.local.redis) as redis:
            in_redis = (await redis.info("memory"))["used_memory_dataset"]
        in_kafka = size_of(rig.local.servers["kafka"].folder.rglob("perennial.*/*.log"))
        in_store = size_of((rig.settings.home / "store").rglob("*"))
        return {"Redis": in_redis, "Kafka": in_kafka, "Object store": in_store}

    async with Rig.start(PERENNIAL_ENCRYPTION_KEY=secrets.token_urlsafe(32)) as rig:
        executor, before = await rig.executor(None), await sizes()
        await repeated(lambda: checked(rig.turn, rounds), agents, load.agents)
        await rig.retire(executor)
        return {name: (size - before[name]) / agents for name, size in (await sizes()).items()}
