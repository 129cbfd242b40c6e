"""What the model is told about its computer, when that is not as the conversation would lead it to expect."""

from perennial.core.events import Body, ComputerAttached, ComputerRolledBack, Forked
from perennial.core.prompt.encoding import escape
from perennial.core.prompt.entries import Content


def computer_note(body: Body) -> Content | None:
    match body:
        case ComputerRolledBack():
            text = (
                f"It was rolled back. {body.reason} Files and processes from after that are gone, but what they did "
                "outside the computer is not undone. Look before you go on."
            )
        case ComputerAttached(news=text) if text:
            pass
        case Forked(checkpoint=str()):
            since = (
                "It lacks what tools did in the turn that was under way"
                if body.computer_behind
                else "It lacks nothing"
            )
            text = (
                f"You now have a copy, from its last checkpoint. {since}. Earlier previews show the original."
            )
        case _:
            return None
    return Content(escape(f"[note about your computer]\n{text}"))
