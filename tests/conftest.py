"""Real servers for every test, and an environment that holds none of the developer's settings."""

import os

import hypothesis
import pytest

from tests import servers
from tests.deployment import Deployment

hypothesis.settings.register_profile("perennial", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("perennial")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().startswith(("PERENNIAL_", "OPENAI_")) and not name.startswith("PERENNIAL_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PERENNIAL_HOME", str(tmp_path))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The host:port of a broker that all tests share, so each should use topics of its own."""
    with servers.shared_kafka(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """A Redis that all tests share. To flush or stop one, use `own_redis`."""
    with servers.shared_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def own_redis(tmp_path_factory):
    """A private Redis with `.url`, `.start()`, `.stop()` (keeps the data) and `.kill()` (loses it)."""
    with servers.running(servers.Redis(tmp_path_factory.mktemp("own-redis"))) as redis:
        yield redis


@pytest.fixture(scope="session")
def secured_kafka(tmp_path_factory):
    """A broker behind SASL_SSL: `.address`, and the librdkafka `.properties` that reach it."""
    with servers.running(servers.SecuredKafka(tmp_path_factory.mktemp("secured-kafka"))) as broker:
        yield broker


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """SeaweedFS: the `.url` of a bucket, and the AWS_* variables that reach it in `.env`."""
    with servers.running(servers.SeaweedFS(tmp_path_factory.mktemp("s3"))) as store:
        yield store


@pytest.fixture(scope="session")
def schema_registry(tmp_path_factory):
    """The base URL of Apicurio's Confluent-compatible API."""
    with servers.running(servers.Apicurio(tmp_path_factory.mktemp("registry"))) as registry:
        yield registry.url


@pytest.fixture
async def deployment(tmp_path, kafka, redis_url):
    """Fresh topics and a client, with no executor yet."""
    async with Deployment(tmp_path, kafka, redis_url) as deployment:
        yield deployment
