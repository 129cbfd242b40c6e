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


def may_be_a_persons(message: MessageReceived) -> bool:
    """No timer and no agent is behind it."""
    return message.mode == "steer" and not (message.firing or message.sender or message.hops)


def why_full(agent: str) -> str:
    return f"{agent} has {MAX_WAITING_BYTES >> 20} MiB of messages waiting, the limit."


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
                left = getattr(counts, "left", None) or (0, 0, 0)
                taken = self._take("steer", counts.steer, left[0]) + self._take("note", counts.note, left[2])
                taken += self._take("follow_up", counts.follow_up, left[1])
                return sorted(taken, key=lambda entry: entry[0])
        return []

    def waiting(self) -> list[tuple[int, MessageReceived]]:
        """Those of each mode are oldest first."""
        return [each for queue in self._waiting.values() for each in queue]

    @property
    def oldest(self) -> int | None:
        """The `seq` of the message that has waited longest."""
        return min((queue[0][0] for queue in self._waiting.values() if queue), default=None)

    def _take(self, mode: Mode, count: int, left: int) -> list[tuple[int, MessageReceived]]:
        """A reader that began in mid-trajectory lacks the oldest."""
        if not count:
            return []
        queue = self._waiting[mode]
        return [queue.popleft() for _ in range(min(count, len(queue) - left))]
