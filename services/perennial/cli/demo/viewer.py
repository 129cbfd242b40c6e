"""Showing an agent's events as they are committed, and giving up clearly if its model will not do."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from perennial.cli.narration import describe
from perennial.cli.terminal import out, styled
from perennial.client import Client
from perennial.core import events as e
from perennial.core.errors import PerennialError

_SILENCE_SECONDS = 120
_MOST_MODEL_CALLS = 20
_WAY_OUT = "Try another --model, or `perennial demo --scripted`."


class Viewer:
    def __init__(self, client: Client, agent: str, after: int = 0) -> None:
        self.agent, self._client, self._seq = agent, client, after
        self.events: list[e.Event] = []

    async def show_until(self, last: Callable[[e.Body], bool] = lambda body: False) -> e.Event:
        """Show events up to one that `last` picks, or else to the end of the turn, and return that one."""
        async with aclosing(self._client.follow(self.agent, after=self._seq)) as stream:
            while True:
                try:
                    event = await asyncio.wait_for(anext(stream), _SILENCE_SECONDS)
                except TimeoutError:
                    raise PerennialError(
                        f"Nothing happened to {self.agent} for {_SILENCE_SECONDS} s."
                    ) from None
                if isinstance(event, e.Event):
                    self._show(event)
                    self._check(event.body)
                    if last(event.body) or isinstance(event.body, e.TurnEnded):
                        return event

    def _show(self, event: e.Event) -> None:
        self._seq = event.seq
        self.events.append(event)
        line = styled((f"   {event.id:<12} ", "dim"), *describe(event.model_copy(update={"usage": None})))
        if out.is_terminal:
            line.truncate(out.width, overflow="ellipsis")
        out.print(line)

    def _check(self, body: e.Body) -> None:
        if isinstance(body, e.ModelFailed) and body.failure == "denied":
            raise PerennialError(
                f"The model refused us: {body.error}\nCheck OPENAI_API_KEY, or run `perennial demo --scripted`."
            )
        if isinstance(body, e.TurnEnded) and body.status == "failed":
            raise PerennialError(f"{body.text}\n{_WAY_OUT}")
        if sum(isinstance(event.body, e.ModelCalled) for event in self.events) > _MOST_MODEL_CALLS:
            raise PerennialError(f"The model has not finished after {_MOST_MODEL_CALLS} calls. {_WAY_OUT}")
