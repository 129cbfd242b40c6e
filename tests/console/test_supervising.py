import pytest
from playwright.async_api import expect

from perennial import Agent, Team
from perennial.testing import ScriptedModel
from tests.console.controls import button, region, say, submit
from tests.console.shop import do, script

# A double cannot hold it.
PAYMENT = 2**53 + 1


async def test_an_operator_approves_edits_and_rejects_calls(page, visit, shop, deployment):
    client = deployment.client
    for agent, payment in ("ada", 1), ("bob", PAYMENT), ("cy", 3):
        await client.send(agent, do("refund", payment=payment))
        await deployment.wait_until(agent, "waiting")

    await visit("/agents/ada")
    await button(page, "Approve").click()
    await expect(page.get_by_role("log")).to_contain_text("Result: refunded 1")

    await page.get_by_role("link", name="Approvals 2").click()
    bob, cy = (page.get_by_role("article", name=f"for {agent}") for agent in ("bob", "cy"))
    await expect(bob).to_contain_text(str(PAYMENT))
    await button(bob, "Edit").click()
    shown = await page.get_by_label("Arguments").input_value()
    await submit(page, "Approve", Arguments="{")
    await expect(page.get_by_role("alert")).to_contain_text("must be a JSON object")
    await submit(page, "Approve", Arguments=shown.replace("{", '{"note": "by hand",'))
    await expect(bob).to_be_hidden()
    await button(cy, "Reject").click()
    await submit(page, "Reject", Reason="It was refunded before.")
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()

    assert "It was refunded before." in (await deployment.wait_for("cy", "turn_ended"))[0].text
    await deployment.wait_for("bob", "turn_ended")
    assert shop.refunds == [(1, ""), (PAYMENT, "by hand")]


async def test_the_fleet_is_searched_killed_and_resumed(page, visit, shop, deployment):
    await deployment.client.ask("acme/pr#7", "Hello.")
    await deployment.client.send("bob", do("count_stock"))
    await deployment.wait_for("bob", "tool_started")
    await visit("/")
    rows = page.locator("tbody tr")
    await expect(rows.locator(".status")).to_have_text(["Working", "Idle"])

    await button(page, "Kill switch").click()
    await submit(page, "Kill", Reason="A drill.")
    await expect(page.get_by_role("alert").filter(has_text="Killed the fleet")).to_contain_text("A drill.")
    await expect(rows.filter(has_text="bob").locator(".status")).to_have_text("Killed")
    await button(page, "Resume").click()
    await submit(page, "Resume")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    assert await deployment.client.switches() == []

    await page.keyboard.type("/pr#")
    await expect(rows).to_have_count(1)
    for _ in range(2):
        await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="acme/pr#7")).to_be_visible()
    await page.reload()
    await expect(page.get_by_role("log")).to_contain_text("Hello.")

    await page.keyboard.press("Control+k")
    await page.get_by_role("combobox", name="Agent or event").press_sequentially("bob@2\n")
    await expect(page.get_by_text("bob@2", exact=True)).to_be_visible()


@pytest.mark.usefixtures("shop")
async def test_the_controls_fit_the_role_and_a_revoked_token_is_signed_out(page, visit, gateway, deployment):
    client = deployment.client
    await client.send("acme/ada", do("refund", payment=1))
    await client.ask("other/bob", "Hello.")
    await page.goto(f"{gateway.url}/#/agents/acme%2Fada")
    for token in "wrong", await gateway.token_for("viewer", "acme"):
        await page.get_by_label("Token").fill(token)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_have_count(int(token == "wrong"))

    async def controls():
        await expect(page.get_by_role("article", name="Approval of refund")).to_be_visible()
        return [name for name in ("Send", "Approve", "Kill") if await button(page, name).count()]

    assert await controls() == []
    for role, expected in ("sender", ["Send"]), ("operator", ["Send", "Approve", "Kill"]):
        await visit("/agents/acme%2Fada", await gateway.token_for(role, "acme"))
        await expect(page.get_by_text(f"acme · {role}")).to_be_visible()
        assert await controls() == expected

    await page.get_by_role("link", name="Fleet").click()
    await expect(page.locator("tbody a")).to_have_text(["acme/ada"])
    await page.locator("tbody a").click()
    await say(page, "Still there?")
    await client.revoke_token(next(each.id for each in await client.tokens() if each.role == "operator"))
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert await page.evaluate("localStorage.length") == 0


async def test_a_child_is_in_the_tree_and_an_erased_family_leaves_its_outline(page, visit, deployment):
    await deployment.executor(
        Agent("lead", model="m", team=Team(spawn=["lead"])), model=ScriptedModel(script)
    )
    client = deployment.client
    await client.ask("ada", do("spawn", definition="lead", task="Count the secret stock."))
    await visit("/agents/ada/tree")
    await expect(page.locator(".branches ul ul")).to_contain_text("child")
    await expect(region(page, "Branch B")).to_contain_text("Count the secret stock.")

    await client.erase(await client.erasure("ada"))
    await page.reload()
    await expect(page.locator(".agent > header .status")).to_have_text("Erased")
    for view, shown in ("Chat", "Erased"), ("Time travel", "Erased"), ("Tree", "Forks and children"):
        await page.get_by_role("link", name=view, exact=True).click()
        await expect(page.locator(".panes")).to_contain_text(shown)
        await expect(page.get_by_role("main")).not_to_contain_text("secret")
