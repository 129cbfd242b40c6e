"""Seconds that a command takes, with its downloads cached. `dev` is ready when it has written dev.json."""

import asyncio
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench import servers
from bench.workload import Figures, Load
from perennial.core.errors import PerennialError
from perennial.local.process import Process

PERENNIAL = Path(sys.executable).with_name("perennial")
TRIES = 3


async def measure(load: Load) -> dict[str, Figures]:
    times: dict[str, list[float]] = {}
    for _ in range(TRIES):
        with servers.scratch() as home:
            times.setdefault("dev, in a new home", []).append(await _dev(home))
            times.setdefault("dev, again", []).append(await _dev(home))
        times.setdefault("--help", []).append(_run("--help"))
        times.setdefault("demo, to its end", []).append(_run("demo", "--scripted"))
    return {name: {"median": statistics.median(each), "worst": max(each)} for name, each in times.items()}


def _run(*arguments: str) -> float:
    began = time.monotonic()
    subprocess.run([PERENNIAL, *arguments], check=True, capture_output=True)
    return time.monotonic() - began


async def _dev(home: Path) -> float:
    began = time.monotonic()
    with Process([PERENNIAL, "dev"], env={"PERENNIAL_HOME": str(home)}, log=home / "log") as dev:
        while not (home / "dev.json").exists():
            if not dev.alive:
                raise PerennialError(f"`perennial dev` did not start:\n{(home / 'log').read_text()}")
            await asyncio.sleep(0.02)
        return time.monotonic() - began
