"""Finding the one tool that keeps killing an executor which runs a thousand others.

A crash makes a suspect of everything that was running. A repeat suspect runs in a process of its own,
where a death is its fault for certain, and only that parks an agent quickly.
"""

from perennial.core.events import StepInterrupted
from perennial.core.state import State, Suspect

MODEL = "the model call"

ISOLATE_AT_CRASHES = 2
PARK_AT_KILLS = 2
# For what isolation cannot contain, such as a step that has the whole container killed for its memory.
PARK_AT_CRASHES = 10

Suspects = tuple[Suspect, ...]


def accuse(state: State, interruption: StepInterrupted) -> Suspects:
    """Count an interruption that `state` already shows."""
    if not state.turn or interruption.stopped:
        return state.suspects
    calls = state.turn.calls
    name = next((call.name for call in calls if call.step and call.step.id == interruption.step), MODEL)
    # One crash interrupts all the parallel calls of a tool. Count it once, at the last of them.
    if not interruption.culprit and any(
        call.name == name and call.step and call.step.running for call in calls
    ):
        return state.suspects
    before = next((suspect for suspect in state.suspects if suspect.name == name), Suspect(name))
    after = Suspect(name, before.crashes + 1, before.kills + interruption.culprit)
    return (*(suspect for suspect in state.suspects if suspect.name != name), after)


def clear(suspects: Suspects, name: str) -> Suspects:
    """A step that ran to its end clears its name, unless it has killed before."""
    return suspects and tuple(suspect for suspect in suspects if suspect.name != name or suspect.kills)


def pardon(state: State) -> Suspects:
    """A resumed agent gets new attempts, still in isolation."""
    return tuple(
        Suspect(suspect.name, min(suspect.crashes, ISOLATE_AT_CRASHES)) for suspect in state.suspects
    )


def must_isolate(suspects: Suspects, name: str) -> bool:
    return any(suspect.name == name and suspect.crashes >= ISOLATE_AT_CRASHES for suspect in suspects)


def culprit(suspects: Suspects) -> Suspect | None:
    return next((s for s in suspects if s.kills >= PARK_AT_KILLS or s.crashes >= PARK_AT_CRASHES), None)
