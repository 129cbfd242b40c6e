"""Brokers that are slow, that die in the middle of a request, or that are behind."""

import asyncio
import socket
from concurrent.futures import wait
from uuid import uuid4

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from perennial.core.errors import Unavailable
from perennial.local.kafka import Kafka
from perennial.local.server import LOOPBACK
from perennial.log import groups
from perennial.log.admin import Admin
from perennial.log.put_off import PutOff
from perennial.settings import Settings
from tests import forked, servers
from tests.log.relay import FIND_COORDINATOR, LIST_OFFSETS, relay_to


async def test_a_connection_that_is_cut_gives_no_false_end(deployment):
    kinds = []

    async def all_but_the_first(kind):
        kinds.append(kind)
        return kind != LIST_OFFSETS or kinds.count(kind) > 1

    await deployment.produce("ada", "hi", 0)
    async with relay_to(deployment.settings.kafka, all_but_the_first) as address:
        admin = Admin(Settings(kafka=address))
        assert await asyncio.to_thread(admin.offset, deployment.topics.inbox, 0, end=True) == 1
    assert kinds.count(LIST_OFFSETS) > 1


async def test_a_put_off_command_outlasts_an_end_that_is_behind_and_a_lost_one_holds_nothing_up(
    deployment, monkeypatch
):
    kafka = deployment.kafka
    await kafka.sender.send(kafka.topics.commands, b"ada", b"of a newer release", 0)
    [command] = await deployment.records(kafka.topics.commands)
    positions = await PutOff(kafka, 0, {}).add(command)

    # One broker has no replaced leader to ask, so that one's answer is scripted.
    offset, behind = kafka.admin.offset, [1]
    monkeypatch.setattr(
        kafka.admin, "offset", lambda *at, end: behind.pop() if end and behind else offset(*at, end)
    )
    assert [copy.value() for copy in await PutOff(kafka, 0, positions).inherited()] == [command.value()]

    monkeypatch.setattr("perennial.log.kafka.LAG_SECONDS", 0)
    assert await PutOff(kafka, 1, positions).inherited() == []


def test_the_first_question_about_a_group_is_answered_on_a_new_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "TIMEOUT", 60)
    with servers.running(Kafka(tmp_path)) as broker:
        try:
            assert groups.Groups(Settings(kafka=broker.address)).describe("nobody") is None
        except KafkaException as error:  # The coordinator may answer that it is still loading.
            assert "COORDINATOR" in error.args[0].name()


async def ask_a_slow_coordinator(kafka):
    asked, turns_up, patience = asyncio.Event(), asyncio.Event(), groups.TIMEOUT

    async def slowly(kind):
        if kind == FIND_COORDINATOR:
            asked.set()
            await turns_up.wait()
        return True

    async with relay_to(kafka, slowly) as address:
        asking, group, groups.TIMEOUT = groups.Groups(Settings(kafka=address)), uuid4().hex, 0.5
        with pytest.raises(Unavailable, match="did not answer about the group"):
            await asyncio.to_thread(asking.members, group)
        await asked.wait()
        turns_up.set()
        await asyncio.to_thread(wait, list(groups._unanswered))
        groups.TIMEOUT = 6 * patience
        assert await asyncio.to_thread(asking.members, group) == []


def test_a_coordinator_that_turns_up_too_late_does_not_abort_the_process(kafka):
    """In one of its own, since librdkafka would take the other tests with it."""
    program = f"import asyncio, {__name__} as test; asyncio.run(test.ask_a_slow_coordinator({kafka!r}))"
    status, _, errors = forked.run("-c", f"import sys; sys.path.insert(0, '.'); {program}")
    assert status == 0, errors.decode()


def test_an_admin_client_that_is_stuck_is_replaced(kafka, monkeypatch):
    """As one can be after all brokers have died. This one is stuck on a socket that never answers."""
    admin = Admin(Settings(kafka=kafka))
    with socket.create_server((LOOPBACK, 0)) as silent, monkeypatch.context() as briefly:
        admin._client = AdminClient({"bootstrap.servers": f"{LOOPBACK}:{silent.getsockname()[1]}"})
        briefly.setattr("perennial.log.admin.TIMEOUT", 0.2)
        with pytest.raises(Unavailable, match="did not answer"):
            admin.cluster()
    assert admin.cluster()
