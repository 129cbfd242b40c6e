import asyncio

import pytest

from perennial import Agent, PerennialError, tool
from perennial.executor import residents
from perennial.testing import ScriptedModel, call
from tests.waiting import until


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def start(deployment, refunds):
    async def start(**options):
        @tool(approval=True, **options)
        async def refund(cents: int) -> str:
            refunds.append(cents)
            return "refunded"

        model = ScriptedModel(
            lambda p: p.results or [call("refund", cents=int(each)) for each in p.text.split()]
        )
        return await deployment.executor(Agent("a", model="m", tools=[refund]), model=model)

    return start


async def test_a_waiting_agent_leaves_memory_and_outlasts_its_executor(
    deployment, start, refunds, monkeypatch
):
    monkeypatch.setattr(residents, "IDLE_SECONDS", 0)
    evict, resident = residents.Residents.evict, {}
    monkeypatch.setattr(
        residents.Residents,
        "evict",
        lambda self, share: (evict(self, share), resident.update({id(self): len(self)})),
    )
    client, old = deployment.client, await start()
    message = await client.send("ada", "100 200")
    await deployment.wait_for("ada", "approval_requested", 2)
    resident.clear()
    await until(lambda: list(resident.values()) == [0, 0])
    old.stop()
    await old.task

    await start()
    first, second = await client.approvals()
    assert (first.agent, first.tool, first.arguments) == ("ada", "refund", {"cents": 100})
    with pytest.raises(PerennialError, match="Name one of"):
        await client.approve("ada")
    await client.reject(first.id, by="ops", why="Not twice.")
    with pytest.raises(PerennialError, match=r"cents: Input should be a valid integer.*still waits"):
        await client.approve(second.id, arguments={"cents": "lots"})
    await client.approve("ada", arguments={"cents": 150})

    assert "ops did not approve it. Not twice." in await client.answer("ada", message)
    assert refunds == [150]
    await deployment.verified()


async def test_of_two_verdicts_at_once_one_wins_and_the_other_is_told(deployment, start, refunds):
    await start()
    message = await deployment.client.send("ada", "100")
    await deployment.wait_until("ada", "waiting")
    verdicts = deployment.client.approve("ada"), deployment.client.reject("ada")
    approved, rejected = await asyncio.gather(*verdicts, return_exceptions=True)
    await deployment.client.answer("ada", message)

    assert isinstance(approved, PerennialError) != isinstance(rejected, PerennialError)
    assert refunds == ([100] if isinstance(rejected, PerennialError) else [])


async def test_a_request_times_out_under_the_next_executor(deployment, start, refunds):
    old = await start(approval_timeout=3)
    message = await deployment.client.send("ada", "100")
    await deployment.wait_for("ada", "approval_requested")
    old.stop()
    await start(approval_timeout=3)
    assert "Nobody approved it in time" in await deployment.client.answer("ada", message)
    assert refunds == []


async def test_after_kill_9_an_ask_tool_runs_again_only_once_approved(deployment, bank):
    bank.file("hold").touch()
    old = await bank.executor("one")
    message = await deployment.client.send("ada", "ship")
    await until(bank.effects)
    old.kill()
    bank.file("hold").unlink()
    await bank.executor("one")
    await deployment.wait_until("ada", "waiting")
    assert bank.effects().total() == 1

    await deployment.client.approve("ada")
    assert await deployment.client.answer("ada", message) == "shipped"
    assert list(bank.effects().values()) == [2]
    await deployment.verified()
