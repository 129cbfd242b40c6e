"""A message shows where it came from and when it was sent."""

from datetime import datetime, timedelta

from perennial.core.events import MessageReceived
from perennial.core.prompt.attachments import attach
from perennial.core.prompt.encoding import escape, quote
from perennial.core.prompt.entries import Content
from perennial.core.prompt.long_bodies import read_on

# Providers want a user's message to answer, and some refuse a prompt that ends with the model's own words.
CARRY_ON = Content(b"[no new message: carry on]")

_EPOCH = datetime(1970, 1, 1)


def message_content(seq: int, message: MessageReceived) -> Content:
    kind = "note" if message.mode == "note" else "message"
    source = f" from {quote(message.source)}" if message.source else ""
    lines = [f"[{kind}{source} sent {_time(message.sent_at)}]"]
    if message.text:
        lines.append(message.text)
    if message.full:
        lines.append(read_on(seq, message.full))
    if message.data:
        lines.append(f"[data] {message.data}")
    return attach("\n".join(lines), message.attachments)


def cancellation(reason: str) -> Content:
    return Content(escape(f"[that turn was ended: do not go on with it unless you are asked to]\n{reason}"))


def _time(milliseconds: int) -> str:
    try:
        return (_EPOCH + timedelta(0, milliseconds // 1000)).isoformat() + "Z"
    except OverflowError:
        return "at an unknown time"
