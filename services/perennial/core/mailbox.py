"""Which messages wait, and which an admission takes.

State only counts the waiting messages, so that a flood does not grow it. Whoever needs the messages
themselves follows the events with a `Mailbox`.
"""

from collections import defaultdict, deque

from perennial.core.events import Event, Forked, MessageReceived, MessagesAdmitted, MessagesDiscarded, Mode

# A model call holds all of an agent's waiting messages in memory, so beyond this they are refused.
MAX_WAITING_BYTES = 128 << 20


def size_of(message: MessageReceived) -> int:
    """Roughly what it takes in memory."""
    return 1200 + len(message.text) + len(message.data or "")


class Mailbox:
    def __init__(self) -> None:
        self._waiting: defaultdict[Mode, deque[tuple[int, MessageReceived]]] = defaultdict(deque)

    def follow(self, event: Event) -> list[tuple[int, MessageReceived]]:
        """The messages that `event` admits or discards, oldest first, each with the `seq` at which it was received."""
        match event.body:
            case MessageReceived() as message:
                self._waiting[message.mode].append((event.seq, message))
            case Forked():
                self._waiting.clear()
            case MessagesAdmitted() | MessagesDiscarded() as counts:
                taken = self._take("steer", counts.steer) + self._take("follow_up", counts.follow_up)
                taken += self._take("note", counts.note)
                return sorted(taken, key=lambda entry: entry[0])
        return []

    def _take(self, mode: Mode, count: int) -> list[tuple[int, MessageReceived]]:
        return [self._waiting[mode].popleft() for _ in range(count)]
