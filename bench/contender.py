"""What makes a module a contender: run in a process of its own, it prints one result as a line of JSON.

python -m bench.peers.dbos throughput http --window 10
"""

import argparse
import gc
import resource
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import asdict, dataclass, fields, replace

import orjson
import uvloop

from bench import servers
from bench.scenarios import SCENARIOS
from bench.workload import Figures, Load, System

Start = Callable[[str | None], AbstractAsyncContextManager[System]]
"""Starts a system and its servers on empty storage. Given no model URL, it calls the model in process."""


@dataclass(frozen=True)
class Result:
    versions: str
    figures: Figures


def contend(start: Start, versions: str, has_jvm: bool = False) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("model", choices=["in-process", "http"])
    add_load_options(parser)
    arguments = parser.parse_args()
    scenario, load = SCENARIOS[arguments.scenario], read_load(arguments)
    if not has_jvm:
        load = replace(load, warmup=min(load.warmup, 5))

    async def measure(model_url: str | None) -> Figures:
        async with start(model_url) as system:
            # Any tuned Python service spares the collector its start-up objects, and runs it less often.
            gc.freeze()
            gc.set_threshold(50_000)
            return await scenario.measure(system, load)

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # Clean up on both.
    with ExitStack() as stack:
        over_http = arguments.model == "http"
        options = scenario.stub_options.format(**asdict(load)).split()
        model_url = stack.enter_context(servers.stub(*options)) if over_http else None
        figures = uvloop.run(measure(model_url))
    print(orjson.dumps(Result(versions, figures)).decode())


def add_load_options(parser: argparse.ArgumentParser) -> None:
    for field in fields(Load):
        parser.add_argument(f"--{field.name}", type=int, default=field.default, help="default: %(default)s")


def read_load(arguments: argparse.Namespace) -> Load:
    return Load(**{field.name: getattr(arguments, field.name) for field in fields(Load)})
