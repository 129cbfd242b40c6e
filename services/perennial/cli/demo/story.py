"""The story of the crash and the fork."""

import asyncio
import time

from perennial.audit import verify
from perennial.cli.demo.bank import Bank, Refund
from perennial.cli.demo.lines import aside, claim, heading
from perennial.cli.demo.viewer import Viewer
from perennial.cli.terminal import counted, say
from perennial.client import Client
from perennial.core import events as e
from perennial.core.errors import PerennialError
from perennial.local.process import Process
from perennial.settings import Settings
from perennial.tasks import first_of

_COMPLAINT = "I was charged twice. Please sort out payment pay_7."
_NUDGE = "Please call the refund tool for pay_7 now."
_SECOND_THOUGHT = "No refund! Give me a voucher."


async def tell(settings: Settings, executors: list[Process], real: bool) -> None:
    bank = Bank(settings.home)
    async with Client() as client:
        heading(
            1, f"A complaint arrives on the Kafka topic {settings.topic_prefix}.inbox, and wakes an agent."
        )
        aside("Each line is an event in the agent's trajectory, shown once Kafka has it.")
        viewer = Viewer(client, "ticket")
        refund = await _ask_for_refund(client, viewer, "payments", bank) if real else None
        if real and not refund:
            aside("This model will not call refund, so the scripted one plays the part from here.")
            viewer = Viewer(client, "ticket2")
        if not (refund := refund or await _ask_for_refund(client, viewer, "scripted-payments", bank)):
            raise PerennialError("The agent never called refund.")
        await _crash(viewer, bank, refund, executors)
        await _fork(client, viewer, bank, refund)

    heading(4, "`perennial verify` audits the raw log.")
    report = await verify(settings)
    counts = f"{counted(report.events, 'event')} of {counted(report.agents, 'agent')}"
    found = "".join(f" {each.where}: {each.what}" for each in report.violations)
    claim(
        report.events > 0 and not found,
        f"{counts}: no message lost, no unsafe step repeated.{found}",
    )


async def _ask_for_refund(client: Client, viewer: Viewer, definition: str, bank: Bank) -> Refund | None:
    """Returns while the bank, having paid, keeps the tool waiting. None if the model never gets that far."""

    async def paid() -> None:
        while not any(_started(viewer, each) for each in bank.refunds()):
            await asyncio.sleep(0.02)

    for text in _COMPLAINT, _NUDGE:
        await client.send(viewer.agent, text, definition=definition, source="customer")
        await first_of(viewer.show_until(), paid())
        if refund := next((each for each in bank.refunds() if _started(viewer, each)), None):
            return refund
    return None


async def _crash(viewer: Viewer, bank: Bank, refund: Refund, executors: list[Process]) -> None:
    heading(2, "The bank has paid, but the tool has not returned. Kill its executor now:")
    (victim,) = (each for each in executors if each.pid == refund.asked_by)
    (heir,) = (each for each in executors if each is not victim)
    say((f"   $ kill -9 {victim.pid}", "bold red"))
    victim.kill()
    killed_at = time.time()
    bank.start_confirming()
    aside("Kafka takes about 6 s to notice. Then the other executor gets the agent…")
    noticed = await viewer.show_until(
        lambda body: isinstance(body, e.StepInterrupted) and body.step == refund.reference
    )
    if not isinstance(noticed.body, e.TurnEnded):
        await viewer.show_until()
    took_over = isinstance(noticed.body, e.StepInterrupted) and heir.alive and not victim.alive
    claim(
        took_over,
        f"Executor {heir.pid} took over after {noticed.time / 1000 - killed_at:.1f} s, and ended the turn.",
    )

    bodies = [event.body for event in viewer.events]
    results = [body for body in bodies if isinstance(body, e.ToolFinished) and body.step == refund.reference]
    reconciled = [body.status for body in results] == ["ok"] and results[0].attempt > 1
    claim(reconciled, "It did not repeat the refund. It asked the bank what had happened.")
    refunds = bank.refunds()
    payments = sum(each.reference == refund.reference for each in refunds)
    claim(
        payments == 1,
        f"The bank, which would pay twice if asked, made {counted(payments, 'payment')} for that step.",
    )
    if len(refunds) > payments:
        aside(f"The model itself chose to call refund {counted(len(refunds) - payments, 'more time')}.")


async def _fork(client: Client, viewer: Viewer, bank: Bank, refund: Refund) -> None:
    started = viewer.events[: _started(viewer, refund)]
    decision = max(
        event.seq for event in started if isinstance(event.body, e.ModelCalled) and event.body.attempt == 1
    )
    origin, refunds = viewer.events[decision - 2], bank.refunds()
    heading(3, "What if the customer had spoken up in time? Fork from before the refund:")
    say((f'   $ perennial fork {origin.id} what-if --message "{_SECOND_THOUGHT}"', "bold"))
    await client.fork(origin.id, "what-if")
    await client.send("what-if", _SECOND_THOUGHT, source="customer")
    fork = Viewer(client, "what-if", after=origin.seq)
    await fork.show_until()

    inherited = [event async for event in client.events("what-if") if event.agent == viewer.agent]
    claim(
        inherited == viewer.events[: origin.seq] and fork.events[0].parent == origin.id,
        f"The fork shares the first {origin.seq} events of {viewer.agent}. Nothing was copied.",
    )
    now = [event async for event in client.events(viewer.agent)]
    claim(now == viewer.events, f"The original, {viewer.agent}, is unchanged.")
    if any(isinstance(event.body, e.ToolStarted) and event.body.name == "refund" for event in fork.events):
        aside("In the fork the model chose a refund all the same. That is a new step, so the bank paid it.")
    else:
        claim(bank.refunds() == refunds, "The fork took another path, and the bank paid nothing more.")


def _started(viewer: Viewer, refund: Refund) -> int:
    """The seq of the event that began this refund, or 0 if it has not been shown."""
    return next((event.seq for event in viewer.events if event.id == refund.reference), 0)
