"""Promise 7: spend never passes a budget. The model is scripted, and keeps its own count."""

import asyncio

import redis

from perennial import Agent, Budget
from perennial.core.events import Event
from perennial.executor import reservations
from perennial.executor.permits import CLOSED
from perennial.log.cursor import Cursor
from perennial.testing import ScriptedModel, ScriptedServer, call
from tests.deployment import Deployment
from tests.waiting import until

TOKENS = 1_500_000
AGENTS = f"""
from perennial import Agent, Budget, Model, tool

@tool(recovery="retry")
async def look() -> str:
    return "x" * 300

model = Model("m", params={{"max_tokens": 20}})
racer = Agent("racer", model=model, tools=[look], budget=Budget(tokens={TOKENS}, scope="definition"))
"""


class Counting(ScriptedModel):
    """It never ends a turn. A call counts as soon as it arrives, whether or not its answer is read."""

    def __init__(self):
        super().__init__(lambda prompt: call("look"), record=False)
        self.tokens = 0

    async def answer(self, request):
        said = await super().answer(request)
        self.tokens += (usage := said.usage(request)).input_tokens + usage.output_tokens
        await asyncio.sleep(0.3)
        return said


async def sum_of_the_log(deployment):
    cursors, tokens, steps = {}, 0, 0
    for record in await deployment.records(deployment.topics.trajectory):
        if cursors.setdefault(record.partition(), Cursor()).accept(record) and record.key():
            event = await deployment.kafka.codec.decode(Event, record.value())
            tokens += event.usage.input_tokens + event.usage.output_tokens if event.usage else 0
            steps += event.steps
    return tokens, steps


async def test_200_agents_race_for_one_budget_through_kills_and_a_flush(tmp_path, kafka, own_redis):
    (file := tmp_path / "racer.py").write_text(AGENTS)
    async with Deployment(tmp_path, kafka, own_redis.url, partitions=4) as deployment:
        with ScriptedServer(model := Counting()) as server:
            client = deployment.client

            def executor(name):
                return deployment.process(
                    file, OPENAI_BASE_URL=server.url, PERENNIAL_RDKAFKA_GROUP_INSTANCE_ID=name
                )

            async def past(share):
                await until(lambda: model.tokens > TOKENS * share, timeout=60)

            victim, _, supervisor = await asyncio.gather(
                executor("one"), executor("two"), deployment.supervisor()
            )
            await asyncio.gather(*(client.send(f"agent{n}", "go") for n in range(200)))
            await past(0.1)
            redis.from_url(own_redis.url).flushall()
            await past(0.25)
            victim.kill()
            supervisor.kill()
            redis.from_url(own_redis.url).flushall()
            assert model.tokens < TOKENS * 0.6, "the faults came too late to show anything"
            await asyncio.gather(executor("one"), deployment.supervisor())

            async def all_paused():
                return all("has no room" in agent.reason for agent in await client.agents())

            await past(0.6)
            await until(all_paused, timeout=60)

            tokens, steps = await sum_of_the_log(deployment)

            async def ledger_agrees():
                (standing,) = await client.budgets(definition="racer")
                return (await client.spent(fleet=True))[1:3] == (tokens, steps) and standing.held == 0

            await until(ledger_agrees)
            assert model.tokens <= tokens <= TOKENS
            assert tokens > TOKENS * 0.99
            assert sum(agent.tokens for agent in await client.agents()) == tokens

            await client.set_budget(Budget(tokens=2 * TOKENS), definition="racer")
            await past(1.05)
            await client.kill(fleet=True)
            await deployment.verified()


async def test_with_redis_down_a_shared_budget_fails_closed_and_an_agents_own_does_not(
    tmp_path, kafka, own_redis, monkeypatch
):
    monkeypatch.setattr(reservations, "QUIET_SECONDS", 0.2)
    model = ScriptedModel(lambda prompt: "hi")
    definitions = (
        Agent(scope, model="m", budget=Budget(steps=99, scope=scope)) for scope in ("agent", "tree")
    )
    async with Deployment(tmp_path, kafka, own_redis.url) as deployment:
        client = deployment.client
        await asyncio.gather(deployment.executor(*definitions, model=model), deployment.supervisor())
        for agent in "agent", "tree":
            await client.ask(agent, "one")

        own_redis.kill()
        message = await client.send("tree", "shared")
        await client.send("agent", "own")

        async def has_paused():
            records = await deployment.records(deployment.topics.trajectory)
            own = [record.value() for record in records if record.key() == b"tree"]
            return CLOSED.encode() in own[-1] and len(model.prompts) > 2

        await until(has_paused)
        assert [prompt.text for prompt in model.prompts] == ["one", "one", "own"]
        own_redis.start()
        assert await client.answer("tree", message, timeout=60) == "hi"
