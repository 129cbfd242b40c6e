"""What all watchdogs have. Their fields are their settings, and what they remember is handed to them."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, Field

from perennial.core.events import Event
from perennial.core.scopes import check_scope
from perennial.supervisor.recent import Recent
from perennial.supervisor.table import OneOrMore, Table, Word

Action = Annotated[Literal["off", "notify", "pause", "cancel", "kill"], Word]
Count = Annotated[int, Field(ge=2, le=1_000_000)]
Seconds = Annotated[float, Field(gt=0, le=1e9)]


class Alarm(NamedTuple):
    """`time` is when the threshold was passed, so a replay raises the same alarm."""

    agent: str
    event: str
    time: int
    why: str


class Watchdog(Table):
    name: ClassVar[str]
    watches: ClassVar[tuple[type, ...]] = ()

    action: Action = "notify"
    scope: Annotated[Literal["agent", "tree", "definition", "tenant", "fleet"], Word] = "agent"
    spare: Annotated[list[Annotated[str, AfterValidator(check_scope)]], OneOrMore] = Field([])
    grace_seconds: float = Field(600, ge=0, le=1e9)

    def see(self, event: Event, memory: Recent[Any]) -> str | None:
        """What is wrong, if this event shows it. It then counts from nothing again."""
        return None

    def target(self, scopes: Sequence[str]) -> str:
        """Which of an agent's scopes to act on: its root's tree, or its own tenant's share of a definition."""
        fitting = [each for each in scopes if each.partition(":")[0] == self.scope]
        if self.scope == "tree":
            return fitting[:2][-1]
        return fitting[-1] if fitting else scopes[0]
