"""Whatever users, tools and models write stays text. The `page` fixture fails on any script, request or violation."""

from urllib.parse import quote

from playwright.async_api import expect

from tests.console.controls import button, region
from tests.console.shop import do

SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"
TRICKS = f"""{SCRIPT}

<iframe srcdoc="<script>alert(3)</script>"></iframe><style>body {{ display: none }}</style>

[a](javascript:alert(4)) [b](JaVaScRiPt&#58;alert(5)) [c](data:text/html,x) [d](//tracker.invalid) [e](/v1/tokens)
<javascript:alert(6)> [f][ref] ![g](data:image/svg+xml,x) &lt;b&gt;bold&lt;/b&gt;

![pixel](https://tracker.invalid/pixel.png) [fine](https://docs.invalid/ "x\\" onclick=\\"alert(7)")

```"><script>alert(8)</script>
</pre>{SCRIPT}
```

| left | right |
|---|--:|
| {SCRIPT} | **1** |

{"> " * 500}deep

{"*" * 2000}deeper{"*" * 2000}

[ref]: vbscript:alert(9)"""
FOREIGN = "main :is(script, style, img, iframe, object, embed, [onerror], [onclick])"


async def test_script_tags_and_markdown_tricks_stay_text(page, visit, gateway, shop, deployment):
    async def shows_as_text(within):
        await expect(within.first).to_contain_text(SCRIPT)
        await expect(page.locator(FOREIGN)).to_have_count(0)

    client, agent = deployment.client, "acme/a:b+c=d#e"
    await client.ask(agent, do("echo", text=SCRIPT))
    await client.ask(agent, do("edit_memory", file="state.md", text=SCRIPT))
    await client.ask(agent, TRICKS, id=SCRIPT, source=SCRIPT)
    await client.send(agent, do("refund", payment=1, note=SCRIPT))
    await deployment.wait_until(agent, "waiting")
    await client.pause(tenant="acme", by=SCRIPT, why=SCRIPT)
    await client.send(agent, SCRIPT)

    await visit("/", await gateway.token_for("operator"))
    await shows_as_text(page.get_by_role("status").filter(has_text="Paused"))
    await page.get_by_role("link", name=agent).click()
    answer = page.locator(".answer").last
    await shows_as_text(answer)
    await expect(answer).to_contain_text("<b>bold</b>")
    await expect(answer.locator("td.right strong")).to_have_text("1")
    links = await answer.locator(".markdown a").evaluate_all("(all) => all.map((a) => [a.href, a.rel])")
    assert links == [
        [url, "noopener noreferrer"] for url in ("https://tracker.invalid/pixel.png", "https://docs.invalid/")
    ]
    await page.locator(".call summary").first.click()
    await shows_as_text(page.locator(".call pre.code"))
    for tab in "Inbox", "Memory":
        await page.get_by_role("tab", name=tab).click()
        await shows_as_text(page.get_by_role("tabpanel", name=tab))

    await page.get_by_role("link", name="Time travel").click()
    await page.get_by_text("As JSON").click()
    for name in "Events", "Event and state", "Prompt and app":
        await shows_as_text(region(page, name))
    await page.get_by_role("link", name="Tree").click()
    await shows_as_text(region(page, "Branch A"))
    await page.get_by_role("link", name="Approvals").click()
    await shows_as_text(page.get_by_role("article"))
    await page.goto(f"{gateway.url}/#/agents/{quote(SCRIPT.replace('/', ''), safe='')}")
    await expect(page.get_by_role("main")).to_contain_text("<script>alert(1)")
    await expect(page.locator(FOREIGN)).to_have_count(0)

    # Should the console ever write markup, the browser refuses it.
    refused = """() => {
      addEventListener("securitypolicyviolation", (event) => event.stopImmediatePropagation(), true);
      try { document.body.innerHTML = "<b>markup</b>" } catch (error) { return error.message }
    }"""
    assert "TrustedHTML" in await page.evaluate(refused)


async def test_an_attached_page_is_saved_and_never_opened(page, visit, shop, deployment, tmp_path):
    (file := tmp_path / "page.html").write_text(SCRIPT)
    await deployment.client.ask("ada", "See this.", attachments=[file])
    await visit("/agents/ada")
    async with page.expect_download() as saving:
        await page.get_by_role("button", name="page.html").click()
    assert (await (await saving.value).path()).read_text() == SCRIPT
    await expect(button(page, "Send")).to_be_visible()
