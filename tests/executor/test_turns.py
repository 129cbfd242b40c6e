from perennial import Agent, tool
from perennial.testing import ScriptedModel, call


@tool
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def test_a_message_creates_an_agent_that_calls_tools_and_answers(deployment):
    model = ScriptedModel(call("add", a=2, b=3), "It is 5.", "fork")
    await deployment.executor(Agent("sums", model="scripted", tools=[add]), model=model)

    assert await deployment.client.ask("ada", "What is 2 + 3?", timeout=10) == "It is 5."
    print([e.type for e in await deployment.events("ada")])
    print(await deployment.client.fork("ada@6", "bob"), await deployment.client.ask("bob", "x", timeout=10))
    print(await deployment.client.agents(), await deployment.client.prompt("bob"))
    print(await deployment.verified())
