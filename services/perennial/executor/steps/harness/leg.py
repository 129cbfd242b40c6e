"""One leg of a run. It keeps nothing that the log or the computer lacks, so it can be repeated at any point."""

import asyncio
import time

from perennial.core import events as e
from perennial.core.builtins.harness import RunHarness
from perennial.core.errors import NotFound
from perennial.core.state import HarnessRun
from perennial.core.text import clean
from perennial.executor.steps.harness import commands, requests
from perennial.executor.steps.harness.preparing import prepare
from perennial.executor.steps.invoke import Returned
from perennial.executor.steps.work import Work
from perennial.store import Lost
from perennial.uploads import Uploads
from sandboxd import Command, RolledBack, Sandbox, Unavailable
from sandboxd.wire import HatchRequest

# Hours of work should not be lost to a short outage of sandboxd.
PATIENCE_SECONDS = 600
# After a request that was turned away, which no budget counts.
_PAUSE_SECONDS = 0.05

Ending = Returned | e.HarnessReady | e.HarnessAsked


async def run_leg(
    work: Work, intent: e.ToolStarted, harness: RunHarness, computer: Sandbox, uploads: Uploads
) -> Ending:
    assert work.state.turn and work.state.turn.run
    run, last_fault, give_up = work.state.turn.run, 0.0, 0.0
    while True:
        try:
            if not run.is_ready:
                return await prepare(work, intent, harness, computer, uploads)
            return await _follow(work, intent, harness, run, computer)
        except (NotFound, Lost) as error:
            return Returned("error", str(error))
        except RolledBack as error:
            return Returned("rolled_back", f"The harness was lost when its computer was rolled back. {error}")
        except Unavailable:
            now = time.monotonic()
            if not give_up or now > last_fault + PATIENCE_SECONDS:  # It is a new outage.
                give_up = now + PATIENCE_SECONDS
            if (last_fault := now) > give_up:
                raise
            await asyncio.sleep(1)


async def _follow(
    work: Work, intent: e.ToolStarted, harness: RunHarness, run: HarnessRun, computer: Sandbox
) -> Ending:
    assert work.deployed
    unclaimed = None
    if not run.request:
        await commands.start(computer, harness, work.state, work.deployed.definition.profiles[0].model)
    elif not await requests.hand_back(
        work, run, last := e.HarnessRequest.model_validate_json(run.request), computer
    ):
        unclaimed = last.api, last.body
    command = computer.command(commands.run_id(work.state))
    while request := await _next_request(computer, command):
        if not (asked := await requests.take(work, intent, request, computer)):
            await asyncio.sleep(_PAUSE_SECONDS)
        elif (asked.wants.api, asked.wants.body) != unclaimed:
            return asked
        elif await requests.hand_back(work, run, asked.wants, computer):
            unclaimed = None  # It had lost its connection and asked again. That is paid for once.
    await computer.hatch.close()
    return await _ending(harness, run, computer, command)


async def _next_request(computer: Sandbox, command: Command) -> HatchRequest | None:
    """None once the command has ended."""
    ended = asyncio.create_task(commands.exit_of(command))
    asked = asyncio.create_task(computer.hatch.oldest())
    try:
        await asyncio.wait([ended, asked], return_when=asyncio.FIRST_COMPLETED)
        # What it has left running could otherwise keep its turn open by never ceasing to ask.
        if ended.done() or (await command.read(1 << 62, 1 << 62)).exit_code is not None:
            await ended
            return None
        return asked.result()
    finally:
        ended.cancel()
        asked.cancel()
        await asyncio.gather(ended, asked, return_exceptions=True)


async def _ending(harness: RunHarness, run: HarnessRun, computer: Sandbox, command: Command) -> Returned:
    result = await command.result()
    if not result.exit_code:
        return Returned("ok", clean(result.stdout).strip() or run.said)
    if result.timed_out:
        why = f"The harness did not end within {harness.timeout:g} seconds."
    elif harness.port:
        why = f"The harness's server gave no answer, or an error (curl's status is {result.exit_code})."
    else:
        why = f"The harness exited with status {result.exit_code}."
    why += f" The computer hit its limit of {result.limit}." if result.limit else ""
    said = [commands.last_words(result.stdout), commands.last_words(result.stderr)]
    said += [await commands.servers_last_words(computer)] if harness.port else []
    return Returned("timed_out" if result.timed_out else "error", "\n".join(filter(None, [why, *said])))
