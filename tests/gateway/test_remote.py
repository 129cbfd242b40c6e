"""The client and the commands, with nothing but a gateway's URL and a token. The model is scripted."""

import asyncio
import inspect
import math
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from perennial import Budget, Client, Experiment, Image, NoAnswer, PerennialError, Schedule
from perennial.client import transport
from perennial.core.errors import NotFound, Unavailable
from tests.cli.command import deaf_address, run
from tests.deployment import Deployment
from tests.gateway.server import Gateway, path
from tests.gateway.shop import open_shop, stream
from tests.waiting import until

ADA = "acme/pr:7#a+b=c"


class Watched:
    """Notes which methods are used."""

    def __init__(self, client):
        self._client, self.used = client, set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(self._client, name)


async def outcome(client, name, *arguments, **options):
    try:
        result = getattr(client, name)(*arguments, **options)
        if name == "export":
            return "".join([piece async for piece in result])
        return [each async for each in result] if inspect.isasyncgen(result) else await result
    except PerennialError as error:
        return type(error), str(error)


async def test_every_method_gives_what_it_does_beside_the_servers(tmp_path, kafka, redis_url, monkeypatch):
    async def same(*call, **options):
        for _ in range(5):  # An agent may have moved on between the two.
            got, beside = [await outcome(each, *call, **options) for each in (client, direct)]
            if got == beside:
                break
        assert got == beside
        return got

    monkeypatch.setattr("perennial.client.supervision.OBEY_SECONDS", 60)
    monkeypatch.setattr("perennial.client.client._EXCUSE_SECONDS", 60)

    async with (
        Deployment(tmp_path, kafka, redis_url, encryption_key="k" * 32) as deployment,
        Gateway(deployment) as gateway,
    ):
        await open_shop(deployment, Experiment("trial", variants={"shop": 1}))
        client, direct = Watched(gateway.client), deployment.client
        assert isinstance(gateway.client, Client)
        odd = "Grüß\u2028dich \udcff\0"
        await client.ask(ADA, odd, data={"a": [1, None]}, attachments=[Image(b"png")], source="crm")
        await direct.ask("twin", odd, data={"a": [1, None]}, attachments=[Image(b"png")], source="crm")
        [ours], [theirs] = [await deployment.bodies(name, "message_received") for name in (ADA, "twin")]
        assert ours == theirs.model_copy(update={"id": ours.id, "sent_at": ours.sent_at})
        later = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
        await client.send(ADA, "Later", id="a/b?c", deliver_at=later)
        await client.schedule(ADA, Schedule("digest", "Write it.", cron="0 9 1 1 *", zone="Europe/Berlin"))
        await client.schedule(ADA, Schedule("often", "Look.", every="36h"))
        assert later.timestamp() * 1000 in [each.at for each in await same("timers", ADA)]
        await client.cancel_timer(ADA, "message:a/b?c")
        with pytest.raises(NoAnswer, match="script refuses"):
            await client.ask(ADA, "fail")

        asked = await client.send(ADA, "refund")
        await deployment.wait_until(ADA, "waiting")
        assert "For approval of refund" in (await same("answer", ADA, asked, timeout=0.1))[1]
        [pending] = await same("approvals")
        assert await client.approve(ADA, arguments={"cents": 7}) == pending.id
        assert (await client.answer(ADA, asked)).endswith("refunded 7")
        asked = await client.send(ADA, "refund")
        await deployment.wait_until(ADA, "waiting")
        await client.reject(ADA, why="No.")
        await client.answer(ADA, asked)
        assert [each.by for each in await deployment.bodies(ADA, "approval_decided")] == ["admin"] * 2

        assert await client.fork(f"{ADA}@6", "acme/fork", model="n") == "acme/fork@7"
        await client.set_model("acme/fork", None)
        await deployment.wait_for("acme/fork", "model_changed")
        await client.set_budget(Budget(steps=100, per="day"), ADA)
        for switch in "cancel", "kill", "resume", "pause":
            assert await getattr(client, switch)(tree="acme/fork", why="Test")
        await deployment.produce("bad key", '{"text": "Hi", "mode": "note"}')
        [letter] = await until(client.dead_letters)
        assert "Name the agent" in (await same("replay", letter.id))[1]
        await same("replay", letter.id, agent="twin")
        await direct.ask("twin", "Sync")
        assert [each.text for each in await deployment.bodies("twin", "message_received")][1:] == [
            "Hi",
            "Sync",
        ]
        await client.ask("acme/eve", "Hi", definition="trial")
        first, second = await client.draft("acme/eve", "Try", models=["n", None])
        await client.signal("acme/eve", "paid", 2.5, text=odd, data=[1], draft=first, visitor="v", id="o1")
        [paid] = await deployment.wait_for("acme/eve", "signal_received")
        assert (paid.id, paid.data, paid.visitor, paid.text) == ("o1", "[1]", "v", ours.text)
        assert [(each.model, each.signals) for each in await same("drafts", "acme/eve", wait=60)] == [
            ("n", {"paid": (1, 2.5)}),
            (None, {}),
        ]
        assert "has no computer" in (await same("split_visitors", "acme/eve", {first: 2}))[1]
        await client.keep(first)
        for draft in first, second:
            await deployment.wait_for(draft, "dismissed")
        assert "Too late" in (await same("discard_drafts", "acme/eve"))[1]
        assert (await same("experiment", "trial"))[0].signals["paid"].mean == (2.5, -math.inf, math.inf)
        issued = await client.create_token("app", "sender", tenant="acme", expires_in=60)
        assert (await client.revoke_token(issued.token.id)).status() == "revoked"
        await client.upload_harness("acme/coder", __file__)
        await same("pin_harness", "acme/coder", 1)

        for call in [
            ("agents",),
            ("agent", ADA),
            ("events", ADA),
            ("events", "acme/fork@7"),
            ("prompt", ADA),
            ("export", "acme/fork", "atif"),
            ("export", f"{ADA}@9"),
            ("switches",),
            ("budgets", ADA),
            ("budgets",),
            ("dead_letters",),
            ("dead_letter", letter.id),
            ("tokens",),
            ("experiments",),
            ("harnesses",),
            ("harness_versions", "acme/coder"),
            ("erasure", ADA),
        ]:
            assert (got := await same(*call)) and not isinstance(got, tuple), call
        for kind, *call in [
            (NotFound, "agent", "nobody"),
            (NotFound, "events", f"{ADA}@999"),
            (NotFound, "export", "nobody"),
            (NotFound, "experiment", "acme/none"),
            (NotFound, "visitor_experiment", "acme/eve"),
            (NotFound, "close_split", "acme/eve"),
            (PerennialError, "keep", "acme/eve"),
            (PerennialError, "agent", "no good"),
            (PerennialError, "fork", ADA, "acme/fork"),
            (PerennialError, "cancel_timer", ADA, "none"),
            (PerennialError, "approve", ADA),
            (Unavailable, "top"),
            (Unavailable, "spent", ADA),
        ]:
            assert (await same(*call))[0] is kind, call
        assert await client.clear_budget(ADA) == 1

        await gateway.http.get(path(ADA, "/prompt"))  # So that the gateway has its events at hand.
        async with stream(gateway.http, ADA, params={"after": (await client.agent(ADA)).seq}) as frames:
            await client.erase(await client.erasure(ADA), why="Asked to.")
            assert await anext(data["type"] async for name, _, data in frames if name == "event") == "erased"
        assert (await same("events", ADA))[0].sealed == b""
        assert "erased" in (await same("prompt", ADA))[1]
        for rest in "/events", "/state?at=1", "/events/1/text", "/events/1/attachments/0", "/export":
            assert "dich" not in (await gateway.http.get(path(ADA, rest))).text
        assert (await client.agent("acme/fork")).reason == "Erased by admin. Asked to."

    assert client.used | {"follow"} == {name for name in dir(Client) if not name.startswith("_")}


async def test_commands_work_from_a_machine_that_has_only_the_url(gateway, deployment, tmp_path):
    await open_shop(deployment)
    await deployment.produce("acme/ada", "garbage")
    await until(deployment.dead_letters)
    admin = partial(run, env=gateway.env | {"PERENNIAL_HOME": str(tmp_path / "elsewhere")})
    made = (
        await admin("token", "create", "app", "--role=operator", "--tenant=acme", "--expires=1h", "--json")
    ).json
    app = partial(run, env=gateway.env | {"PERENNIAL_TOKEN": made["secret"]})

    sent, letters, doctor, verify = await asyncio.gather(
        app("send", ADA, "Hello", "--wait"), app("dead-letters"), app("doctor"), app("verify")
    )
    assert sent.out == "re: Hello\n"
    assert "neither framed Avro nor JSON" in " ".join(letters.out.split())
    assert (doctor.status, "operator for the tenant acme" in doctor.out) == (0, True)
    assert "needs Kafka itself" in verify.error

    await admin("token", "revoke", made["id"])
    listed, refused = await asyncio.gather(admin("token", "ls"), app("ls"))
    assert "revoked" in listed.out
    assert "revoked" in refused.error
    assert not (tmp_path / "elsewhere").exists()


async def test_a_wrong_address_or_a_missing_token_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(transport, "PATIENCE_SECONDS", 0.2)
    with deaf_address() as address:
        with pytest.raises(PerennialError, match="Set PERENNIAL_TOKEN"):
            await Client(url=f"http://{address}").__aenter__()
        async with Client(url=f"http://{address}", token="t") as client:
            with pytest.raises(Unavailable, match=f"gateway at http://{address} did not answer"):
                await anext(client.follow("ada"))


async def test_with_no_redis_and_no_executor_a_message_and_a_kill_still_reach_kafka(tmp_path, kafka):
    with deaf_address() as address:
        async with (
            Deployment(tmp_path, kafka, f"redis://{address}") as deployment,
            Gateway(deployment) as gateway,
        ):
            await gateway.client.send("ada", "Hello")
            assert [each.key() for each in await deployment.records(deployment.topics.inbox)] == [b"ada"]
            assert await gateway.client.kill(fleet=True) is False
            assert [each.scope for each in await gateway.client.switches()] == ["fleet"]
            assert (await gateway.http.get(path("ada"))).status_code == 503
