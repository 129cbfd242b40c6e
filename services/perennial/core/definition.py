"""A definition as the core sees it: names and data, never code."""

from collections.abc import Mapping
from dataclasses import dataclass

from perennial.core.events import DefinitionChanged, Profile, Recovery

# The built-in tool that reads a body of which the prompt has only the head and tail.
READ_EVENT = "read_event"


@dataclass(frozen=True, slots=True)
class ToolPolicy:
    recovery: Recovery = "report"
    skipped: str = ""
    on_computer: bool = False


@dataclass(frozen=True, slots=True)
class Definition:
    """`profiles` is the agent's model, then its fallbacks."""

    recorded: DefinitionChanged
    tools: Mapping[str, ToolPolicy]
    profiles: tuple[Profile, ...]
    model_attempts: int
    has_computer: bool = False
