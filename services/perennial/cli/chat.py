"""`perennial chat`."""

import asyncio
import sys
import time
from contextlib import aclosing, suppress
from functools import partial
from uuid import uuid4

from perennial.cli.inputs import decode
from perennial.cli.narration import describe_call, detail, is_trouble
from perennial.cli.send import why_delayed
from perennial.cli.terminal import Part, counted, err, notice, one_line, say, styled, write
from perennial.client import Client
from perennial.core import events as e
from perennial.core.errors import NoAnswer, NotFound
from perennial.history.live import Words
from perennial.log.config import MAX_MESSAGE_BYTES
from perennial.tasks import first_of, in_thread


async def chat(agent: str, definition: str | None, timeout: float | None) -> None:
    async with Client() as client:
        seq = 0
        with suppress(NotFound):
            seq = (await client.agent(agent)).seq
        session = _Chat(client, agent, definition, timeout)
        try:
            await first_of(session.show(seq), session.listen(seq), session.report_delays())
        finally:
            if session.interactive:
                err.print()  # The shell's prompt gets a line of its own.
    if session.failures and not session.interactive:
        raise NoAnswer(f"{counted(session.failures, 'turn')} of {agent} failed.")


class Screen:
    """Shows each answer once: its live words for as long as none is missed, and the rest from its event."""

    def __init__(self) -> None:
        self._shown = ""
        self._leg: int | None = None

    def words(self, words: Words) -> None:
        if words.offset == len(self._shown):
            self._shown += words.text
            write(words.text, end="")

    def event(self, event: e.Event) -> None:
        match body := event.body:
            case e.ModelAnswered():
                if not body.text.startswith(self._shown):
                    self._end_answer()
                if body.text:
                    write(body.text.removeprefix(self._shown))
                self._shown = ""
                for call in body.calls:
                    say((f"  → {describe_call(call)}", "cyan"))
            case e.ToolStarted():
                self._leg = body.call if body.name == "harness" and body.call >= e.INNER_CALLS else None
            case e.ToolFinished(status="ok") if body.call == self._leg:  # A harness's answer.
                write(body.text)
            case e.ToolFinished():
                say((f"  ← {detail(event)}", "red" if is_trouble(body) else "dim"))
            case e.ModelFailed() | e.StepInterrupted() | e.TurnEnded() if is_trouble(body):
                self._end_answer()
                say((f"  ! {detail(event)}", "red"))

    def aside(self, *parts: Part) -> None:
        """A line that may come in the middle of an answer."""
        say("\n" if self._shown else "", *parts)

    def _end_answer(self) -> None:
        if self._shown:
            write("")
        self._shown = ""


class _Chat:
    def __init__(self, client: Client, agent: str, definition: str | None, timeout: float | None) -> None:
        self._client, self._agent, self._definition, self._timeout = client, agent, definition, timeout
        self.interactive = sys.stdin.isatty()
        self.failures = 0
        self._screen = Screen()
        # Our messages move from one set to the next, and leave the last when their turn ends.
        self._sent: set[str] = set()
        self._received: set[str] = set()
        self._admitted: set[str] = set()
        self._sent_at = 0.0
        self._answered = asyncio.Event()
        self._answered.set()

    async def listen(self, seq: int) -> None:
        if self.interactive:
            past = f"has {counted(seq, 'event')}" if seq else "is new"
            say((f"{self._agent} {past}. Type while it works to steer it. Ctrl-D leaves.", "dim"))
            self._invite()
        # Not sys.stdin: a thread that still holds that one's lock would abort the interpreter's exit.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines:  # noqa: ASYNC230
            while line := await in_thread(partial(lines.readline, MAX_MESSAGE_BYTES + 1)):
                if (text := decode(line)).strip():
                    await self._send(text)
                elif self._answered.is_set():
                    self._invite()
                if not self.interactive:
                    await self._wait()

    async def show(self, seq: int) -> None:
        async with aclosing(self._client.follow(self._agent, after=seq)) as stream:
            async for item in stream:
                if isinstance(item, Words):
                    self._screen.words(item)
                else:
                    self._screen.event(item)
                    self._track(item)

    async def report_delays(self) -> None:
        last = ""
        while True:
            await asyncio.sleep(0.5)
            if self._answered.is_set():
                last = ""
                continue
            reason = await why_delayed(self._client, self._agent, time.monotonic() - self._sent_at)
            if reason and reason != last and not self._answered.is_set():
                notice(last := reason)

    async def _send(self, text: str) -> None:
        self._sent.add(id := uuid4().hex)
        self._sent_at = time.monotonic()
        self._answered.clear()
        await self._client.send(self._agent, text, id=id, definition=self._definition)

    async def _wait(self) -> None:
        try:
            await asyncio.wait_for(self._answered.wait(), self._timeout)
        except TimeoutError:
            raise NoAnswer(f"{self._agent} did not answer within {self._timeout:g} s.") from None

    def _track(self, event: e.Event) -> None:
        match body := event.body:
            case e.MessageReceived() if body.id in self._sent:
                self._sent.remove(body.id)
                self._received.add(body.id)
            case e.MessageReceived():
                if self.interactive and self._answered.is_set():
                    err.print()  # Off the line that invites input.
                self._screen.aside((f"  from elsewhere: {detail(event)}", "green"))
            case e.MessagesAdmitted() if body.steer:
                self._admitted |= self._received
                self._received.clear()
            case e.MessagesDiscarded() if body.steer and self._received:
                self._screen.aside((f"  ! {one_line(body.reason)}", "red"))
                self.failures += 1
                self._received.clear()
                self._settle()
            case e.TurnEnded():
                self.failures += bool(self._admitted) and body.status != "answered"
                self._admitted.clear()
                self._settle()

    def _settle(self) -> None:
        if not (self._sent or self._received or self._admitted):
            self._answered.set()
            self._invite()

    def _invite(self) -> None:
        if self.interactive:
            err.print(styled(("\n> ", "bold green")), end="")
