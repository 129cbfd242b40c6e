import asyncio

import pytest

from perennial import Agent, Model, PerennialError, tool
from perennial.models.provider import Providers
from perennial.testing import ScriptedModel, ScriptedServer, call


def recite(prompt):
    return " ".join(message.text.splitlines()[-1] for message in prompt.messages if message.role == "user")


async def test_a_fork_shares_its_past_with_its_parent_and_copies_none_of_it(deployment):
    await deployment.executor(Agent("a", model="m"), model=ScriptedModel(recite))
    client = deployment.client
    ada, bob, cy = deployment.agent_on(0, "ada"), deployment.agent_on(1, "bob"), deployment.agent_on(0, "cy")
    await client.ask(ada, "one")
    await client.ask(ada, "two")

    assert await client.fork(f"{ada}@6", bob) == f"{bob}@7"
    assert (await deployment.verified()).events == 12
    assert await client.ask(bob, "other") == "one other"
    await client.fork(bob, cy)
    assert await client.ask(cy, "third") == "one other third"
    assert await client.ask(ada, "three") == "one two three"

    lineage = await deployment.events(cy)
    assert [event.agent for event in lineage] == [ada] * 6 + [bob] * 7 + [cy] * 7
    assert [event.parent for event in lineage[1:]] == [event.id for event in lineage[:-1]]
    await client.fork(f"{cy}@3", "early")
    assert (await client.agent("early")).forked_from == f"{ada}@3"
    await deployment.verified()


async def test_a_fork_cut_between_a_refunds_intent_and_its_outcome_does_not_refund_again(deployment):
    refunds, release = [], asyncio.Event()

    @tool(recovery="retry")
    async def refund() -> str:
        refunds.append(1)
        await release.wait()
        return "refunded"

    model = ScriptedModel(lambda prompt: prompt.results or call("refund"))
    await deployment.executor(Agent("a", model="m", tools=[refund]), model=model)
    client = deployment.client
    await client.send("ada", "refund it", reply_to=deployment.topics.replies)
    (started,) = await deployment.wait_for("ada", "tool_started")
    await client.send("ada", "only for the parent", mode="note")
    await deployment.wait_for("ada", "message_received", 2)

    await client.fork("ada", "bob", continues=True)
    (ending,) = await deployment.wait_for("bob", "turn_ended")
    assert "may have happened" in ending.text
    assert (await deployment.bodies("bob", "forked"))[0].closed == (started.step,)
    assert b"only for the parent" not in model.prompts[-1].raw
    assert (refunds, await deployment.replies()) == ([1], [])
    assert (await client.agent("bob")).status == "idle"
    assert (await client.agent("ada")).status == "working"
    await deployment.verified()


async def test_every_event_can_be_forked_and_a_strict_provider_accepts_the_prompt(deployment):
    def add(a: int, b: int) -> int:
        return a + b

    def script(prompt):
        return (
            [call("add", a=1, b=2), call("add", a=3, b=4)]
            if prompt.text == "go" and not prompt.results
            else "done"
        )

    with ScriptedServer(ScriptedModel(script)) as server:
        async with Providers() as providers:
            models = [Model(api, api=api, base_url=server.url) for api in ("chat", "responses")]
            await deployment.executor(
                Agent("a", model=models[0], fallbacks=models[1:], tools=[add]), model=providers
            )
            await deployment.client.ask("ada", "go")

            async def fork(event):
                name = f"fork{event.seq}"
                await deployment.client.fork(event.id, name, model=models[event.seq % 2].name)
                assert await deployment.client.ask(name, "and now?") == "done"
                assert await deployment.events(name, "model_failed") == []

            await asyncio.gather(*map(fork, await deployment.events("ada")))
    assert {"messages" in prompt.body for prompt in server.script.prompts} == {True, False}


async def test_a_fork_is_refused_with_the_reason(deployment):
    await deployment.executor(Agent("a", model="m"), model=ScriptedModel(recite))
    client = deployment.client
    await client.ask("ada", "one")
    await client.ask("bob", "mine")
    for source, name, reason in [
        ("ada", "bob", "The ID bob is in use"),
        ("ada@99", "new", "There is no event ada@99. The last is ada@6"),
        ("nobody", "new", "There is no agent nobody"),
        ("ada", "acme/new", "stays in its parent's tenant"),
        ("ada", "new@1", "not a valid agent ID"),
    ]:
        with pytest.raises(PerennialError, match=reason):
            await client.fork(source, name)
    assert await client.ask("bob", "still") == "mine still"

    outcomes = await asyncio.gather(*(client.fork("ada", "twin") for _ in range(2)), return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["PerennialError", "str"]
