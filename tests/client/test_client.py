from itertools import count

import pytest

from perennial import Agent, Client, NoAnswer, PerennialError
from perennial.core.errors import NotFound
from perennial.core.state import State
from perennial.history.directory import Summary
from perennial.testing import ScriptedModel


@pytest.mark.parametrize(
    ("agent", "message", "complaint"),
    [
        ("a b", {}, "not a valid agent ID"),
        ("ada", {"mode": "shout"}, "mode: Input should be"),
        ("ada", {"data": {1j}}, "`data` must be JSON"),
        ("ada", {"attachments": ["missing.png"]}, "Cannot attach missing.png"),
        ("ada", {"text": "x" * 9_000_000}, "the limit is 8,388,608"),
    ],
)
async def test_a_message_that_would_be_dead_lettered_is_refused_before_it_is_sent(
    deployment, agent, message, complaint
):
    with pytest.raises(PerennialError, match=complaint):
        await deployment.client.send(agent, **{"text": "hi"} | message)
    assert await deployment.records(deployment.topics.inbox) == []


async def test_sending_needs_no_redis_and_no_executor(deployment):
    async with Client(**deployment.given | {"redis": None}) as client:
        message = await client.send("ada", "hi")
        with pytest.raises(PerennialError, match="set PERENNIAL_REDIS"):
            await client.agents()
    with pytest.raises(NoAnswer, match="Is an executor running"):
        await deployment.client.answer("ada", message, timeout=0.1)


async def test_with_no_stack_the_error_says_how_to_get_one():
    with pytest.raises(PerennialError, match="Start `perennial dev`"):
        async with Client():
            pass


async def test_an_answer_is_found_though_redis_goes_back_in_time_meanwhile(deployment):
    await deployment.executor(Agent("a", model="m"), model=ScriptedModel("Hi."))
    await deployment.client.ask("ada", "Hello", id="first")
    history = deployment.client._history

    async def being_rebuilt(agent, seq):
        del history.state_at
        raise NotFound(f"There is no event {agent}@{seq}.")

    history.state_at = being_rebuilt
    assert await deployment.client.answer("ada", "first") == "Hi."


async def test_a_fork_is_awaited_through_a_redis_that_goes_back_in_time(deployment, monkeypatch):
    await deployment.executor(Agent("a", model="m"), model=ScriptedModel("hello"))
    await (client := deployment.client).ask("ada", "hi")
    glance, sightings = client._history._glance, count(1)

    async def forgetful(agent):
        """The read of the first event, just after the state has shown that there is one."""
        if agent == "bob" and next(sightings) == 1:
            return Summary.of(State(agent)), None
        return await glance(agent)

    monkeypatch.setattr(client._history, "_glance", forgetful)
    assert await client.fork("ada@3", "bob") == "bob@4"
    assert next(sightings) > 2
