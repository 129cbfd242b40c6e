"""A definition as the core sees it: data, and a few questions that are answered at once and with no I/O."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from perennial.core.events import DefinitionChanged, Limit, Profile, Recovery

# The built-in tool that reads a body of which the prompt has only the head and tail.
READ_EVENT = "read_event"

# Takes a call's arguments as JSON text, and gives a reason or None.
Objection = Callable[[str], str | None]


@dataclass(frozen=True, slots=True)
class ToolPolicy:
    """`approval` is the share of calls that need one, or says why this one does. `misfit` says what is wrong."""

    recovery: Recovery = "report"
    skipped: str = ""
    on_computer: bool = False
    approval: float | Objection = 0
    approval_ms: int | None = None
    misfit: Objection = lambda arguments: None


class Rates(NamedTuple):
    """The most that one token costs, in dollars."""

    input: float
    output: float


@dataclass(frozen=True, slots=True)
class Definition:
    """`profiles` is the agent's model, then its fallbacks. `rates` takes a profile's name."""

    recorded: DefinitionChanged
    tools: Mapping[str, ToolPolicy]
    profiles: tuple[Profile, ...]
    model_attempts: int
    has_computer: bool = False
    limits: tuple[Limit, ...] = ()
    rates: Callable[[str], Rates | None] = lambda profile: None
