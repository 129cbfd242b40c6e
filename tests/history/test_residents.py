"""Which agents an executor keeps in memory."""

from datetime import UTC, datetime, timedelta

from perennial import Agent
from perennial.executor.residents import Residents
from perennial.testing import ScriptedModel, call
from tests.waiting import until


async def test_a_sleeper_leaves_memory_at_once_while_an_idle_agent_stays(deployment, monkeypatch):
    held = {}
    evict = Residents.evict
    monkeypatch.setattr(
        Residents, "evict", lambda self, share: (evict(self, share), held.update({id(self): set(self)}))
    )
    model = ScriptedModel(
        lambda prompt: call("sleep", until="30d") if prompt.text == "sleep" and not prompt.results else "here"
    )
    await deployment.executor(Agent("a", model="m", timers=True), model=model)
    client = deployment.client
    await client.ask("idle", "hello")
    await client.send("sleeper", "sleep")
    await client.send("unborn", "hello", deliver_at=datetime.now(UTC) + timedelta(days=1))
    await deployment.wait_for("sleeper", "call_waiting")
    await deployment.wait_for("unborn", "timer_set")

    held.clear()
    await until(lambda: len(held) == 2 and set().union(*held.values()) == {"idle"})
    assert await client.ask("sleeper", "wake up") == "here"
