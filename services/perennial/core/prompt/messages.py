"""A message shows where it came from and when it was sent."""

from perennial.core.events import MessageReceived
from perennial.core.prompt.attachments import attach
from perennial.core.prompt.encoding import escape, quote
from perennial.core.prompt.entries import Content
from perennial.core.prompt.long_bodies import read_on
from perennial.core.text import instant
from perennial.core.untrusted import marked

# Providers want a user's message to answer, and some refuse a prompt that ends with the model's own words.
CARRY_ON = Content(b"[no new message: carry on]")

_LATE_MS = 60_000


def message_content(seq: int, message: MessageReceived) -> Content:
    kind = "answer" if message.answers else "note" if message.mode == "note" else "message"
    source = f" from {quote(message.source)}" if message.source else ""
    lines = [f"[{kind}{source} sent {instant(message.sent_at)}{_remarks(message)}]"]
    if message.untrusted:
        lines.append(marked(message.text + (f"\n[data] {message.data}" if message.data else "")))
    elif message.text:
        lines.append(message.text)
    if message.full:
        lines.append(read_on(seq, message.full))
    if message.data and not message.untrusted:
        lines.append(f"[data] {message.data}")
    return attach("\n".join(lines), message.attachments, seq)


def cancellation(reason: str) -> Content:
    return Content(escape(f"[that turn was ended: do not go on with it unless you are asked to]\n{reason}"))


def _remarks(message: MessageReceived) -> str:
    remarks = ", who gets the answer that ends your turn" if message.wants_answer else ""
    if firing := message.firing:
        remarks += f", due {instant(firing.due)}" if abs(firing.due - message.sent_at) > _LATE_MS else ""
        remarks += f", after {firing.missed} missed runs" if firing.missed else ""
    return remarks
