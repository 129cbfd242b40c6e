"""How many tokens an agent's prompt can have, known without rendering it.

The provider has counted it up to its last answer. Beyond that, no tokenizer makes more than a token of a byte.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from perennial.core import events as e

# Allowances, in tokens: for a chat template and our own short notes; around each entry; for an attachment.
_PREAMBLE, _FRAME, _ATTACHMENT = 400, 100, 8000


class PromptSize(NamedTuple):
    """`counted` tokens by the model of the profile `counter`, and `uncounted` bytes that have come since."""

    counted: int = 0
    uncounted: int = 0
    counter: str = ""

    def at_most(self, profile: str) -> int:
        # Another model's tokenizer can need more.
        return _PREAMBLE + self.counted * (1 if profile == self.counter else 2) + self.uncounted

    @property
    def likely(self) -> int:
        return self.counted + self.uncounted // 4

    def plus(self, size: int) -> "PromptSize":
        return PromptSize(self.counted, self.uncounted + size, self.counter)


def after_answer(size: PromptSize, answer: e.ModelAnswered, usage: e.Usage | None, by: str) -> PromptSize:
    frames = _FRAME * (1 + len(answer.calls))
    if usage and not usage.estimated:
        return PromptSize(usage.input_tokens + usage.output_tokens, frames, by)
    calls = (_bytes(call.name, call.arguments, call.echo) for call in answer.calls)
    return size.plus(frames + _bytes(answer.text, answer.echo) + sum(calls))


def of_message(message: e.MessageReceived) -> int:
    return _entry(message) + _bytes(message.source, message.data)


def _entry(body: e.MessageReceived | e.ToolFinished) -> int:
    return _FRAME * (6 if body.full else 1) + _bytes(body.text) + _ATTACHMENT * len(body.attachments)


def _definition(body: e.DefinitionChanged) -> int:
    return _bytes(body.instructions) + sum(_bytes(t.name, t.description, t.parameters) for t in body.tools)


def _bytes(*texts: str | None) -> int:
    size = 0
    for text in texts:
        if text:
            size += len(text) if text.isascii() else len(text.encode())
    return size


# What the other events add. Messages count once they are admitted.
ADDED_BY: dict[type, Callable[[Any], int]] = {
    e.ToolFinished: _entry,
    e.DefinitionChanged: _definition,
    e.ApprovalDecided: lambda body: _FRAME + _bytes(body.arguments, body.by),
    e.TurnEnded: lambda body: _FRAME + _bytes(body.text) if body.status == "cancelled" else 0,
    e.ComputerAttached: lambda body: _FRAME + _bytes(body.news),
    e.ComputerRolledBack: lambda body: 2 * _FRAME + _bytes(body.reason),
    e.Forked: lambda _: 2 * _FRAME,
}
