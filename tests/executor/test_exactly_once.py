"""A spawn, an answer, a timer and a script each happen once, wherever their executor is killed."""

import pytest

from perennial.testing import ScriptedModel, ScriptedServer, call
from tests.executor import crew
from tests.executor.crew import do, lead, worker
from tests.waiting import until


@pytest.fixture
def crash(deployment, monkeypatch):
    """Has ada make some calls under an executor that dies at `point`, and then starts the next."""
    # With the ID of the dead one, it takes over without the group's time-out.
    monkeypatch.setenv("PERENNIAL_RDKAFKA_GROUP_INSTANCE_ID", "one")
    model = ScriptedModel(crew.script)

    async def crash(point, *calls):
        message = await deployment.client.send("ada", do(*calls), definition="lead")
        with ScriptedServer(model) as server:
            doomed = await deployment.process(
                crew.__file__, ready=False, PERENNIAL_CRASH_AT=point, OPENAI_BASE_URL=server.url
            )
            await until(lambda: not doomed.alive, timeout=60)
        assert doomed.wait(0) == -9
        await deployment.executor(lead, worker, model=model)
        return await deployment.client.answer("ada", message, timeout=30)

    return crash


async def received(deployment):
    """By agent, the texts of its own messages, once nothing is left that could be sent or taken again."""

    async def all_idle():
        return {each.status for each in await deployment.client.agents()} == {"idle"}

    await until(all_idle)
    agents = [each.id for each in await deployment.client.agents()]
    for agent in agents:  # This command comes after any repeat.
        await deployment.client.set_model(agent, None)
    for agent in agents:
        await deployment.wait_for(agent, "model_changed")
    await deployment.verified()
    assert await deployment.dead_letters() == []
    return {
        agent: [e.body.text for e in await deployment.events(agent, "message_received") if e.agent == agent]
        for agent in agents
    }


@pytest.mark.parametrize(
    "point",
    [
        "appended:tool_started",
        "sent:spawn",
        "appended:spawned",
        "appended:message_received#2",  # The task.
        "appended:call_waiting",
        "appended:turn_ended",  # The child's.
        "appended:reply_started",
        "sent:tell",
        "appended:message_received#3",  # The answer.
    ],
)
async def test_a_spawn_makes_one_child_and_brings_one_answer(deployment, crash, point):
    assert await crash(point, call("spawn", definition="worker", task="Count.")) == "re: re: Count."
    (_, *answers), *children = (await received(deployment)).values()
    assert (answers, children) == (["re: Count."], [["Count."]])


async def test_forks_that_are_half_made_are_each_made_once(deployment, crash):
    await crash("sent:fork#2", call("fork", tasks=["A", "B", "C"]))
    (_, *answers), *forks = (await received(deployment)).values()
    assert (sorted(answers), forks) == (["re: A", "re: B", "re: C"], [["A"], ["B"], ["C"]])


@pytest.mark.parametrize(
    "point",
    [
        "appended:timer_set",
        "appended:call_waiting",
        "appended:message_received#2",  # The firing.
        "appended:tool_finished#2",  # The end of the sleep.
    ],
)
async def test_a_reminder_fires_once_and_ends_a_sleep_once(deployment, crash, point):
    calls = call("remind", name="tea", text="Tea.", at=0.2), call("sleep", until="1d")
    assert await crash(point, *calls) == "re: Tea."
    assert (await received(deployment))["ada"][1:] == ["Tea."]
    assert len(await deployment.bodies("ada", "timer_set")) == 1
    assert len(await deployment.bodies("ada", "tool_finished")) == 2
    assert await deployment.client.timers("ada") == []


SCRIPT = """
try:
    first = await pay(1)
except RuntimeError:
    first = 0
first + await pay(10)
"""


@pytest.mark.parametrize(
    ("point", "total"),
    [
        ("performed:tool_started", "11"),  # The first leg.
        ("appended:script_suspended", "11"),
        ("performed:tool_started#2", "10"),  # The first payment, whose result is lost.
        ("appended:tool_finished", "11"),
        ("performed:tool_started#5", "11"),  # The last leg.
    ],
)
async def test_a_script_goes_on_and_repeats_no_call(deployment, crash, point, total):
    assert await crash(point, call("run_script", code=SCRIPT)) == total
    assert crew.payments().read_text() == "ada 1\nada 10\n"
    await deployment.verified()
