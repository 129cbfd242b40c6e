"""The turn on Perennial: one executor with default settings, on the local broker, which flushes every write.

Each turn also crosses Kafka on its way in, which does not count as a step.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from bench.contender import contend
from bench.ours.rig import Rig
from bench.workload import System
from perennial.local.kafka import KAFKA_VERSION


@asynccontextmanager
async def start(model_url: str | None) -> AsyncIterator[System]:
    async with Rig.start() as rig:
        executor = await rig.executor(model_url)
        yield System(rig.turn, model_url, executor.pid)


if __name__ == "__main__":
    contend(start, f"perennial {version('perennial-agents')}, Kafka {KAFKA_VERSION}", has_jvm=True)
