"""Runs a model's Python script a leg at a time. A leg ends when the script can only wait for its tools."""

import ast
import asyncio
import json
import keyword
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import import_module
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import zstandard

from perennial.core.events import ToolSchema
from perennial.core.text import clean, shorten
from perennial.tasks import in_thread

if TYPE_CHECKING:
    import pydantic_monty as monty

MAX_WORKERS = 4
MAX_SECONDS = 10.0
# By the wall clock, so it allows for a machine that gives the worker a small share of a processor.
HUNG_SECONDS = 120.0
MAX_CODE_BYTES = 200_000
MAX_MEMORY_BYTES = 64_000_000
MAX_SNAPSHOT_BYTES = 8_000_000
MAX_OUTPUT_BYTES = 1_000_000
MAX_CALLS = 1000
MAX_REQUESTS = 32
MAX_REQUEST_BYTES = 490_000
MAX_NESTING = 64

GUIDE = f"""\
Run a Python script that calls your other tools. Use it to loop, filter or combine, so that only what you need \
comes back: what the script prints, then the value of its last expression.

Each tool is an async function, with `_` for any `-` in its name: `row = await look_up(key="a")`. Use `await` at \
the top level. A call that is not awaited does not run. `await asyncio.gather(*calls)` runs calls in parallel, \
{MAX_REQUESTS} at a time. Arguments must be JSON values. A result that is a JSON object or array arrives as a dict \
or list, and any other as a str. A call that fails or is rejected raises RuntimeError. `gather` has no \
`return_exceptions`, so catch errors in an async function of your own. An error undoes no earlier call.

This is a subset of Python: no `yield`, no subclasses of built-in types or exceptions, no packages. `json` and \
`asyncio` (without locks, semaphores or time-outs) are already imported. You can import re, math, datetime, \
collections, itertools, functools, statistics, decimal, random, csv, base64 and dataclasses. There are no files, \
network, environment or sleep. The clock moves only across tool calls. Nothing is kept from one script to the next.

Limits: {MAX_SECONDS:g} s of computing, {MAX_MEMORY_BYTES // 10**6} MB of memory, \
{MAX_SNAPSHOT_BYTES // 10**6} MB of data held across a call, {MAX_OUTPUT_BYTES // 10**6} MB of output, \
{MAX_CALLS:,} calls, {MAX_REQUEST_BYTES // 1000} KB of arguments in a call."""

_FORMAT = b"\x01"
_SCRIPT = "<python-input-1>"  # Monty names each feed by its number, and the prelude is the first.
_MAX_SUSPENSIONS = 10 * MAX_CALLS

# JSON is written and parsed in the worker, where the limits apply. The defaults keep
# the names that this needs, whatever the script or a tool rebinds.
_PRELUDE = """\
import asyncio, json
__unawaited = {}
def __tool(name, dumps=json.dumps, loads=json.loads):
    async def run(request):
        __unawaited[name] -= 1
        text = await __request(name, request)
        if text.lstrip()[:1] in ("{", "["):
            try:
                return loads(text)
            except (ValueError, RecursionError):
                pass
        return text
    def call(*args, **kwargs):
        request = dumps([args, kwargs], ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        __unawaited[name] = __unawaited.get(name, 0) + 1
        return run(request)
    return call
"""


class Request(NamedTuple):
    name: str
    arguments: str  # A JSON object.


class Result(NamedTuple):
    ok: bool
    text: str


class Suspended(NamedTuple):
    """The requests may run at once. The snapshot can be resumed more than once, and in any process."""

    snapshot: bytes
    requests: tuple[Request, ...]


class Finished(NamedTuple):
    """`text` is what the script printed, then its last expression's value or what went wrong."""

    ok: bool
    text: str


class _Stopped(Exception):
    """Ends the script in a way that it cannot catch."""


@dataclass(slots=True)
class _Progress:
    """What a snapshot holds beside Monty's dump, which has the processor time. `waiting` is by call ID."""

    printed: str = ""
    calls: int = 0
    waiting: dict[int, Request] = field(default_factory=dict)
    asked: list[int] = field(default_factory=list)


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
        functions = {name: tool for name, tool in _functions(tools).items() if name in words}
        if forgotten := await in_thread(lambda: _forgotten_await(code, set(functions))):
            return Finished(False, forgotten)
        prelude = _PRELUDE + "".join(f"{name} = __tool({tool!r})\n" for name, tool in functions.items())
        return await (await self._leg(_Progress(), tools)).run(now_ms, _Begin(prelude, code))

    async def resume(
        self, snapshot: bytes, results: Sequence[Result], tools: Sequence[ToolSchema], now_ms: int
    ) -> Suspended | Finished:
        """`results` are in the order of the requests."""
        try:
            progress, dump = await in_thread(lambda: _unpack(snapshot))
        except (ValueError, zstandard.ZstdError):
            return Finished(False, _UNLOADABLE)
        answers: dict[int, monty.ExternalSettledResult] = {}
        for call, result in zip(progress.asked, results, strict=True):
            name, text = progress.waiting.pop(call).name, clean(result.text)
            answers[call] = {"return_value": text} if result.ok else {"exception": _failure(name, text)}
        return await (await self._leg(progress, tools)).run(now_ms, _GoOn(dump, answers))

    async def close(self) -> None:
        async with self._opening:
            pool, self._pool = self._pool, None
            if pool:
                await pool.__aexit__(None, None, None)

    async def _leg(self, progress: _Progress, tools: Sequence[ToolSchema]) -> "_Leg":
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
            return _Leg(self._pool, progress, tools)


_UNLOADABLE = (
    "The script cannot go on: its saved state is damaged, or is from another version of the interpreter. "
    "The calls that it made have run."
)


class _Begin(NamedTuple):
    prelude: str
    code: str


class _GoOn(NamedTuple):
    dump: bytes
    answers: "dict[int, monty.ExternalSettledResult]"


class _Leg:
    def __init__(self, pool: "monty.AsyncMonty", progress: _Progress, tools: Sequence[ToolSchema]) -> None:
        import pydantic_monty as monty

        self._pool, self._progress = pool, progress
        self._tools = {tool.name: tool for tool in tools}
        self._room = max(0, MAX_OUTPUT_BYTES - len(progress.printed.encode()))
        self._printed = monty.CollectString(self._room)

    async def run(self, now_ms: int, entry: _Begin | _GoOn) -> Suspended | Finished:
        import pydantic_monty as monty

        checkout = self._pool.checkout(
            limits={
                "max_feed_duration_secs": MAX_SECONDS,
                "max_memory": MAX_MEMORY_BYTES,
                "max_suspensions": _MAX_SUSPENSIONS,
            },
            os_policy={"datetime": datetime.fromtimestamp(now_ms / 1000, UTC), "sleep": "call_host"},
        )
        try:
            async with checkout as session:
                at = await self._enter(session, entry)
                while not isinstance(at, monty.MontyComplete):
                    if isinstance(at, monty.AsyncFutureSnapshot):
                        return await self._suspend(at.pending_call_ids, await session.dump())
                    if isinstance(at, monty.AsyncNameLookupSnapshot):
                        at = await at.resume()
                    elif at.is_os_function:
                        at = await at.resume_not_handled()
                    else:
                        at = await at.resume(self._accept(at))
                return await self._complete(session, at)
        except _Stopped as stop:
            return self._finished(False, str(stop))
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            if isinstance(error.exception(), MemoryError) and str(error).endswith(f"> {self._room} bytes"):
                return self._finished(
                    False, f"The script went over its limit of {MAX_OUTPUT_BYTES:,} bytes of output."
                )
            return self._finished(False, _traceback(error))
        except monty.MontyError as error:
            hung = isinstance(error, monty.MontyCrashedError) and error.timed_out
            what = "took too long, and was stopped" if hung else "crashed"
            return self._finished(False, f"The interpreter {what}: {error}")

    async def _enter(
        self, session: "monty.AsyncMontySession", entry: _Begin | _GoOn
    ) -> "monty.AsyncSnapshot":
        import pydantic_monty as monty

        if isinstance(entry, _Begin):
            await session.feed_run(entry.prelude)
            return await session.feed_start(entry.code, print_callback=self._printed)
        try:
            at = await session.load_snapshot(entry.dump, print_callback=self._printed)
        except (monty.MontyError, RuntimeError, ValueError) as error:
            raise _Stopped(f"{_UNLOADABLE} ({error})") from None
        assert isinstance(at, monty.AsyncFutureSnapshot)
        pending = set(at.pending_call_ids)
        return await at.resume({call: answer for call, answer in entry.answers.items() if call in pending})

    def _accept(self, call: "monty.AsyncFunctionSnapshot") -> "monty.ExternalResult":
        """Queue a tool call, or give the exception that it raises in the script."""
        if call.function_name != "__request":
            return {"exception": NameError(f"name {call.function_name!r} is not defined")}
        progress = self._progress
        try:
            name, text = call.args
            if name not in self._tools:
                return {"exception": _failure(name, "There is no such tool any more.")}
            request = Request(name, _arguments(self._tools[name], text))
        except (TypeError, ValueError) as error:
            return {
                "exc_type": "TypeError" if isinstance(error, TypeError) else "ValueError",
                "message": str(error),
            }
        progress.calls += 1
        progress.waiting[call.call_id] = request
        if progress.calls > MAX_CALLS:
            raise _Stopped(f"The script went over its limit of {MAX_CALLS:,} tool calls.")
        if sum(len(each.arguments) for each in progress.waiting.values()) > MAX_SNAPSHOT_BYTES:
            raise _Stopped(
                f"The arguments of the waiting calls are over the limit of {MAX_SNAPSHOT_BYTES:,} bytes."
            )
        return {"future": ...}

    async def _suspend(self, pending: list[int], dump: bytes) -> Suspended:
        progress, room = self._progress, MAX_REQUEST_BYTES
        # A call that was cancelled before its turn is no longer pending, and never runs.
        progress.waiting = {
            call: progress.waiting[call] for call in sorted(progress.waiting.keys() & pending)
        }
        progress.asked = []
        for call, request in progress.waiting.items():
            room -= len(request.arguments.encode())
            if room < 0 or len(progress.asked) == MAX_REQUESTS:
                break
            progress.asked.append(call)
        if not progress.asked:
            raise _Stopped("The script waits for something that will never happen.")
        printed = progress.printed + self._printed.output
        snapshot = await in_thread(lambda: _pack(progress, printed, dump))
        if len(snapshot) > MAX_SNAPSHOT_BYTES:
            raise _Stopped(
                f"The script holds {len(snapshot):,} bytes at a tool call, and the limit is "
                f"{MAX_SNAPSHOT_BYTES:,}. Keep less data in variables."
            )
        return Suspended(snapshot, tuple(progress.waiting[call] for call in progress.asked))

    async def _complete(self, session: "monty.AsyncMontySession", end: "monty.MontyComplete") -> Finished:
        value = await in_thread(lambda: _show(end.output))
        unawaited = await session.feed_run("[name for name in __unawaited if __unawaited[name]]")
        if names := {*map(str, unawaited), *(request.name for request in self._progress.waiting.values())}:
            lost = f"The script ended without awaiting some calls of {', '.join(sorted(names))}. Those did not run."
            return self._finished(False, f"{value}\n{lost}" if value else lost)
        return self._finished(True, value)

    def _finished(self, ok: bool, ending: str) -> Finished:
        printed = self._progress.printed + self._printed.output
        gap = "\n" if printed and ending and not printed.endswith("\n") else ""
        return Finished(ok, clean(printed + gap + ending))


def _functions(tools: Sequence[ToolSchema]) -> dict[str, str]:
    """The tools' names by what a script calls them. A keyword, or a name that is taken, gains a `_`."""
    functions: dict[str, str] = {}
    for tool in sorted(tools, key=lambda tool: ("-" in tool.name, tool.name)):
        name = tool.name.replace("-", "_")
        while name in functions or keyword.iskeyword(name):
            name += "_"
        functions[name] = tool.name
    return functions


def _forgotten_await(code: str, tools: set[str]) -> str | None:
    """A call that is thrown away is caught before anything runs, since later calls may count on its effect."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, RecursionError, MemoryError):  # Monty's Python may be newer than ours.
        return None
    names = tools | {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
    names -= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        match node:
            case ast.Expr(ast.Call(ast.Name(name))) if name in names:
                return f"Line {node.lineno} calls {name} without `await`, so nothing ran."
    return None


def _arguments(tool: ToolSchema, request: str) -> str:
    too_large = ValueError(f"the arguments of {tool.name} are over the limit of {MAX_REQUEST_BYTES:,} bytes")
    too_deep = ValueError(f"the arguments of {tool.name} are nested more than {MAX_NESTING} deep")
    if len(request) > MAX_REQUEST_BYTES:
        raise too_large
    try:
        positional, named = json.loads(request)
    except RecursionError:
        raise too_deep from None
    order = list(json.loads(tool.parameters).get("properties", ()))
    if len(positional) > len(order):
        raise TypeError(f"{tool.name}() takes {len(order)} positional arguments, and got {len(positional)}")
    if twice := [name for name in order[: len(positional)] if name in named]:
        raise TypeError(f"{tool.name}() got multiple values for argument {twice[0]!r}")
    arguments = dict(zip(order, positional, strict=False)) | named
    level: list[Any] = [arguments]
    for _ in range(MAX_NESTING):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise too_deep
    text = clean(json.dumps(arguments, ensure_ascii=False, allow_nan=False, separators=(",", ":")))
    if len(text.encode()) > MAX_REQUEST_BYTES:
        raise too_large
    return text


def _failure(tool: str, text: str) -> RuntimeError:
    return RuntimeError(f"{tool} failed: {text}")


def _show(value: object) -> str:
    """Piece by piece, since a small value that holds one list many times can have an endless `repr`."""
    if value is None:
        return ""
    shown, room = bytearray(), MAX_OUTPUT_BYTES
    with suppress(RecursionError):
        for piece in [value] if isinstance(value, str) else _pieces(value):
            shown += piece[: room + 1].encode(errors="backslashreplace")
            if len(shown) > room:
                break
        else:
            return shown.decode()
    return f"{shown[:room].decode(errors='ignore')}\n[The rest of the value is too long or too deep to show.]"


def _pieces(value: Any) -> Iterator[str]:
    import pydantic_monty as monty

    if isinstance(value, monty.MontyClassProxy):
        yield value.name
        value = value.attributes
    if not isinstance(value, dict | list | tuple | set | frozenset) or not value:
        try:
            yield repr(value)
        except ValueError:
            yield "<a number too long to show>"
        return
    ends = "[]" if isinstance(value, list) else "()" if isinstance(value, tuple) else "{}"
    for index, item in enumerate(value):
        yield ", " if index else ends[0]
        yield from _pieces(item)
        if isinstance(value, dict):
            yield ": "
            yield from _pieces(value[item])
    yield ",)" if ends == "()" and len(value) == 1 else ends[1]


def _traceback(error: "monty.MontyRuntimeError | monty.MontySyntaxError") -> str:
    """Only the script's own frames, without the prelude's, and each run of a recursion once."""
    frames = [
        f"  Line {frame.line}, in {frame.function_name or '<module>'}: {(frame.source_line or '').strip()}"
        for frame in error.traceback()
        if frame.filename == _SCRIPT
    ]
    lines = [shorten(line, 200) for line, _ in groupby(frames)][-20:]
    heading = ["Traceback (most recent call last):"] if lines else []
    return "\n".join([*heading, *lines, shorten(error.display("type-msg"), 20_000)])


def _pack(progress: _Progress, printed: str, dump: bytes) -> bytes:
    header = json.dumps([printed, progress.calls, list(progress.waiting.items()), progress.asked])
    return _FORMAT + zstandard.ZstdCompressor(write_checksum=True).compress(header.encode() + b"\n" + dump)


def _unpack(snapshot: bytes) -> tuple[_Progress, bytes]:
    if not snapshot.startswith(_FORMAT):
        raise ValueError("unknown format")
    header, _, dump = zstandard.ZstdDecompressor().decompress(snapshot[1:]).partition(b"\n")
    printed, calls, waiting, asked = json.loads(header)
    return _Progress(printed, calls, {call: Request(*request) for call, request in waiting}, asked), dump
