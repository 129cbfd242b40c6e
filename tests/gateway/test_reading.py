"""What the console reads. The model is scripted."""

import asyncio
import re
from dataclasses import asdict

from perennial import Model, Schedule
from perennial.gateway.pages import Pages
from perennial.history.directory import Summary
from perennial.models.provider import Providers
from perennial.testing import ScriptedModel, ScriptedServer
from tests.gateway.server import Gateway, path
from tests.gateway.shop import PAGE, open_shop, script, shop
from tests.waiting import until


async def get(gateway, agent, rest, **query):
    response = await gateway.http.get(path(agent, rest), params=query)
    assert response.status_code == 200, response.text
    return response.json()


async def test_the_prompt_at_a_past_call_is_what_the_model_server_got_after_the_definition_changed(
    gateway, deployment
):
    scripted = ScriptedModel(script)
    with ScriptedServer(scripted) as server:
        first = Model("m", base_url=server.url, price={"input": 1, "output": 2}, params={"temperature": 0.5})
        second = Model("n", base_url=server.url, api="responses")
        async with Providers() as providers:
            for definition, messages in [
                (shop(model=first, memory=True), ["remember", "fetch", "Grüß dich"]),
                (shop(model=second, instructions="Be florid.", tools=[]), ["Again"]),
            ]:
                executor = await deployment.executor(definition, model=providers)
                for text in messages:
                    await gateway.client.ask("ada", text)
                executor.stop()
                await executor.task

    calls = await deployment.events("ada", "model_called")
    answers = await deployment.events("ada", "model_answered")
    assert len(calls) == 6
    for call, answer, received in zip(calls, answers, scripted.prompts, strict=True):
        response = await gateway.http.get(path("ada", "/prompt"), params={"at": call.seq})
        assert received.raw in response.content
        shown = response.json()
        assert shown["request"] == received.body == await gateway.client.prompt(call.id)
        assert (shown["sent"], shown["usage"]) == (True, answer.usage.model_dump())
    assert answers[0].usage.usd > 0
    between = await get(gateway, "ada", "/prompt", at=answers[0].seq)
    assert (between["sent"], between["call"], between["usage"]) == (False, calls[0].id, None)


async def test_the_state_and_the_events_anywhere_in_a_forks_lineage(gateway, deployment, monkeypatch):
    await open_shop(deployment, pack_bytes=10_000)
    client = gateway.client
    await client.ask("ada", "remember")
    await client.schedule("ada", Schedule("digest", "Write it.", cron="0 9 * * MON"))
    await client.send("ada", "refund")
    asked = await deployment.wait_until("ada", "waiting")
    await asyncio.gather(*(client.send("ada", f"{n}", mode="note") for n in range(260)))
    await client.send("ada", "Next", mode="follow_up")
    await deployment.wait_for("ada", "message_received", 263)
    forked = await gateway.http.post(
        path("ada", "/forks"), json={"id": "bob", "model": "other", "message": {"text": "Hi"}}
    )
    assert await client.answer("bob", forked.json()["message"]) == "re: Hi"
    events = await deployment.events("bob")
    cut = int(forked.json()["event"].rpartition("@")[2]) - 1

    start, then, crowded, now = [
        await get(gateway, "bob", "/state", at=at) for at in (1, asked.seq, cut, len(events))
    ]
    assert (start["memory"], start["timers"], start["spent"]["tokens"]) == ([], [], 0)
    assert [each["message"]["text"] for each in start["inbox"]] == ["remember"]
    assert (then["event"]["id"], then["agent"]["status"]) == (f"ada@{asked.seq}", "waiting")
    assert then["memory"] == now["memory"] == [{"name": "notes.md", "text": "Likes tea."}]
    assert [each["name"] for each in then["timers"]] == ["digest"]
    assert (then["approvals"][0]["tool"], then["spent"]["tokens"]) == ("refund", asked.tokens)
    assert crowded["agent"]["waiting"] == 261
    assert [each["seq"] for each in crowded["inbox"]] == list(range(cut - 99, cut + 1))
    assert (now["agent"]["id"], now["model"], now["inbox"]) == ("bob", "other", [])
    assert (await gateway.http.get(path("bob", "/state"), params={"at": 9999})).status_code == 404

    for at in 2, 255, 256, 257, cut + 1, cut + 2:
        summary = Summary.of(await deployment.client._history.state_at("bob", at))
        assert (await get(gateway, "bob", "/state", at=at))["agent"] == asdict(summary)

    async def ids(**query):
        page = await get(gateway, "bob", "/events", **query)
        return [each["id"] for each in page["events"]], page["first"], page["last"]

    assert await ids(after=250, limit=10) == ([each.id for each in events[250:260]], 251, 260)
    assert await ids(before=260, limit=10, latest=True) == ([each.id for each in events[249:259]], 250, 259)
    ends = [each for each in events if each.type == "turn_ended"]
    assert await ids(type="turn_ended", latest=True, limit=2) == (
        [e.id for e in ends],
        ends[0].seq,
        len(events),
    )
    assert (await ids(after=len(events)))[0] == []
    family = await get(gateway, "bob", "/family")
    assert [(each["agent"]["id"], each["parent"], each["relation"]) for each in family["members"]] == [
        ("ada", None, "root"),
        ("bob", "ada", "fork"),
    ]

    # Requests for one place share their reads, and decode little that they do not need.
    history, reads = deployment.client._history, []
    pages, head, expected = Pages(history), await history.state("bob"), await history.state_at("bob", 260)
    for name in "state_at", "events":
        read = getattr(history, name)
        monkeypatch.setattr(history, name, lambda *asked, read=read: reads.append(asked[1:]) or read(*asked))
    assert await asyncio.gather(pages.state_at(head, 260), pages.state_at(head, 260)) == [expected] * 2
    await pages.state_at(head, 10)
    await pages.read_ahead(head, [(200, 260)])
    assert [each async for each in pages.backwards(head, 1, head.seq)] == events[::-1]
    assert [each async for each in pages.events(head, 1, head.seq)] == events
    assert reads == [(256,), (257, min(292, head.seq)), (1, 42), (200, 256), (43, 199)]


async def test_the_fleet_is_searched_filtered_and_paged(gateway, deployment):
    async def listed(**query):
        pages = [(await gateway.http.get("/v1/agents", params=query | {"limit": 2})).json()]
        while cursor := pages[-1]["next"]:
            pages.append(
                (await gateway.http.get("/v1/agents", params=query | {"limit": 2, "cursor": cursor})).json()
            )
        return [each["id"] for page in pages for each in page["agents"]]

    await open_shop(deployment, shop("bank"))
    names = ["acme/events", "acme/pr:7#a+b=c", "acme", "zed"]
    for length, name in enumerate(names):
        await gateway.client.ask(name, "word " * 20 * length + ".")
    await gateway.client.send("Teller", "refund", definition="bank")
    await deployment.wait_until("Teller", "waiting")

    assert await listed() == sorted([*names, "Teller"])
    assert await listed(sort="tokens", definition="shop") == names[::-1]
    assert await listed(q="#A+") == ["acme/pr:7#a+b=c"]
    assert await listed(q="BANK") == await listed(status=["waiting", "held"]) == ["Teller"]
    assert await listed(tenant="acme") == names[:2]
    page = (await gateway.http.get("/v1/agents", params={"status": "idle", "limit": 1})).json()
    assert {status: total["agents"] for status, total in page["by_status"].items()} == {
        "idle": 4,
        "waiting": 1,
    }
    assert page["total"]["tokens"] == sum([(await gateway.client.agent(name)).tokens for name in names])

    async def names_both_definitions():
        return (await gateway.http.get("/v1/agents")).json()["definitions"] == ["bank", "shop"]

    await until(names_both_definitions)
    for name in names:
        assert (await get(gateway, name, ""))["id"] == name


async def test_what_agents_and_senders_wrote_is_only_ever_a_download(deployment):
    await open_shop(deployment)
    async with Gateway(deployment, preview_origins="https://*.preview.example.com") as gateway:
        page = {"media_type": "text/html", "name": 'a"\r\nb.html', "data": "PHNjcmlwdD4="}
        message = {"json": {"text": "fetch", "attachments": [page]}, "headers": {"Idempotency-Key": "once"}}
        for _ in range(2):
            sent = await gateway.http.post(path("ada", "/messages"), **message)
            assert (sent.status_code, sent.json()) == (202, {"agent": "ada", "id": "once"})
        await gateway.client.answer("ada", "once")
        assert len(await deployment.events("ada", "message_received")) == 1
        [result] = await deployment.events("ada", "tool_finished")

        for rest, content in [
            ("/events/1/attachments/0", b"<script>"),
            (f"/events/{result.seq}/text", PAGE.encode()),
            ("/export", PAGE.encode()),
        ]:
            response = await gateway.http.get(path("ada", rest))
            assert content in response.content
            assert response.headers["content-type"] == "application/octet-stream"
            assert re.fullmatch(r'attachment; filename="[\w.@-]+"', response.headers["content-disposition"])
            assert response.headers["x-content-type-options"] == "nosniff"
            assert "sandbox" in response.headers["content-security-policy"]

        anyone = await gateway.http_with(None)
        policy = (await anyone.get("/")).headers["content-security-policy"]
        assert "frame-src https://*.preview.example.com;" in policy
        assert "unsafe" not in policy
        assert (await anyone.get("/%2e%2e/door.py")).status_code == 404
        known = {"If-None-Match": (await anyone.get("/")).headers["etag"]}
        assert (await anyone.get("/", headers=known)).status_code == 304
        assert (await anyone.get("/%00")).status_code == 404
