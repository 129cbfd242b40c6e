"""Every call is well formed and has a result, whatever the model wrote and wherever the trajectory is cut."""

import re
from collections.abc import Mapping

from perennial.core.events import ModelAnswered, ToolFinished, ToolStatus
from perennial.core.prompt.attachments import attach
from perennial.core.prompt.encoding import escape, parse_object
from perennial.core.prompt.entries import Answer, Author, Call, Content
from perennial.core.prompt.long_bodies import read_on

_NEVER_RAN = Content(b"[not run: this call never started]")
_NO_OUTCOME = Content(b"[interrupted: this call started and has no result, so it may have happened]")
FORKED = Content(b"[you are now one of the forks: a message with your own task follows]")
_STATUS: dict[ToolStatus, str] = {
    "error": "[error]",
    "timed_out": "[timed out]",
    "rejected": "[rejected: this call did not run]",
    "interrupted": "[interrupted: this call may have happened]",
    "skipped": "[skipped]",
    "rolled_back": "[the computer was rolled back]",
}
_NO_EDITS: Mapping[int, str] = {}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


class Round:
    """An answer whose calls are still getting their results."""

    __slots__ = ("_answer", "_author", "_edits", "_results", "_seq", "outstanding")

    def __init__(self, answer: ModelAnswered, author: Author | None, seq: int) -> None:
        self._answer = answer
        self._author = author
        self._seq = seq
        self._results = [_NEVER_RAN] * len(answer.calls)
        self._edits: Mapping[int, str] = _NO_EDITS
        self.outstanding = set(range(len(answer.calls)))

    def start(self, call: int, edited: str | None) -> None:
        if call in self.outstanding:
            self._results[call] = _NO_OUTCOME
            if edited is not None:
                self._edits = {**self._edits, call: edited}

    def finish(self, call: int, result: Content) -> None:
        self.outstanding.remove(call)
        if call in self._edits:  # The call stays as the model wrote it, and its result says what really ran.
            note = f"[a person changed the arguments to {self._edits[call]}]\n"
            result = result._replace(text=escape(note) + result.text)
        self._results[call] = result

    def entry(self) -> Answer:
        answer = self._answer
        calls = [
            Call(
                call_id(self._seq, position),
                (_NOT_IN_A_NAME.sub("_", call.name[:64]) or "unnamed").encode(),
                b"{}" if parse_object(call.arguments) is None else escape(call.arguments),
                self._results[position],
                call.provider_id if answer.echo else None,
                call.echo,
            )
            for position, call in enumerate(answer.calls)
        ]
        text = b"" if _blank(answer.text) else escape(answer.text)
        return Answer(text if text or calls else b"[no answer]", tuple(calls), self._author, answer.echo)


def call_id(seq: int, position: int) -> bytes:
    """Nine letters and digits: the only form that Mistral takes, and all others take it too."""
    return b"c%06x%02x" % (seq & 0xFFFFFF, position)


def result_content(seq: int, result: ToolFinished) -> Content:
    text = "" if _blank(result.text) else result.text
    if result.status != "ok":
        text = f"{_STATUS[result.status]}\n{text}" if text else _STATUS[result.status]
    if result.full:
        text += "\n" + read_on(seq, result.full)
    return attach(text if text or result.attachments else "[no output]", result.attachments, seq)


def _blank(text: str) -> bool:
    return not text or text.isspace()
