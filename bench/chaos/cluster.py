"""The deployment: which program runs on which machine, and how to tell that all is well."""

import asyncio
import os
import secrets
import signal
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import aiohttp
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

import sandboxd
from bench.chaos.machines import OUTSIDE, SERVICE, Machine, make_network
from perennial.core.errors import PerennialError
from perennial.local.class_archive import ClassArchive
from perennial.local.downloads import conda_package, java, maven_jars
from perennial.local.kafka import JARS
from perennial.local.redis import REDIS_VERSION
from sandboxd.runtime.install import install
from sandboxd.runtime.tools import Tools
from sandboxd.settings import Settings
from tests.cluster.programs import install_network_tools
from tests.hosts import tiny_template

T = TypeVar("T")

PARTITIONS = 6
OUTSIDE_PORT, PROBE_PORT, SANDBOXD_PORT = 8000, 9100, 7700
_ROOT = Path(__file__).parents[2]
_BROKER = """
process.roles=broker,controller
node.id={number}
listeners=PLAINTEXT://{address}:9092,CONTROLLER://{address}:9093
controller.listener.names=CONTROLLER
controller.quorum.voters={voters}
log.dirs=data
auto.create.topics.enable=false
offsets.topic.num.partitions=3
min.insync.replicas=2
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
replica.lag.time.max.ms=6000
leader.imbalance.check.interval.seconds=20
log.segment.bytes=33554432
"""


def download(folder: Path) -> dict[str, Path]:
    """All that needs the outside world. Once it is cached, this needs none."""
    (context := folder / "template").mkdir()
    install(Tools(Settings.load().tools), None, print)
    install_network_tools()
    return {
        "java": java(),
        "jars": maven_jars(*JARS),
        "redis": conda_package(f"redis-server={REDIS_VERSION}") / "bin/redis-server",
        "weed": conda_package("seaweedfs=4.18") / "bin/weed",
        "template": tiny_template(context),
    }


async def until(what: str, holds: Callable[[], Awaitable[T | None]], seconds: float = 300) -> T:
    try:
        async with asyncio.timeout(seconds):
            while not (found := await holds()):
                await asyncio.sleep(0.2)
            return found
    except TimeoutError:
        raise PerennialError(f"Waited {seconds:g} s in vain for {what}.") from None


class Cluster:
    def __init__(self, folder: Path, tasks: asyncio.TaskGroup) -> None:
        make_network()
        self.effects, self._tasks, self._programs = folder / "effects", tasks, download(folder)
        self.machines: list[Machine] = []

        def machines(name: str, count: int, has_disk: bool = False) -> list[Machine]:
            for number in range(count):
                self.machines.append(Machine(f"{name}{number}", 10 + len(self.machines), folder, has_disk))
            return self.machines[-count:]

        self.brokers, self.hosts = machines("broker", 3, has_disk=True), machines("host", 2, has_disk=True)
        self.executors, self.supervisors = machines("executor", 3), machines("supervisor", 2)
        [self.redis] = machines("redis", 1)
        [self.store] = machines("store", 1)
        [self.router] = machines("router", 1)
        self.kafka = ",".join(f"{each.address}:9092" for each in self.brokers)
        self.effects.touch()
        os.environ.update(self._settings(folder))
        self._keeping: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        await asyncio.gather(self._start_kafka(), self._start_computers())
        self._run(
            self.redis,
            self._programs["redis"],
            "--protected-mode",
            "no",
            "--save",
            "",
            "--locale-collate",
            "C",
        )
        for each in self.executors:
            self._serve(each, "perennial", "executor", Path(__file__).with_name("agents.py"))
        await until("an executor", lambda: self.is_ready(self.executors[0]))
        for each in self.supervisors:
            self._serve(each, "perennial", "supervisor")
        await self.well()

    async def stop(self) -> None:
        """The hosts go first, and in good order, since their cgroups would outlast our namespaces."""
        for each in (*self.executors, *self.supervisors, self.router):
            await each.switch_off()
        await asyncio.gather(*(each.switch_off(signal.SIGTERM) for each in self.hosts))
        for each in self.machines:
            await each.switch_off()
        for task in self._keeping:
            task.cancel()

    async def well(self) -> None:
        """Wait until every service is ready, and Kafka has all its replicas."""
        for each in (*self.executors, *self.supervisors, *self.hosts):
            await until(each.name, partial(self.is_ready, each))
        await self.replicated()

    async def replicated(self) -> None:
        def is_whole() -> bool:
            with suppress(KafkaException):
                found = self._admin().list_topics(timeout=3)
                partitions = [each for topic in found.topics.values() for each in topic.partitions.values()]
                return len(found.brokers) == 3 and all(len(each.isrs) == 3 for each in partitions)
            return False

        await until("Kafka's replicas", lambda: asyncio.to_thread(is_whole))

    async def is_ready(self, machine: Machine) -> bool:
        port = SANDBOXD_PORT if machine in (*self.hosts, self.router) else PROBE_PORT
        return await _answers("GET", f"http://{machine.address}:{port}/readyz")

    async def coordinator(self) -> Machine:
        """The broker that coordinates the executors' group."""

        def find() -> Machine | None:
            admin, group = self._admin(), "perennial.executors"
            with suppress(KafkaException, TimeoutError):
                described = admin.describe_consumer_groups([group], request_timeout=5)[group].result(10)
                return self.brokers[int(described.coordinator.id)]
            return None

        return await until("the coordinator", partial(asyncio.to_thread, find))

    def _admin(self) -> AdminClient:
        """A new one each time, since one that has seen all brokers die can stay stuck."""
        return AdminClient({"bootstrap.servers": self.kafka, "log_level": 0})

    def _settings(self, folder: Path) -> dict[str, str]:
        """Of every service, and of our own client."""
        return {
            "PYTHONPATH": str(_ROOT),
            "CHAOS_EFFECTS": str(self.effects),
            "OPENAI_BASE_URL": f"http://{OUTSIDE}:{OUTSIDE_PORT}/v1",
            "OPENAI_API_KEY": "unused",
            "AWS_ENDPOINT_URL": f"http://{self.store.address}:8333",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "chaos",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(),
            "PERENNIAL_HOME": str(folder),
            "PERENNIAL_KAFKA": self.kafka,
            "PERENNIAL_REDIS": f"redis://{self.redis.address}",
            "PERENNIAL_STORE": "s3://chaos/agents",
            "PERENNIAL_PARTITIONS": str(PARTITIONS),
            "PERENNIAL_PACK_BYTES": str(1 << 20),
            "PERENNIAL_LOG_FORMAT": "text",
            "SANDBOXD_URL": f"http://{self.router.address}:{SANDBOXD_PORT}",
            "SANDBOXD_TOKEN": secrets.token_hex(),
            "SANDBOXD_LOG_FORMAT": "text",
        }

    async def _start_kafka(self) -> None:
        program, jars = self._programs["java"], self._programs["jars"]
        voters = ",".join(f"{number}@{each.address}:9093" for number, each in enumerate(self.brokers))
        # They are restarted too often for Java's optimising compiler to pay.
        options: list[str | Path] = [
            "-Xmx1g",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-XX:-UsePerfData",
            "-cp",
            jars / "*",
        ]
        options += [
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
        ]
        for number, broker in enumerate(self.brokers):
            jvm = [program, *options, ClassArchive(program, jars, broker.folder).option]
            settings = _BROKER.format(number=number, address=broker.address, voters=voters)
            (broker.folder / "server.properties").write_text(settings)
            tool = ["kafka.tools.StorageTool", "format", "-cserver.properties", "-tchaos-cluster"]
            await asyncio.to_thread(
                subprocess.run, [*jvm, *tool], cwd=broker.folder, check=True, capture_output=True
            )
            self._run(broker, *jvm, "kafka.Kafka", "server.properties")
        await self.replicated()

    async def _start_computers(self) -> None:
        weed, address = self._programs["weed"], self.store.address
        sizes = "-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=100MiB"
        # Its parts meet at sockets in /tmp that are named by port, where another run's would answer too.
        master = 1100 + secrets.randbelow(900)
        parts = ("master.port", "volume.port", "filer.port", "s3.port.grpc")
        ports = [f"-{name}={port}" for port, name in enumerate(parts, master)]
        options = "-dir=.", f"-ip={address}", "-s3", "-master.telemetry=false"
        self._run(self.store, weed, "server", *options, *sizes, *ports)
        await until("the store", lambda: _answers("GET", f"http://{address}:8333/healthz"))
        shell = [str(weed), "shell", f"-master={address}:{master}"]
        await asyncio.to_thread(
            subprocess.run,
            shell,
            input=b"s3.bucket.create -name chaos",
            check=True,
            capture_output=True,
            timeout=120,
        )

        hosts = " ".join(f"http://{each.address}:{SANDBOXD_PORT}" for each in self.hosts)
        shared = {"store": "s3://chaos/computers", "port": SANDBOXD_PORT, "tunnel_port": SANDBOXD_PORT + 1}
        shared |= {"tunnel_url": "http://*.preview.test", "max_sandboxes": 50, "dead_seconds": 6}
        for each in *self.hosts, self.router:
            own = {"hosts": hosts} if each is self.router else {"home": each.folder / "home"}
            given = shared | own | {"bind": each.address}
            env = {f"SANDBOXD_{name.upper()}": str(value) for name, value in given.items()}
            self._serve(each, "sandboxd", "router" if each is self.router else "serve", **env)
        for each in *self.hosts, self.router:
            await until(each.name, partial(self.is_ready, each))
        template = self._programs["template"]
        template.write_text(f"{template.read_text()}egress: ['{OUTSIDE}:{OUTSIDE_PORT}']\nidle_seconds: 15\n")
        async with sandboxd.Client() as client:
            await until("the router's hosts", partial(_has_hosts, client))
            await client.build(template)

    def _serve(self, machine: Machine, *command: str | Path, **env: str) -> None:
        machine.env = env | {"PERENNIAL_METRICS": f"{machine.address}:{PROBE_PORT}"}
        self._run(machine, SERVICE, *command)

    def _run(self, machine: Machine, *command: str | Path) -> None:
        machine.command = command
        self._keeping.append(self._tasks.create_task(machine.keep()))


async def _has_hosts(client: sandboxd.Client) -> bool:
    return all(each.state == "ready" for each in (await client.pool()).hosts)


async def _answers(method: str, url: str) -> bool:
    with suppress(aiohttp.ClientError, TimeoutError):
        async with aiohttp.request(method, url, timeout=aiohttp.ClientTimeout(3)) as response:
            return response.ok
    return False
