"""What an audit found."""

from dataclasses import dataclass, field

MAX_LISTED = 1000


@dataclass(frozen=True)
class Violation:
    promise: int
    where: str
    what: str


@dataclass
class Report:
    """`fenced` counts records that readers skip, `pending` inbox records that no executor has reached, and
    `unchecked` agents with an event from a newer release."""

    agents: int = 0
    events: int = 0
    steps: int = 0
    messages: int = 0
    duplicates: int = 0
    forwarded: int = 0
    dead_letters: int = 0
    pending: int = 0
    fenced: int = 0
    unchecked: int = 0
    violations: list[Violation] = field(default_factory=list)

    def violated(self, promise: int, where: str, what: str) -> None:
        if len(self.violations) < MAX_LISTED:
            self.violations.append(Violation(promise, where, what))
