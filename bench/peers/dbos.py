"""The turn on DBOS and PostgreSQL: a workflow with a step, and so a commit, for each model and tool call.

Tuning:
- Blocking workflows on a few threads. Async ones are slower, because DBOS hands each of their database calls
  to a thread anyway, and more threads only fight for the GIL. This suits a model that answers at once: with
  a real one, DBOS would need a thread for each running turn, or async workflows.
- Workflows are called directly, since a queue adds writes and a polling delay.
- No ping before each use of a pooled connection, which saves a round trip. No tracing.
"""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version

from dbos import DBOS, DBOSConfig, SetWorkflowID

from bench import servers
from bench.contender import contend
from bench.peers import chat
from bench.workload import System

THREADS = 4


@asynccontextmanager
async def start(model_url: str | None) -> AsyncIterator[System]:
    @DBOS.step()
    def call_model(messages: list[chat.Message]) -> chat.Message:
        return complete(messages)

    @DBOS.step()
    def call_tool(call: chat.Message) -> chat.Message:
        return chat.run_tool(call)

    @DBOS.workflow()
    def agent_turn(text: str) -> str:
        messages = chat.opening(text)
        while (reply := call_model(messages)).get("tool_calls"):
            messages += [reply, call_tool(reply["tool_calls"][0])]
        return str(reply["content"])

    def run(agent_id: str, text: str) -> str:
        with SetWorkflowID(agent_id):
            return agent_turn(text)

    async def turn(agent_id: str, text: str) -> str:
        return await asyncio.wrap_future(threads.submit(run, agent_id, text))

    with servers.postgres() as database, chat.blocking_model(model_url) as complete:
        config = DBOSConfig(
            name="bench",
            system_database_url=database,
            db_engine_kwargs={"pool_pre_ping": False},
            enable_otlp=False,
            log_level="ERROR",
        )
        DBOS(config=config)
        DBOS.launch()
        try:
            with ThreadPoolExecutor(THREADS) as threads:
                yield System(turn, model_url)
        finally:
            DBOS.destroy()


if __name__ == "__main__":
    contend(start, f"dbos {version('dbos')}, PostgreSQL {servers.POSTGRES_VERSION}")
