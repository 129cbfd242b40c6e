"""One gateway process with 2,000 open streams, on one agent, on 200 and on 2,000. Delays are in milliseconds.

For 10 s the agents are sent notes: 10 a second to the one, and 100 a second among the many. A delay is from the
executor's stamp on an event until a follower has read it, so it includes the commit. Every follower must get every
event once. The slow one follows the first agent from 12 MB back, and reads 1 KB a second. All the followers are in this
process. The gateway's processor time is in percent of a core, and Redis's connections are those of all services.
"""

import asyncio
import re
import resource
import secrets
import socket
import statistics
import sys
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack, suppress
from typing import cast

import psutil
from redis.asyncio import Redis

from bench.ours.rig import Rig
from bench.workload import Figures, Load
from perennial import Client
from perennial.core.errors import PerennialError
from perennial.history.redis import connect
from perennial.local.process import Process
from perennial.local.server import LOOPBACK, free_port

FOLLOWERS, SECONDS = 2000, 10
_STAMP = re.compile(rb'"seq":(\d+),"parent":[^,]*,"type":"\w+","time":(\d+)')


class Follower(asyncio.Protocol):
    """Bare, to leave the processor to the gateway. Over HTTP/1.1 a chunk holds whole events."""

    def __init__(self, request: bytes, seq: int, delays: list[float]) -> None:
        self._request, self.seq, self._delays, self._rest = request, seq, delays, b""
        self.is_caught_up = self.is_wrong = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).write(self._request)

    def data_received(self, data: bytes) -> None:
        whole, _, self._rest = (self._rest + data).rpartition(b"\n\n")
        self.is_caught_up |= b"event: agent" in whole
        for seq, stamp in _STAMP.findall(whole):
            self._delays.append(time.time() * 1000 - int(stamp))
            self.seq, self.is_wrong = int(seq), self.is_wrong or int(seq) != self.seq + 1


class Gateway:
    """A fresh process, and how to ask it for a stream."""

    def __init__(self, rig: Rig, stack: AsyncExitStack) -> None:
        self.address, self._token = (LOOPBACK, free_port()), secrets.token_hex(20)
        env = {"PERENNIAL_LISTEN": "{}:{}".format(*self.address), "PERENNIAL_ADMIN_TOKEN": self._token}
        env |= {"PERENNIAL_REQUEST_RATE": str(FOLLOWERS), "PERENNIAL_LOG_FORMAT": "text"}
        child = Process([sys.executable, "-m", "perennial", "gateway"], env=rig.env | env)
        stack.callback(child.kill)
        self.process = psutil.Process(child.pid)

    async def ready(self) -> None:
        async with Client(url="http://{}:{}".format(*self.address), token=self._token) as client:
            await client.switches()

    def request(self, agent: str, after: int) -> bytes:
        headers = f"Host: gateway\r\nAuthorization: Bearer {self._token}"
        return f"GET /v1/agents/{agent}/stream?after={after} HTTP/1.1\r\n{headers}\r\n\r\n".encode()


async def measure(load: Load) -> dict[str, Figures]:
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (2 * FOLLOWERS, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )
    async with Rig.start() as rig, rig.client() as client, connect(rig.settings) as redis:
        await rig.executor(None)
        agents = [f"agent{number}" for number in range(FOLLOWERS)]
        await asyncio.gather(*(client.send(agent, "Hello", mode="note") for agent in agents))
        await asyncio.gather(*(client.send(agents[0], "x" * 30_000, mode="note") for _ in range(400)))
        while sum(each.waiting for each in await client.agents()) < FOLLOWERS + 400:
            await asyncio.sleep(0.5)
        return {
            f"{count:,} followed{', and a slow follower' * slow}": await _once(
                rig, client, redis, agents[:count], slow
            )
            for count in (1, 200, FOLLOWERS)
            for slow in (False, True)
        }


async def _once(rig: Rig, client: Client, redis: Redis, agents: list[str], slow: bool) -> Figures:
    loop, delays = asyncio.get_running_loop(), list[float]()
    heads = {each.id: each.seq for each in await client.agents()}
    async with AsyncExitStack() as stack, asyncio.timeout(120):
        await (gateway := Gateway(rig, stack)).ready()
        followers = []
        for number in range(FOLLOWERS):
            agent = agents[number % len(agents)]
            follower = Follower(gateway.request(agent, heads[agent]), heads[agent], delays)
            transport, _ = await loop.create_connection(lambda each=follower: each, *gateway.address)  # type: ignore[misc]
            stack.callback(transport.abort)
            followers.append((agent, follower))
        if slow:
            stack.callback(asyncio.create_task(_dawdle(gateway, agents[0])).cancel)
        while not all(follower.is_caught_up for _, follower in followers):
            await asyncio.sleep(0.1)

        idle = await _busy(gateway.process, asyncio.sleep(2))
        busy = await _busy(gateway.process, _send_notes(client, agents, heads))
        while any(follower.seq < heads[agent] for agent, follower in followers):
            await asyncio.sleep(0.1)
        if any(follower.is_wrong for _, follower in followers):
            raise PerennialError("A follower missed an event, or got one twice.")
        return {
            "Deliveries": len(delays),
            "Median delay": statistics.median(delays),
            "99th percentile": statistics.quantiles(delays, n=100)[-1],
            "Processor": busy,
            "Processor when idle": idle,
            "MiB": gateway.process.memory_info().rss / 2**20,
            "Redis connections": (await redis.info("clients"))["connected_clients"],
        }


async def _send_notes(client: Client, agents: list[str], heads: dict[str, int]) -> None:
    rate, began = 10 if len(agents) == 1 else 100, time.monotonic()
    async with asyncio.TaskGroup() as group:
        for number in range(rate * SECONDS):
            await asyncio.sleep(began + number / rate - time.monotonic())
            heads[agent := agents[number % len(agents)]] += 1
            group.create_task(client.send(agent, "Something has happened.", mode="note"))


async def _dawdle(gateway: Gateway, agent: str) -> None:
    with socket.socket() as slow:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow.connect(gateway.address)
        slow.sendall(gateway.request(agent, 0))
        slow.setblocking(False)
        while await asyncio.get_running_loop().sock_recv(slow, 1000):
            await asyncio.sleep(1)


async def _busy(process: psutil.Process, work: Awaitable[None]) -> float:
    process.cpu_percent()
    await work
    return float(process.cpu_percent())
