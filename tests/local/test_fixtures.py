"""The servers that other tests lean on are what they claim to be."""

import asyncio

import obstore
import psutil
import pytest
import redis
import requests
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient

from tests.waiting import until, until_sync


def listening_hosts(process):
    connections = psutil.Process(process.pid).net_connections()
    return {each.laddr.ip.removeprefix("::ffff:") for each in connections if each.status == "LISTEN"}


def test_the_shared_servers_answer(kafka, redis_url):
    assert AdminClient({"bootstrap.servers": kafka}).list_topics(timeout=10).brokers
    assert redis.from_url(redis_url).ping()


def test_the_secured_broker_admits_only_the_right_password(secured_kafka):
    right = {"bootstrap.servers": secured_kafka.address, **secured_kafka.properties}
    assert AdminClient(right).list_topics(timeout=10).brokers

    errors = []
    stranger = Producer(right | {"sasl.password": "wrong", "error_cb": errors.append})
    until_sync(lambda: stranger.poll(0) >= 0 and KafkaError._AUTHENTICATION in [e.code() for e in errors])
    assert listening_hosts(secured_kafka.process) == {"127.0.0.1"}


def test_the_bucket_takes_signed_requests_only(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    bucket = obstore.store.from_url(s3.url)
    bucket.put("fixture", b"bytes", mode="create")

    assert bucket.get("fixture").bytes() == b"bytes"
    assert requests.get(f"{s3.env['AWS_ENDPOINT_URL']}/perennial/fixture").status_code == 403
    assert listening_hosts(s3.process) == {"127.0.0.1"}


def test_the_registry_speaks_confluents_api(schema_registry):
    posted = requests.post(f"{schema_registry}/subjects/fixture/versions", json={"schema": '{"type":"long"}'})

    assert "long" in requests.get(f"{schema_registry}/schemas/ids/{posted.json()['id']}").json()["schema"]


async def test_until_returns_the_value_of_an_async_condition():
    answers = iter([None, 0, "ready"])

    assert await until(lambda: asyncio.sleep(0, next(answers))) == "ready"


async def test_until_shows_the_condition_that_never_held():
    pending = []
    with pytest.raises(pytest.fail.Exception, match=r"(?s)Still \[\] after 0.05 s.*lambda: pending"):
        await until(lambda: pending, timeout=0.05)
