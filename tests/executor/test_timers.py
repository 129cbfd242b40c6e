"""Schedules, reminders, sleeps and delayed messages. The model is scripted."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import ANY

import pytest
import redis

from perennial import Agent, PerennialError, Schedule
from perennial.executor import residents, term
from perennial.executor.timetable import TIMETABLE
from perennial.history.reader import History
from perennial.testing import ScriptedModel, call
from tests.cli.command import run
from tests.deployment import Deployment
from tests.executor.crew import do, script, worker
from tests.waiting import until


@pytest.fixture
def skip_an_hour(monkeypatch):
    """For this process, and so for its executors."""
    real = time.time_ns
    return lambda: monkeypatch.setattr(time, "time_ns", lambda: real() + 3600 * 10**9)


async def stop(executor):
    executor.stop()
    await executor.task


async def set_timers(deployment):
    """One of each kind, due in an hour, each on an agent of its name."""
    client = deployment.client
    await client.send("sleep", do(call("sleep", until="1h")))
    await client.send("reminder", do(call("remind", name="tea", text="Tea.", at="1h")))
    await client.send("delayed", "Later.", deliver_at=datetime.now(UTC) + timedelta(hours=1))
    await client.schedule("schedule", Schedule("check", "Check.", every="1h"))
    await deployment.wait_for("sleep", "call_waiting")
    await deployment.wait_for("reminder", "turn_ended")
    await deployment.wait_for("delayed", "timer_set")


async def each_fires_once(deployment):
    (slept,) = await deployment.wait_for("sleep", "tool_finished")
    assert slept.text.startswith("You slept.")
    for agent, texts in ("reminder", [ANY, "Tea."]), ("delayed", ["Later."]), ("schedule", ["Check."]):
        assert [
            each.text for each in await deployment.wait_for(agent, "message_received", len(texts))
        ] == texts


@pytest.mark.parametrize("owner", ["the same", "the next"])
async def test_timers_survive_a_flush_of_redis(tmp_path, kafka, own_redis, monkeypatch, skip_an_hour, owner):
    monkeypatch.setattr(residents, "IDLE_SECONDS", 0)
    model = ScriptedModel(script)
    async with Deployment(tmp_path, kafka, own_redis.url, pack_bytes=1) as deployment:
        executor = await deployment.executor(worker, model=model)
        await set_timers(deployment)
        await until(lambda: not any(each.residents for each in executor._terms()))
        if owner == "the next":
            await stop(executor)
        with redis.Redis.from_url(own_redis.url) as connection:
            connection.flushall()
        skip_an_hour()
        if owner == "the next":
            await deployment.executor(worker, model=model)

        await until(lambda: {"Tea.", "Later.", "Check."} <= {prompt.text for prompt in model.prompts})
        await each_fires_once(deployment)
        await deployment.verified()


async def test_timers_fire_while_the_inbox_is_backed_up(deployment, monkeypatch, skip_an_hour):
    monkeypatch.setattr(term, "MAX_QUEUED", 5)
    gate, client = asyncio.Event(), deployment.client

    async def stuck(prompt):
        if prompt.text == "Flood.":
            await gate.wait()
        return script(prompt)

    executor = await deployment.executor(worker, model=ScriptedModel(stuck), max_steps=4)
    await set_timers(deployment)
    await asyncio.gather(*(client.send(f"flood{n}", "Flood.") for n in range(600)))
    await until(lambda: all(each.queued > term.MAX_QUEUED for each in executor._terms()))
    skip_an_hour()
    await each_fires_once(deployment)
    assert len(await client.agents()) < 600


async def test_a_deploys_new_schedule_starts_on_idle_agents_after_one_scan(deployment, monkeypatch):
    scans, summaries, model = [], History.summaries, ScriptedModel(script)
    monkeypatch.setattr(History, "summaries", lambda *given: scans.append(given) or summaries(*given))
    executor = await deployment.executor(worker, model=model)
    await deployment.client.ask("ada", "Hello.")
    await deployment.client.fork("ada", "copy")
    await stop(executor)
    assert scans == []

    scheduled = Agent("worker", model="scripted", schedules=[Schedule("check", "Check.", every=1)])
    executor = await deployment.executor(scheduled, model=model)
    assert (await deployment.wait_for("ada", "turn_ended", 2))[1].text == "re: Check."
    await until(lambda: all(each.writer.cursor.positions.get(TIMETABLE) for each in executor._terms()))
    await stop(executor)
    await deployment.executor(scheduled, model=model)
    await deployment.client.ask("copy", "Hello.")
    assert (len(scans), await deployment.client.timers("copy")) == (deployment.topics.partitions, [])


async def test_an_operator_sets_lists_and_removes_a_schedule(deployment):
    await deployment.executor(worker, model=ScriptedModel(script))
    perennial = partial(run, env=deployment.env)
    made, zone, moment = await asyncio.gather(
        perennial("schedule", "ada", "check", "Check.", "--every", "1s"),
        perennial("schedule", "ada", "other", "Check.", "--every", "1h", "--zone", "Mars"),
        perennial("send", "ada", "Hello.", "--at", "tomorrow"),
    )
    assert "check first fires at" in made.out
    assert "'Mars' is not a time zone" in zone.error
    assert "nor a time such as" in moment.error
    with pytest.raises(PerennialError, match="takes no tenant"):
        await deployment.client.schedule("acme/ada", Schedule("a", "A.", every=1), definition="beta/own")

    assert (await deployment.wait_for("ada", "turn_ended"))[0].text == "re: Check."
    (listed,) = (await perennial("schedule", "ada", "--json")).json
    assert (listed["name"], listed["recurs"], listed["owner"]) == ("check", "every 1s", "operator")
    assert "Leave it out" in (await perennial("schedule", "ada", "check", "--remove", "--json")).error
    assert (await perennial("schedule", "ada", "check", "--remove")).out == "check is removed.\n"
    assert await deployment.client.timers("ada") == []
    await deployment.verified()
