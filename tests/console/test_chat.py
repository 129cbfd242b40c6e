from playwright.async_api import expect

from tests.console.controls import button, say, submit
from tests.console.shop import do
from tests.gateway.shop import stream
from tests.waiting import until

HIDE_FOR_A_MOMENT = """() => {
  Object.defineProperty(document, "hidden", { value: true, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
  delete document.hidden;
}"""


async def test_a_person_starts_an_agent_steers_it_and_watches_it_write(page, gateway, shop, deployment):
    await page.goto(gateway.link)
    await expect(page.get_by_text("No agents yet")).to_be_visible()
    assert "token" not in page.url

    await page.keyboard.press("n")
    await submit(page, "Start", ID="ada", Message=do("count_stock"))
    chat = page.get_by_role("log")
    await expect(chat.locator(".call")).to_contain_text("running")
    await say(page, "Only the red ones.")
    await expect(chat.get_by_text("Waiting to steer")).to_be_visible()
    await page.get_by_label("When it is read").select_option("follow_up")
    await say(page, "Then close up.")
    await page.get_by_role("tab", name="Inbox").click()
    await expect(page.get_by_role("tabpanel").locator("pre")).to_have_text(
        ["Only the red ones.", "Then close up."]
    )

    shop.counted.set()
    await expect(chat.locator(".bubble, .answer p:last-child")).to_have_text(
        [do("count_stock"), "Only the red ones.", "Only the red ones.", "Then close up.", "Then close up."]
    )
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert len(await deployment.wait_for("ada", "turn_ended", 2)) == 2  # The steer had no turn of its own.

    shop.model.go.clear()
    await say(page, "🌱 one two three four five **six** seven")
    await expect(chat.locator(".draft")).to_contain_text("🌱 one")
    await expect(chat.locator(".draft")).not_to_contain_text("seven")
    # With another follower the gateway keeps the words so far, and gives them to the page's next connection.
    async with stream(gateway.http, "ada"), page.expect_response("**/stream?*"):
        await page.evaluate(HIDE_FOR_A_MOMENT)
    await deployment.client.send("ada", "By the way", mode="note")
    await expect(chat.get_by_text("By the way")).to_be_visible()
    assert (await chat.locator(".draft").text_content()).count("🌱 one") == 1
    shop.model.go.set()
    await expect(chat.locator(".answer:not(.draft) strong")).to_have_text("six")


async def test_the_chat_misses_and_repeats_nothing_while_the_gateway_restarts(
    page, visit, gateway, shop, deployment
):
    await deployment.client.ask("ada", "first")
    await visit("/agents/ada")
    await say(page, "second")
    answers = page.locator(".answer:not(.draft) p:last-child")
    await expect(answers).to_have_text(["first", "second"])

    await gateway.stop()
    await expect(page.get_by_text("Trying again")).to_be_visible()
    await deployment.client.ask("ada", "third")
    await say(page, "fourth")
    await expect(page.get_by_role("alert")).to_contain_text("Not sent")
    await gateway.start()
    await button(page, "Send").click()

    await expect(answers).to_have_text(["first", "second", "third", "fourth"])
    await expect(page.get_by_text("Trying again")).to_be_hidden()


async def test_the_panels_show_memory_and_set_schedules_and_budgets(page, visit, shop, deployment):
    client, panel = deployment.client, page.get_by_role("tabpanel")
    await client.ask("ada", do("edit_memory", file="state.md", text="We close at six."))
    await visit("/agents/ada?panel=memory")
    await expect(panel).to_contain_text("We close at six.")

    await page.get_by_role("tab", name="Memory").press("ArrowRight")
    await button(page, "Add a schedule").click()
    await submit(page, "Add", Name="digest", When="61 9 * * MON", Message="Write the digest.")
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("minute")
    await submit(page, "Add", When="0 9 * * MON")
    await expect(panel).to_contain_text("Write the digest.")
    assert [each.name for each in await client.timers("ada")] == ["digest"]
    await button(page, "Remove digest").click()
    await submit(page, "Remove")
    await expect(panel).to_contain_text("Nothing is scheduled")

    await page.get_by_role("tab", name="Budget").click()
    await expect(panel).to_contain_text("1,000,000 tokens a day")
    await button(page, "Set a limit").click()
    await page.get_by_label("Meter", exact=True).select_option("steps")
    await submit(page, "Set", Amount="1")
    await expect(page.get_by_role("meter", name="1 step a day")).to_have_attribute("aria-valuenow", "100")
    await say(page, "More?")
    await expect(page.locator("header .status")).to_have_text("Paused")
    await button(page, "Clear its own limits").click()
    await submit(page, "Clear")
    await until(lambda: shop.model.prompts[-1].text == "More?")
