"""How an agent is stored: its folded state, and its entry in the partition's directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from perennial.core.state import STATE_VERSION, State, Status
from perennial.history.packs import Block, Forest

_STATE = TypeAdapter(State)
_VERSION = b"%d " % STATE_VERSION


def dump_state(state: State) -> bytes:
    return _VERSION + orjson.dumps(state, default=tuple)


def load_state(stored: bytes) -> State | None:
    """None for a state that must be folded again: another release's, or one whose events may be readable now."""
    try:
        state = _STATE.validate_json(stored[len(_VERSION) :]) if stored.startswith(_VERSION) else None
    except ValidationError:
        return None
    return state if state and not state.unreadable else None


@dataclass(frozen=True, slots=True)
class Summary:
    """An agent at a glance. `reason` says why it is not getting on. `time` is that of its last event."""

    id: str
    definition: str | None
    status: Status
    reason: str
    seq: int
    time: int
    waiting: int
    tokens: int
    usd: float
    forked_from: str | None
    ancestors: Sequence[str]
    approvals: int  # That it waits for.
    computer: str | None
    guardians: Sequence[Sequence[str]]  # Whom it works for, each with its definition.
    due: int | None  # When its next timer, wait or approval runs out.

    @classmethod
    def of(cls, state: State) -> "Summary":
        status, reason = state.status()
        return cls(
            id=state.agent,
            definition=state.definition,
            status=status,
            reason=reason,
            seq=state.seq,
            time=state.time,
            waiting=state.waiting,
            tokens=state.spent.total.tokens,
            usd=state.spent.total.usd,
            forked_from=state.forked_from,
            ancestors=list(state.ancestors),
            approvals=len(state.unapproved),
            computer=state.computer.id if state.computer else None,
            guardians=[list(each) for each in state.guardians],
            due=state.due,
        )


class Entry(NamedTuple):
    """What is known of an agent as of the last pack that it is in."""

    summary: Summary
    awake: bool
    forest: Forest

    def dump(self) -> bytes:
        # The projection's scripts read the leading number.
        summary = [getattr(self.summary, field) for field in Summary.__slots__]
        return b"%d " % self.forest[-1].last + orjson.dumps([summary, self.awake, self.forest], default=tuple)

    @classmethod
    def load(cls, stored: bytes) -> "Entry":
        summary, awake, forest = orjson.loads(stored.partition(b" ")[2])
        return cls(Summary(*summary[: len(Summary.__slots__)]), awake, [Block(*fields) for fields in forest])
