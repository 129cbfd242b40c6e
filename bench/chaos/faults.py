"""What is done to the deployment. Each fault strikes, lasts some seconds, and is mended."""

import asyncio
import random
import shutil
import signal
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import psutil
from redis import RedisError
from redis.asyncio import Redis

from bench.chaos.checker import KILL_SECONDS
from bench.chaos.cluster import Cluster, until
from bench.chaos.evidence import Evidence, Window
from bench.chaos.machines import OUTSIDE, Machine
from bench.chaos.outside import Outside, Trouble
from bench.chaos.traffic import Traffic
from bench.workload import repeated
from perennial import Client, PerennialError

ALONE = "alone"  # The lane of faults whose promise holds only while nothing else is wrong.
_MOST_AT_ONCE, _BURST = 3, 5


@dataclass
class Stage:
    cluster: Cluster
    outside: Outside
    traffic: Traffic
    client: Client
    evidence: Evidence
    struck: Counter[str] = field(default_factory=Counter)
    rogues: "count[int]" = field(default_factory=count)
    mishaps: list[str] = field(default_factory=list)  # Waits that were in vain.


@dataclass
class Strike:
    """One occasion of a fault, with dice of its own, so that a seed gives the same faults whatever their timing."""

    stage: Stage
    chance: random.Random
    name: str

    def pick(self, machines: Sequence[Machine]) -> Machine:
        self.say((machine := self.chance.choice(machines)).name)
        return machine

    def say(self, text: str) -> None:
        print(f"{time.strftime('%H:%M:%S')} {self.name}: {text}", flush=True)

    async def last(self) -> None:
        """Some end before a session of Kafka's does, at 6 s, and some after."""
        await asyncio.sleep(self.chance.uniform(*self.chance.choice([(0.2, 5), (0.2, 5), (6, 11)])))


Fault = Callable[[Strike], Awaitable[None]]
Victims = Callable[[Cluster], Sequence[Machine]]


def kill(victims: Victims) -> Fault:
    async def fault(strike: Strike) -> None:
        await _take_down(strike, strike.pick(victims(strike.stage.cluster)))

    return fault


def freeze(victims: Victims) -> Fault:
    async def fault(strike: Strike) -> None:
        (machine := strike.pick(victims(strike.stage.cluster))).send(signal.SIGSTOP)
        await strike.last()
        machine.send(signal.SIGCONT)

    return fault


def cut_off(victims: Victims) -> Fault:
    """From all, or from some. Half of the time it is in one direction only."""

    async def fault(strike: Strike) -> None:
        machine = strike.pick(victims(cluster := strike.stage.cluster))
        share, is_mutual = strike.chance.choice([0.4, 1]), strike.chance.random() < 0.5
        others = [each for each in cluster.machines if each is not machine and strike.chance.random() < share]
        addresses = [each.address for each in others] + [OUTSIDE] * (share == 1)
        strike.say(f"from {'all' if share == 1 else ' '.join(each.name for each in others)}")
        machine.mute(addresses)
        for each in others if is_mutual else ():
            each.mute([machine.address])
        await strike.last()
        machine.unmute(addresses)
        for each in others if is_mutual else ():
            each.unmute([machine.address])

    return fault


def fill_disk(victims: Victims) -> Fault:
    async def fault(strike: Strike) -> None:
        await asyncio.to_thread((machine := strike.pick(victims(strike.stage.cluster))).fill_disk)
        await strike.last()
        machine.clear_disk()

    return fault


def trouble_model(trouble: Trouble) -> Fault:
    async def fault(strike: Strike) -> None:
        strike.stage.outside.trouble = trouble
        await strike.last()
        strike.stage.outside.trouble = None

    return fault


async def lose_coordinator(strike: Strike) -> None:
    await _take_down(strike, strike.pick([await strike.stage.cluster.coordinator()]))


async def lose_all_brokers(strike: Strike) -> None:
    await asyncio.gather(*(_take_down(strike, each) for each in strike.stage.cluster.brokers))


async def lose_host(strike: Strike) -> None:
    """With the processes of its sandboxes, which are those in its cgroups."""
    await (host := strike.pick(strike.stage.cluster.hosts)).switch_off()
    group = f"sandboxd-{(host.folder / 'home/host').read_text().strip()}"
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if group in (await asyncio.to_thread(_cgroups, process)):
                process.kill()
    await _take_down(strike, host)


async def flush_redis(strike: Strike) -> None:
    await _tell_redis(strike.stage.cluster.redis, "FLUSHALL")


async def rewind_redis(strike: Strike) -> None:
    """It restarts from a snapshot that is some seconds old, or from the one that was taken the time before."""
    folder = (redis := strike.stage.cluster.redis).folder
    await _tell_redis(redis, "SAVE")
    await strike.last()
    await redis.switch_off()
    if strike.chance.random() < 0.5 and (folder / "old.rdb").exists():
        shutil.copy(folder / "old.rdb", folder / "dump.rdb")
    shutil.copy(folder / "dump.rdb", folder / "old.rdb")
    redis.switch_on()


async def skew_clock(strike: Strike) -> None:
    cluster = strike.stage.cluster
    machine = strike.pick([*cluster.executors, *cluster.executors, *cluster.supervisors, *cluster.hosts])
    machine.skew(strike.chance.uniform(-60, 60))
    await strike.last()
    await strike.last()
    machine.skew(0)


async def misbehave(strike: Strike) -> None:
    """Garbage on every partition, a result of 20 MB, and a flood."""
    stage, rogue = strike.stage, f"rogue{next(strike.stage.rogues)}"
    stage.evidence.mischief.append(time.time())
    stage.traffic.send_garbage()
    stage.traffic.send(rogue, "rogue", "shout", wants_reply=False)
    _flood(stage, rogue)
    await strike.last()


async def crash_loop(strike: Strike) -> None:
    async def is_parked() -> bool:
        with suppress(PerennialError):
            return (await stage.client.agent(rogue)).status == "parked"
        return False

    stage, rogue = strike.stage, f"rogue{next(strike.stage.rogues)}"
    stage.evidence.mischief.append(time.time())
    stage.traffic.send(rogue, "rogue", "crash", wants_reply=False)
    await until(f"{rogue} to be parked", is_parked)


async def deploy(strike: Strike, restarts: int = 3, at_once: int = 1) -> None:
    cluster, began = strike.stage.cluster, time.time()
    serving = deque(cluster.executors)

    async def restart() -> None:
        executor = serving.popleft()
        if (status := await executor.switch_off(signal.SIGTERM)) != 0:
            raise PerennialError(f"{executor.name} did not end well after SIGTERM: {status}.")
        executor.switch_on()
        await until(executor.name, partial(cluster.is_ready, executor))
        serving.append(executor)

    await repeated(restart, restarts, at_once)
    await strike.stage.traffic.fresh_answers()
    strike.stage.evidence.deploys.append(Window(began, time.time()))


async def throw_kill_switch(strike: Strike) -> None:
    """Behind a backlog."""
    stage = strike.stage
    for _ in range(3):
        _flood(stage, f"rogue{next(stage.rogues)}")
    await stage.traffic.insist(lambda: stage.client.kill(definition="drilled"))
    thrown = time.time()
    await asyncio.sleep(KILL_SECONDS + 2)
    stage.evidence.kills.append(Window(thrown, time.time()))
    await stage.traffic.insist(lambda: stage.client.resume(definition="drilled"))


def _brokers(cluster: Cluster) -> Sequence[Machine]:
    return cluster.brokers


def _executors(cluster: Cluster) -> Sequence[Machine]:
    return cluster.executors


def _supervisors(cluster: Cluster) -> Sequence[Machine]:
    return cluster.supervisors


def _sandboxd(cluster: Cluster) -> Sequence[Machine]:
    return [*cluster.hosts, *cluster.hosts, cluster.router]


# By name: its lane, which has one fault at a time, how many there are of it in a deck, and what it does.
FAULTS: dict[str, tuple[str, int, Fault]] = {
    "executor killed": ("executors", 10, kill(_executors)),
    "executor frozen": ("executors", 10, freeze(_executors)),
    "executor cut off": ("executors", 8, cut_off(_executors)),
    "a tool crashes its executor": ("executors", 1, crash_loop),
    "supervisor killed": ("supervisors", 4, kill(_supervisors)),
    "supervisor frozen": ("supervisors", 2, freeze(_supervisors)),
    "supervisor cut off": ("supervisors", 2, cut_off(_supervisors)),
    "broker killed": ("kafka", 2, kill(_brokers)),
    "coordinator killed": ("kafka", 2, lose_coordinator),
    "broker frozen": ("kafka", 2, freeze(_brokers)),
    "broker cut off": ("kafka", 2, cut_off(_brokers)),
    "broker's disk full": ("kafka", 2, fill_disk(_brokers)),
    "all brokers killed": ("kafka", 1, lose_all_brokers),
    "Redis flushed": ("redis", 4, flush_redis),
    "Redis rewound": ("redis", 4, rewind_redis),
    "Redis cut off": ("redis", 2, cut_off(lambda cluster: [cluster.redis])),
    "store frozen": ("store", 2, freeze(lambda cluster: [cluster.store])),
    "store cut off": ("store", 4, cut_off(lambda cluster: [cluster.store])),
    "sandboxd killed": ("computers", 4, kill(_sandboxd)),
    "sandboxd frozen": ("computers", 2, freeze(_sandboxd)),
    "sandboxd cut off": ("computers", 2, cut_off(_sandboxd)),
    "host lost": ("computers", 4, lose_host),
    "host's disk full": ("computers", 2, fill_disk(lambda cluster: cluster.hosts)),
    "clock skewed": ("clocks", 6, skew_clock),
    "model 429": ("model", 2, trouble_model("429")),
    "model 500": ("model", 2, trouble_model("500")),
    "model's stream cut": ("model", 4, trouble_model("cut")),
    "bad neighbour": ("neighbours", 2, misbehave),
    "rolling deploy": (ALONE, 1, deploy),
    "kill switch": (ALONE, 1, throw_kill_switch),
}


async def _strike(stage: Stage, name: str, seed: float) -> None:
    lane, _, fault = FAULTS[name]
    if lane == ALONE:
        await stage.cluster.well()
        for _ in range(2):
            await stage.traffic.fresh_answers()
    (occasion := Strike(stage, random.Random(seed), name)).say(
        f"number {stage.struck.total() + 1}, after {stage.traffic.answers:,} answers"
    )
    stage.struck[name] += 1
    await fault(occasion)
    if lane == "kafka":  # Or the next could leave no replica that has all.
        await stage.cluster.replicated()


def _deal(names: Sequence[str], chance: random.Random) -> Iterator[str]:
    """From shuffled decks, of which the first has one of each. A card that would wait lets another go first."""
    lane, deck = None, list(names)
    while True:
        chance.shuffle(deck)
        while deck:
            deck.remove(name := next((each for each in deck if FAULTS[each][0] != lane), deck[0]))
            lane = FAULTS[name][0]
            yield name
        deck = [name for name in names for _ in range(FAULTS[name][1])]


async def wreak(
    stage: Stage, names: Sequence[str], chance: random.Random, count: int, turns: int, seconds: float
) -> None:
    """Spread the faults over the turns, in bursts. Unpaced, most would strike a deployment that is already down."""
    running: dict[str, asyncio.Task[None]] = {}
    deadline = time.monotonic() + seconds
    async with asyncio.TaskGroup() as tasks:
        for number, name in zip(range(count), _deal(names, chance), strict=False):
            if number % _BURST == 0:
                await stage.traffic.answered(turns * min(number + _BURST, count) // count)
            if time.monotonic() > deadline:
                break
            lane = FAULTS[name][0]
            while running and (
                {lane, ALONE} & running.keys() or lane == ALONE or len(running) >= _MOST_AT_ONCE
            ):
                await asyncio.wait(running.values(), return_when=asyncio.FIRST_COMPLETED)
                running = {each: task for each, task in running.items() if not task.done()}
            running[lane] = tasks.create_task(_strike(stage, name, chance.random()))
            await asyncio.sleep(chance.uniform(0, 3))


async def _take_down(strike: Strike, machine: Machine) -> None:
    await machine.switch_off()
    await strike.last()
    machine.switch_on()


async def _tell_redis(machine: Machine, command: str) -> None:
    async def obeys() -> bool:
        with suppress(RedisError, OSError):
            async with Redis(host=machine.address) as redis:
                return bool(await redis.execute_command(command))
        return False

    await until("Redis", obeys)


def _flood(stage: Stage, rogue: str) -> None:
    for _ in range(1000):
        stage.traffic.send(rogue, "rogue", "chat", wants_reply=False, mode="note")


def _cgroups(process: psutil.Process) -> str:
    with open(f"/proc/{process.pid}/cgroup") as cgroups:  # noqa: PTH123
        return cgroups.read()
