import asyncio
import json

from playwright.async_api import expect

from tests.console.controls import button, region, submit
from tests.console.shop import do


async def test_a_person_slides_back_reads_the_prompt_forks_and_compares(page, visit, shop, deployment):
    client = deployment.client
    await client.ask("ada", do("edit_memory", file="state.md", text="Monday"))
    cut = (await client.agent("ada")).seq
    await client.ask("ada", do("edit_memory", file="state.md", text="Friday"))
    calls, answers = [await deployment.events("ada", each) for each in ("model_called", "model_answered")]
    await visit("/agents/ada/time")
    state, prompt, slider = region(page, "State"), page.get_by_role("tabpanel"), page.get_by_role("slider")
    await state.get_by_text("1 memory file").click()
    await expect(state).to_contain_text("Friday")

    await slider.click(position={"x": 1, "y": 10})
    await expect(page.get_by_text("ada@1", exact=True)).to_be_visible()
    await slider.fill(str(cut))
    await state.get_by_text("1 memory file").click()
    await expect(state).to_contain_text("Monday")
    await expect(prompt).to_contain_text("As it would be sent")

    await page.keyboard.press("[")
    await expect(prompt).to_contain_text("Exactly as it was sent")
    await expect(prompt).to_contain_text(f"Tokens in{answers[1].usage.input_tokens:,}")
    await expect(prompt).to_contain_text(f"Cost${answers[1].usage.usd:.2f}")
    await button(prompt, "JSON").click()
    for more in await prompt.get_by_text("more characters").all():
        await more.click()
    assert json.loads(await prompt.locator("pre").text_content()) == shop.model.prompts[1].body
    await page.wait_for_url(f"**/time?at={calls[1].seq}")

    await slider.fill(str(cut))
    await button(page, "Fork from here").click()
    await submit(page, "Fork", New_ID="ada", Message="Try Sunday.", Model="another")
    await expect(page.get_by_role("alert")).to_contain_text("in use")
    await submit(page, "Fork", New_ID="ada2")
    await expect(page.get_by_role("log")).to_contain_text("Heard by another")
    assert b"Friday" not in shop.model.prompts[-1].raw

    await page.get_by_role("link", name="Tree").click()
    a, b = region(page, "Branch A"), region(page, "Branch B")
    await expect(a).to_contain_text(f"Both are the same up to event {cut}")
    await expect(a.locator(".bubble")).to_have_text([do("edit_memory", file="state.md", text="Friday")])
    await expect(b.locator(".bubble")).to_have_text(["Try Sunday."])
    await button(page, "Show ada2 as A").click()
    await expect(a.locator(".bubble")).to_have_text(["Try Sunday."])


async def test_a_long_chat_pages_back_and_the_slider_ends_where_it_is_left(page, visit, shop, deployment):
    texts = [f"number {number}" for number in range(45)]
    for text in texts:
        await deployment.client.send("ada", text, mode="follow_up")
    await deployment.wait_for("ada", "turn_ended", len(texts))
    await visit("/agents/ada")
    await expect(page.locator(".answer").last).to_be_in_viewport()
    await expect(page.locator(".bubble").get_by_text(texts[0], exact=True)).to_have_count(0)
    await button(page, "Show earlier").click()
    await expect(page.locator(".bubble")).to_have_text(texts)

    await page.keyboard.press("2")
    await page.get_by_role("slider").fill("5")
    await expect(page.get_by_text("ada@5", exact=True)).to_be_visible()
    held = asyncio.get_running_loop().create_future()
    await page.route("**/state?at=100", held.set_result)
    for seq in 100, 5:
        await page.get_by_role("slider").fill(str(seq))
        route = await held
    async with page.expect_response("**/state?at=5"):
        await route.continue_()
    await expect(page.get_by_text("ada@5", exact=True)).to_be_visible()
