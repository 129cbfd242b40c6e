"""The fencing rule. Every reader of the trajectory topic, its writer too, goes through `Cursor.accept`.

A record's headers give its writer's `epoch` and its position `n` in that epoch. A claim has `n` = 0.
A claim of a higher epoch is accepted, and so is the next `n` of the current one. All else is skipped.
"""

from dataclasses import dataclass, field
from typing import Any, Protocol

# How far the inbox, the commands and the control topic have been taken in: the next offset to read from each.
Positions = dict[str, int]
INBOX, COMMANDS, CONTROL = "inbox", "commands", "control"


class Stamped(Protocol):
    """A record of the trajectory topic, from either Kafka client."""

    def offset(self) -> int | None: ...
    def key(self) -> bytes | None: ...
    def value(self) -> bytes | None: ...
    def headers(self) -> Any: ...


def stamp(epoch: int, n: int, positions: Positions | None = None) -> list[tuple[str, Any]]:
    headers = [("epoch", b"%d" % epoch), ("n", b"%d" % n)]
    if positions:
        headers.append(("read", ",".join(f"{name}={at}" for name, at in positions.items()).encode()))
    return headers


def read_stamp(record: Stamped) -> tuple[int, int, dict[str, Any]]:
    """A record with no stamp is given one that no reader accepts."""
    try:
        headers: dict[str, Any] = dict(record.headers() or ())
        return int(headers["epoch"]), int(headers["n"]), headers
    except (KeyError, TypeError, ValueError):
        return -1, -1, {}


@dataclass(slots=True)
class Cursor:
    """A reader's place in one partition: the next offset, and what the accepted records before it add up to."""

    offset: int = 0
    epoch: int = 0
    n: int = 0
    positions: Positions = field(default_factory=dict)

    def accept(self, record: Stamped) -> bool:
        self.offset = (record.offset() or 0) + 1
        epoch, n, headers = read_stamp(record)
        if not (epoch > self.epoch if n == 0 else 0 < epoch == self.epoch and n == self.n + 1):
            return False
        self.epoch, self.n = epoch, n
        if read := headers.get("read"):
            for position in read.decode().split(","):
                name, _, at = position.partition("=")
                self.positions[name] = int(at)
        return True

    def copy(self) -> "Cursor":
        return Cursor(self.offset, self.epoch, self.n, dict(self.positions))
