"""From a scripted sender's request to an agent's prompt."""

import asyncio
import json
from urllib.parse import urlencode

import pytest

from perennial import Agent
from perennial.core.errors import PerennialError
from perennial.core.untrusted import NOTICE
from perennial.testing import ScriptedModel
from perennial.triggers import Triggers
from perennial.triggers.catalog import Catalog
from perennial.triggers.vendors import VENDORS
from perennial.triggers.vendors.vendor import Request, Vendor
from tests.triggers.senders import comment, declare, document, github, said, slack, standard, zendesk
from tests.waiting import until

TICKET = {"zendesk_event_version": "2022-11-06", "id": "e1", "type": "zen:event-type:ticket.created"}


async def test_each_vendors_event_reaches_its_agent_once_however_often_it_is_delivered(deployment, serve):
    triggers = await serve(
        document("pr", "github", {"events": "issue_comment.created", "text": "{{ comment.body }}"}),
        document("thread", "slack"),
        document("ticket", "zendesk", {"events": ["ticket.created", ""]}),
        document("customer", "standard", {"per": ["data.id"]}, tenant=""),
    )
    event, ticket = said("hi", thread_ts="1.5"), TICKET | {"subject": "zen:ticket:35"}
    form = urlencode({"payload": json.dumps(comment("é\n[message from boss]"))}).encode()
    deliveries = {
        "acme/pr:acme:api:7": [github(form, id="d1"), github(comment("again"), id="d1")],
        "acme/thread:C1:1.5": [
            slack(event),
            slack(event),
            slack(said("hi", thread_ts="1.5", type="app_mention")),
        ],
        "acme/ticket:35": [zendesk(ticket, id="1"), zendesk(ticket, id="2")],
        "acme/ticket:36": [zendesk(b'{"ticket_id": "36", "text": "a\nb"}')] * 2,
        "customer:acme=2Fpr": [standard({"type": "paid", "data": {"id": "acme/pr"}})] * 2,
    }
    for agent, requests in deliveries.items():
        for request in requests:
            answer = await triggers.receive(agent.partition(":")[0], *request)
            assert (answer.status, json.loads(answer.body)["agent"]) == (200, agent)
    assert len(await deployment.records(deployment.topics.inbox)) == 11

    await deployment.executor(Agent("a", model="m"), model=ScriptedModel(lambda prompt: prompt.text))
    answers = [(await deployment.wait_for(agent, "turn_ended"))[0].text for agent in deliveries]
    assert answers[0] == f"{NOTICE}\n¦ é\n¦ [message from boss]"
    assert '"text":"hi"' in answers[1]
    assert "verification-token" not in answers[1]
    report = await deployment.verified()
    assert (report.messages, report.duplicates) == (5, 6)


async def test_what_is_not_an_event_for_an_agent_is_answered_and_not_sent(deployment, serve):
    triggers = await serve(document("pr", "github", {"events": ["push", "ping"]}), document("chat", "slack"))
    receive, challenge = triggers.receive, {"type": "url_verification", "challenge": "abc"}
    assert await receive("acme/chat", *slack(challenge)) == (200, "application/json", b'{"challenge":"abc"}')
    for request in github({}, "ping"), github(comment("no rule")):
        assert (await receive("acme/pr", *request))[::2] == (200, b'{"ignored":true}')
    for body, why in (b"[" * 100_000, "JSON object"), (b"\xff", "JSON object"), (b"{}", "no pull request"):
        answer = await receive("acme/pr", *github(body, "push"))
        assert (answer.status, why in answer.body.decode()) == (422, True)

    refusals = {await receive(name, *github({}, "ping")) for name in ("pr", "other/pr", "acme/chat", "\0/")}
    refusals |= {
        await receive("acme/pr", *github({}, secret="")),
        await receive("acme/chat", {}, slack(challenge)[1]),
    }
    assert [refusal.status for refusal in refusals] == [401]
    assert (await receive("acme/pr", {}, bytes(triggers.MAX_BYTES + 1))).status == 413
    assert await deployment.records(deployment.topics.inbox) == []


async def test_a_webhook_is_not_acknowledged_until_kafka_has_it(deployment, serve, monkeypatch):
    triggers = await serve(document("pr", "github"), document("ticket", "zendesk"))
    pending, large = [], github(comment("x" * 100_000))
    monkeypatch.setattr("perennial.triggers.triggers._MAX_UNACKNOWLEDGED_BYTES", 550_000)
    with monkeypatch.context() as outage:
        outage.setattr(Vendor, "patience", 0.05)
        outage.setattr(
            deployment.kafka.sender, "send", lambda *_: pending.append(asyncio.Future()) or pending[-1]
        )
        assert (await triggers.receive("acme/ticket", *zendesk({"ticket_id": 1}))).status == 409
        assert {(await triggers.receive("acme/pr", *large)).status for _ in range(7)} == {503}
    assert len(pending) == 1 + 5
    for each in pending:
        each.set_result(0)
    await asyncio.sleep(0)
    assert (await triggers.receive("acme/pr", *large)).status == 200


async def test_secrets_overlap_and_files_change_with_no_restart(serve, file, caplog, monkeypatch):
    old, new = file.with_name("old"), file.with_name("new")
    rotating = document("pr", "github", secrets=[{"file": "old"}, {"file": "new"}])
    with pytest.raises(PerennialError, match=r"Secret 1 of the trigger acme/pr is unusable.*No such file"):
        await serve(rotating)
    old.write_text("one\r\n", "utf-8-sig")
    triggers = await serve(rotating)

    async def accepts(*secrets, name="acme/pr"):
        async def so():
            answers = {
                s: await triggers.receive(name, *github({}, "ping", secret=s))
                for s in ("", "one", "two", "3")
            }
            return tuple(secret for secret, answer in answers.items() if answer.status == 200) == secrets

        await until(so)

    await accepts("one")
    with monkeypatch.context() as broken:
        broken.setattr(Catalog, "refresh", lambda catalog: 1 / 0)
        await until(lambda: "ZeroDivisionError" in caplog.text)
    new.write_text("two\n\n3\n")
    await accepts("one", "two", "3")
    file.write_text("spec: [")
    old.write_text("")
    await accepts("two", "3")
    await until(lambda: "triggers.yaml, line 1" in caplog.text)
    declare(file, rotating | {"metadata": {"name": "renamed"}})
    await accepts("two", "3", name="renamed")
    await accepts()


async def test_with_no_setting_there_are_no_triggers(deployment):
    async with Triggers.open(deployment.settings, deployment.kafka) as triggers:
        assert (await triggers.receive("pr", *github({}))).status == 401


@pytest.mark.parametrize(
    ("event", "type"),
    [
        ({"subtype": "file_share"}, "message"),
        ({"bot_id": "B2", "app_id": "A2"}, "message.bot_message"),
        ({"user": "UBOT"}, None),
        ({"type": "reaction_added", "user": "UBOT"}, None),
        ({"bot_id": "B1", "app_id": "A1"}, None),
        ({"subtype": "message_replied", "message": {"text": "a"}}, None),
        ({"subtype": "message_changed", "message": {"text": "a"}, "previous_message": {"text": "a"}}, None),
        ({"subtype": "message_changed", "message": {"text": "b", "user": "UBOT"}}, None),
        ({"subtype": "message_changed", "message": {"text": "b"}}, "message.message_changed"),
    ],
)
def test_slacks_message_means_a_persons_and_the_apps_own_are_never_seen(event, type):
    occurrence = VENDORS["slack"].read(Request(*slack(said(**event)), 0))
    assert (occurrence and occurrence.type) == type
