"""Switches, budgets and approvals from the command line."""

import asyncio

from perennial import Agent, Budget, tool
from perennial.cli import switches
from perennial.testing import ScriptedModel, call
from tests.waiting import until


async def test_pause_and_resume_record_who_and_why(perennial, deployment, shop):
    await deployment.client.ask("ada", "hi")
    assert await perennial("pause", "ada", "--by", "ops", "--why", "A \x1b[2Jlook.") == (
        0,
        "Paused ada.\n",
        "",
    )
    assert (await deployment.client.agent("ada")).status == "paused"
    assert await perennial("kill", "--fleet") == (0, "Killed fleet.\n", "")

    resumed, listed = await perennial("resume", "ada"), await perennial("ls")
    assert "still killed" in resumed.err
    assert "Killed with fleet" in listed.err
    assert "pause agent:ada by ops: A \\x1b[2Jlook." in (await perennial("log", "ada")).out


async def test_a_switch_needs_exactly_one_scope_and_a_mistyped_agent_is_an_error(perennial, shop):
    none, two, wrong, absent = await asyncio.gather(
        perennial("kill"),
        perennial("kill", "ada", "--fleet"),
        perennial("kill", "--tenant", ""),
        perennial("kill", "adda"),
    )
    assert "Name an agent" in none.error
    assert "Name one scope" in two.error
    assert "not a scope" in wrong.error
    assert absent.status == 1
    assert "There is no agent adda" in absent.err


async def test_a_slow_look_at_an_agent_is_not_taken_for_its_absence(deployment, shop, monkeypatch):
    await deployment.client.ask("ada", "hi")
    look = deployment.client.agent

    async def slowly(agent):
        await asyncio.sleep(0.3)
        return await look(agent)

    monkeypatch.setattr(switches, "_ARRIVAL_SECONDS", 0)
    monkeypatch.setattr(deployment.client, "agent", slowly)
    assert (await switches._once_there(deployment.client, "ada")).id == "ada"


async def test_raising_a_definitions_budget_lets_the_agent_go_on(perennial, deployment):
    agent = Agent("a", model="home-made", budget=Budget(steps=1, per="month"))
    await deployment.executor(agent, model=ScriptedModel("one", "two"))
    await deployment.client.ask("ada", "hi")
    message = await deployment.client.send("ada", "again")
    assert (
        "`perennial budget ada --steps N --per month`"
        in (await deployment.wait_until("ada", "paused")).reason
    )
    await until(deployment.client.budgets)
    table, unpriced = await asyncio.gather(
        perennial("budget", "ada"), perennial("budget", "--fleet", "--usd", "5")
    )
    assert table.out.splitlines()[1].split() == [
        "agent:ada",
        "month",
        "1",
        "steps",
        "1",
        "steps",
        "-",
        "definition",
        "a",
    ]
    assert 'Model("home-made", price=' in unpriced.error

    assert (await perennial("budget", "ada", "--steps", "5")).out == "Set 5 steps a month for agent:ada.\n"
    assert await deployment.client.answer("ada", message) == "two"
    (standing,) = (await perennial("budget", "ada", "--json")).json
    assert (standing["amount"], standing["spent"], standing["definition"]) == (5, 2, None)
    assert "Leave it out" in (await perennial("budget", "ada", "--clear", "--json")).error
    assert (await perennial("budget", "ada", "--clear")).out == "Removed 1 limit of agent:ada.\n"


async def test_a_definition_that_is_gone_no_longer_stands_in_the_way_of_a_dollar_budget(deployment):
    async def listed(name):
        return [each.definition for each in await deployment.client.budgets()] == [name]

    for name, model in ("old", "home-made"), ("new", "gpt-5"):
        await deployment.executor(Agent(name, model=model, budget=Budget(steps=9)), model=ScriptedModel())
        await until(lambda name=name: listed(name))
    await deployment.client.set_budget(Budget(usd=5), fleet=True)


async def test_a_waiting_call_is_listed_edited_and_approved(perennial, deployment):
    @tool(approval=True)
    async def refund(cents: int) -> str:
        return f"refunded {cents}"

    model = ScriptedModel(lambda prompt: prompt.results or call("refund", cents=900))
    await deployment.executor(Agent("a", model="m", tools=[refund]), model=model)
    message = await deployment.client.send("ada", "go")
    await deployment.wait_until("ada", "waiting")

    listed, broken = await asyncio.gather(
        perennial("approvals"), perennial("approve", "ada", "--arguments", "[1]")
    )
    assert listed.out.splitlines()[1].endswith('refund {"cents": 900}')
    assert "must be a JSON object" in broken.error
    assert await perennial("approve", "ada@6", "--arguments", '{"cents": 9}') == (0, "Approved ada@6.\n", "")
    assert (await deployment.client.answer("ada", message)).endswith("refunded 9")
    assert "waiting for no approval" in (await perennial("reject", "ada")).error
