"""Starting and resuming scripts, on a pool of worker processes."""

import asyncio
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

import zstandard

from perennial.core.events import ToolSchema
from perennial.core.text import clean
from perennial.interpreter.calls import failure, forgotten_await, function_names, prelude
from perennial.interpreter.leg import Begin, GoOn, Leg
from perennial.interpreter.limits import HUNG_SECONDS, MAX_CODE_BYTES, MAX_WORKERS
from perennial.interpreter.outcomes import Finished, Result, Suspended
from perennial.interpreter.snapshot import UNLOADABLE, Progress, unpack
from perennial.tasks import in_thread

if TYPE_CHECKING:
    import pydantic_monty as monty


class Interpreter:
    """Each leg gets a new worker process, so scripts share nothing and an idle executor holds none."""

    def __init__(self) -> None:
        self._pool: monty.AsyncMonty | None = None
        self._opening = asyncio.Lock()

    async def start(self, code: str, tools: Sequence[ToolSchema], now_ms: int) -> Suspended | Finished:
        code = clean(code).removeprefix("\ufeff")
        if len(code.encode()) > MAX_CODE_BYTES:
            return Finished(
                False, f"The script is over the limit of {MAX_CODE_BYTES:,} bytes, so nothing ran."
            )
        words = set(re.findall(r"\w+", code))
        functions = {name: tool for name, tool in function_names(tools).items() if name in words}
        if forgotten := await in_thread(lambda: forgotten_await(code, set(functions))):
            return Finished(False, forgotten)
        return await (await self._leg(Progress(), tools)).run(now_ms, Begin(prelude(functions), code))

    async def resume(
        self, snapshot: bytes, results: Sequence[Result], tools: Sequence[ToolSchema], now_ms: int
    ) -> Suspended | Finished:
        """`results` are in the order of the requests."""
        try:
            progress, dump = await in_thread(lambda: unpack(snapshot))
        except (ValueError, zstandard.ZstdError):
            return Finished(False, UNLOADABLE)
        answers: dict[int, monty.ExternalSettledResult] = {}
        for call, result in zip(progress.asked, results, strict=True):
            name, text = progress.waiting.pop(call).name, clean(result.text)
            value = text, result.is_json
            answers[call] = {"return_value": value} if result.ok else {"exception": failure(name, text)}
        return await (await self._leg(progress, tools)).run(now_ms, GoOn(dump, answers))

    async def close(self) -> None:
        async with self._opening:
            pool, self._pool = self._pool, None
            if pool:
                await pool.__aexit__(None, None, None)

    async def _leg(self, progress: Progress, tools: Sequence[ToolSchema]) -> Leg:
        async with self._opening:
            if not self._pool:
                library = await in_thread(lambda: import_module("pydantic_monty"))
                self._pool = await library.AsyncMonty(
                    min_processes=0,
                    max_processes=MAX_WORKERS,
                    max_checkouts_per_worker=1,
                    request_timeout=HUNG_SECONDS,
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                ).__aenter__()
            assert self._pool
            return Leg(self._pool, progress, tools)
