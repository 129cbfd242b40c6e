"""The turn on LangGraph and PostgreSQL: a model node and a tool node, checkpointed after each.

`durability="sync"` commits a step before the next starts, as the others do. The default does not wait.

Tuning:
- Several savers, each with a connection of its own. A saver holds a lock around every query, so one saver
  makes one commit at a time even when it is given a pool.
- Async nodes on uvloop. Threads are no faster.
- Plain dicts joined by `operator.add`, which spares the conversions of `add_messages` and of LangChain's
  model classes. `DeltaChannel` writes less but is no faster on a history this short.
- The model node routes with `Command`, which spares a conditional edge. No tracing.
"""

import itertools
import operator
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Annotated, TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from bench import servers
from bench.contender import contend
from bench.peers import chat
from bench.workload import System

SAVERS = 16


class State(TypedDict):
    messages: Annotated[list[chat.Message], operator.add]


@asynccontextmanager
async def start(model_url: str | None) -> AsyncIterator[System]:
    async def call_model(state: State) -> Command[str]:
        reply = await complete(state["messages"])
        return Command(update=State(messages=[reply]), goto="call_tool" if reply.get("tool_calls") else END)

    async def call_tool(state: State) -> State:
        return State(messages=[chat.run_tool(state["messages"][-1]["tool_calls"][0])])

    async def turn(agent_id: str, text: str) -> str:
        state = await next(graphs).ainvoke(
            State(messages=chat.opening(text)), {"configurable": {"thread_id": agent_id}}, durability="sync"
        )
        return str(state["messages"][-1]["content"])

    graph = StateGraph(State).add_node(call_model).add_node(call_tool)
    graph.add_edge(START, "call_model").add_edge("call_tool", "call_model")

    async with AsyncExitStack() as stack:
        database = stack.enter_context(servers.postgres())
        complete = await stack.enter_async_context(chat.async_model(model_url))
        savers = [
            await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(database))
            for _ in range(SAVERS)
        ]
        await savers[0].setup()
        graphs = itertools.cycle([graph.compile(checkpointer=saver) for saver in savers])
        yield System(turn, model_url)


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING_V2"] = "false"  # Of the variables that switch tracing, this one wins.
    contend(start, f"langgraph {version('langgraph')}, PostgreSQL {servers.POSTGRES_VERSION}")
