"""Real servers for every test, and an environment that holds none of the developer's settings."""

import asyncio
import os
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import hypothesis
import pytest

from sandboxd.runtime.install import install
from sandboxd.runtime.tools import Tools
from sandboxd.settings import Settings as SandboxSettings
from tests import hosts, servers
from tests.console import chromium
from tests.deployment import Deployment

hypothesis.settings.register_profile("perennial", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("perennial")
# A shell has its background jobs ignore Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    """xdist's workers share one broker, which is much less work than one each."""
    if session.config.pluginmanager.has_plugin("dsession"):
        session.config.add_cleanup((stack := ExitStack()).close)
        folder = stack.enter_context(TemporaryDirectory(dir=servers.room_in_memory()))
        os.environ["PERENNIAL_TEST_KAFKA"] = stack.enter_context(servers.shared_kafka(Path(folder)))
    # Other brokers are too short-lived for Java's optimising compiler to pay.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().startswith(("PERENNIAL_", "OPENAI_", "SANDBOXD_", "OTEL_")) and not name.startswith(
            "PERENNIAL_TEST_"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PERENNIAL_HOME", str(tmp_path))
    # As on a machine that cannot run sandboxes, whatever other tests have installed.
    monkeypatch.setenv("SANDBOXD_TOOLS", str(tmp_path / "no-tools"))
    monkeypatch.setenv("SANDBOXD_HOME", str(tmp_path / "sandboxd"))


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


@pytest.fixture(scope="session")
def sandbox_store(tmp_path_factory):
    """An object store that has the template `tiny`. Name one in PERENNIAL_TEST_SANDBOX_STORE to keep its builds."""
    install(Tools(SandboxSettings.load().tools), None, print)
    return Path(os.environ.get("PERENNIAL_TEST_SANDBOX_STORE") or tmp_path_factory.mktemp("sandbox-store"))


@pytest.fixture(scope="session")
def daemon(tmp_path_factory, sandbox_store):
    """A sandboxd that all tests share. To kill one, use `own_daemon`."""
    with suppress(PermissionError):
        os.nice(-2)  # This worker has the most to do, and would end long after the others.
    daemon = hosts.Daemon(tmp_path_factory.mktemp("sandboxd"), sandbox_store).start()
    template = hosts.tiny_template(tmp_path_factory.mktemp("tiny"))

    async def build():
        async with daemon.client() as client:
            await client.build(template)

    try:
        asyncio.run(build())
        yield daemon
    finally:
        daemon.stop()


@pytest.fixture
def own_daemon(tmp_path_factory, sandbox_store, daemon):
    """Starts another host, with an empty disk and by default the same store."""
    with ExitStack() as stack:

        def start(store=sandbox_store, **env):
            stack.callback((own := hosts.Daemon(tmp_path_factory.mktemp("sandboxd"), store, **env)).stop)
            return own.start()

        yield start


@pytest.fixture
async def sandboxes(daemon):
    """A client of the shared sandboxd. What a test leaves running there is deleted."""
    async with daemon.client() as client:
        yield client
        for each in await client.sandboxes():
            if each.host == daemon.id:
                await client.sandbox(each.id).delete()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all that needs sandboxd, so that templates are built once. A first build takes minutes.

    Another runs all that needs Kubernetes. xdist hands out groups before single tests, so both start at once.
    """
    for item in items:
        if os.geteuid() and (lack := _lack_of_an_ordinary_user(item)):
            item.add_marker(pytest.mark.skip(f"It needs {lack}. As root, scripts/test runs them all."))
        elif "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("cluster"))
            item.add_marker(pytest.mark.timeout(900))
        elif "daemon" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("sandboxd"))
            item.add_marker(pytest.mark.timeout(1200))


def _lack_of_an_ordinary_user(item):
    if {"sandbox_store", "cluster"} & {*item.fixturenames} or item.get_closest_marker("root"):
        return "root"
    return "Chromium" if "chromium_path" in item.fixturenames and not chromium.found() else None


@pytest.fixture
async def deployment(tmp_path, kafka, redis_url):
    """Fresh topics and a client, with no executor yet."""
    async with Deployment(tmp_path, kafka, redis_url) as deployment:
        yield deployment
