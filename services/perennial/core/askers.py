"""Which messages each turn answers."""

from perennial.core.events import Event, Forked, MessageReceived, MessagesAdmitted, TurnEnded
from perennial.core.mailbox import Mailbox

_MATTER = {MessageReceived, MessagesAdmitted, TurnEnded, Forked}


class Askers:
    """Follows a trajectory. `ending` is the last turn's last event, and `answered` the messages that it took in."""

    def __init__(self) -> None:
        self.ending: Event | None = None
        self.answered: list[MessageReceived] = []
        self._mailbox = Mailbox()
        self._admitted: list[MessageReceived] = []

    def follow(self, event: Event) -> None:
        if type(event.body) not in _MATTER:
            return
        for _, message in self._mailbox.follow(event):
            self._admitted.append(message)
        if type(event.body) is TurnEnded:
            self.ending, self.answered, self._admitted = event, self._admitted, []
        elif type(event.body) is Forked:
            self._admitted = []
