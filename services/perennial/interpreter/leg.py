"""One leg of a script, in one worker."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from perennial.core.events import ToolSchema
from perennial.core.text import clean
from perennial.interpreter.calls import checked_arguments, failure
from perennial.interpreter.display import show, traceback
from perennial.interpreter.limits import (
    MAX_CALLS,
    MAX_MEMORY_BYTES,
    MAX_OUTPUT_BYTES,
    MAX_REQUEST_BYTES,
    MAX_REQUESTS,
    MAX_SECONDS,
    MAX_SNAPSHOT_BYTES,
)
from perennial.interpreter.outcomes import Finished, Request, Suspended
from perennial.interpreter.snapshot import UNLOADABLE, Progress, pack
from perennial.tasks import in_thread

if TYPE_CHECKING:
    import pydantic_monty as monty

_MAX_SUSPENSIONS = 10 * MAX_CALLS


class _Stopped(Exception):
    """Ends the script in a way that it cannot catch."""


class Begin(NamedTuple):
    prelude: str
    code: str


class GoOn(NamedTuple):
    dump: bytes
    answers: "dict[int, monty.ExternalSettledResult]"


class Leg:
    def __init__(self, pool: "monty.AsyncMonty", progress: Progress, tools: Sequence[ToolSchema]) -> None:
        import pydantic_monty as monty

        self._pool, self._progress = pool, progress
        self._tools = {tool.name: tool for tool in tools}
        self._room = max(0, MAX_OUTPUT_BYTES - len(progress.printed.encode()))
        self._printed = monty.CollectString(self._room)

    async def run(self, now_ms: int, entry: Begin | GoOn) -> Suspended | Finished:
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
            return self._finished(False, traceback(error))
        except monty.MontyError as error:
            hung = isinstance(error, monty.MontyCrashedError) and error.timed_out
            what = "took too long, and was stopped" if hung else "crashed"
            return self._finished(False, f"The interpreter {what}: {error}")

    async def _enter(self, session: "monty.AsyncMontySession", entry: Begin | GoOn) -> "monty.AsyncSnapshot":
        import pydantic_monty as monty

        if isinstance(entry, Begin):
            await session.feed_run(entry.prelude)
            return await session.feed_start(entry.code, print_callback=self._printed)
        try:
            at = await session.load_snapshot(entry.dump, print_callback=self._printed)
        except (monty.MontyError, RuntimeError, ValueError) as error:
            raise _Stopped(f"{UNLOADABLE} ({error})") from None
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
                return {"exception": failure(name, "There is no such tool any more.")}
            request = Request(name, checked_arguments(self._tools[name], text))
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
        snapshot = await in_thread(lambda: pack(progress, printed, dump))
        if len(snapshot) > MAX_SNAPSHOT_BYTES:
            raise _Stopped(
                f"The script holds {len(snapshot):,} bytes at a tool call, and the limit is "
                f"{MAX_SNAPSHOT_BYTES:,}. Keep less data in variables."
            )
        return Suspended(snapshot, tuple(progress.waiting[call] for call in progress.asked))

    async def _complete(self, session: "monty.AsyncMontySession", end: "monty.MontyComplete") -> Finished:
        value = await in_thread(lambda: show(end.output))
        unawaited = await session.feed_run("[name for name in __unawaited if __unawaited[name]]")
        if names := {*map(str, unawaited), *(request.name for request in self._progress.waiting.values())}:
            lost = f"The script ended without awaiting some calls of {', '.join(sorted(names))}. Those did not run."
            return self._finished(False, f"{value}\n{lost}" if value else lost)
        return self._finished(True, value)

    def _finished(self, ok: bool, ending: str) -> Finished:
        printed = self._progress.printed + self._printed.output
        gap = "\n" if printed and ending and not printed.endswith("\n") else ""
        return Finished(ok, clean(printed + gap + ending))
