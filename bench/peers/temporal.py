"""The turn on Temporal's dev server: a workflow with an activity for each model and tool call.

The dev server keeps its state in one SQLite file, so this says little about a production cluster.

Tuning:
- SQLite's write-ahead log, still flushed at each commit, in place of its slower rollback journal.
- Eager start of workflows and activities, which hands a task straight back to the worker without a poll.
- No workflow sandbox, which would import modules again for each run.
- Slots for every agent, and a task time-out that a saturated server does not reach, so nothing is retried.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from importlib.metadata import version

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bench import servers
from bench.contender import contend
from bench.peers import chat
from bench.workload import TURN_DEADLINE, System

VERSIONS = f"temporalio {version('temporalio')}, dev server of CLI {servers.TEMPORAL_VERSION}"
QUEUE = "bench"
SLOTS = 500
SERVER_OPTIONS = (
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
)


@workflow.defn
class AgentTurn:
    @workflow.run
    async def run(self, text: str, local_activities: bool) -> str:
        async def step(name: str, argument: object) -> chat.Message:
            timeout = timedelta(seconds=TURN_DEADLINE)
            if local_activities:
                return dict(
                    await workflow.execute_local_activity(name, argument, start_to_close_timeout=timeout)
                )
            return dict(await workflow.execute_activity(name, argument, start_to_close_timeout=timeout))

        messages = chat.opening(text)
        while (reply := await step("call_model", messages)).get("tool_calls"):
            messages += [reply, await step("call_tool", reply["tool_calls"][0])]
        return str(reply["content"])


@asynccontextmanager
async def start(model_url: str | None, local_activities: bool = False) -> AsyncIterator[System]:
    @activity.defn
    async def call_model(messages: list[chat.Message]) -> chat.Message:
        return await complete(messages)

    @activity.defn
    async def call_tool(call: chat.Message) -> chat.Message:
        return chat.run_tool(call)

    async def turn(agent_id: str, text: str) -> str:
        return await client.execute_workflow(
            AgentTurn.run,
            args=[text, local_activities],
            id=agent_id,
            task_queue=QUEUE,
            task_timeout=timedelta(minutes=2),
            request_eager_start=True,
        )

    with servers.temporal(*SERVER_OPTIONS) as address:
        client = await Client.connect(address)
        worker = Worker(
            client,
            task_queue=QUEUE,
            workflows=[AgentTurn],
            activities=[call_model, call_tool],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_workflow_tasks=SLOTS,
            max_concurrent_activities=SLOTS,
            max_concurrent_local_activities=SLOTS,
        )
        async with chat.async_model(model_url) as complete, worker:
            yield System(turn, model_url)


if __name__ == "__main__":
    contend(start, VERSIONS)
