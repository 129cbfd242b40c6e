"""The parts of `decide` and `fold` that keep the prompt within the model's context window.

A compaction first clears old tool output, which needs no model. If that is not enough, the oldest entries are
summarised. Either is a step that begins between rounds, and runs beside the turn unless the prompt no longer fits.
`prompt/shrinking.py` says what is cut.
"""

from perennial.core import events as e
from perennial.core import retries
from perennial.core.definition import Definition
from perennial.core.moves import Wait, next_attempt
from perennial.core.prompt import RENDER_VERSION
from perennial.core.prompt_size import PromptSize
from perennial.core.state import Asking, Compaction, State, Step
from perennial.core.worst_case import output_room

# The shares of the room at which one begins: beside a turn, and between turns.
BUSY_AT, IDLE_AT = 0.75, 0.6
# After this many in a row, an overflow counts as the model's failure.
MAX_OVERFLOWS = 3
_MAX_ATTEMPTS = 5
_LEAST_WINDOW = 2048

_Move = e.CompactionStarted | e.ModelCalled | e.CompactionFailed | Wait


def window_of(state: State, definition: Definition, profile: e.Profile) -> int:
    window = definition.window(profile.name)
    for name, learned in state.compaction.windows:
        window = min(window, learned) if name == profile.name else window
    return window


def room_of(state: State, definition: Definition, profile: e.Profile) -> int:
    """The tokens that a prompt may have, which leaves some for the answer."""
    window = window_of(state, definition, profile)
    return max(window - output_room(profile, window), window // 4)


def is_urgent(state: State, room: int) -> bool:
    return bool(state.turn) and (state.compaction.overflowed or state.prompt.cautious > room)


def next_move(state: State, definition: Definition, profile: e.Profile, now: int) -> _Move | None:
    """Before a call of this model, or with no turn. None means that the agent can go on."""
    compaction, room = state.compaction, room_of(state, definition, profile)
    if not (
        compaction.asking or compaction.more or _is_wanted(state, room, profile is definition.profiles[0])
    ):
        return None
    urgent = is_urgent(state, room)
    move = _step(state, definition, profile, room, urgent, now)
    return None if isinstance(move, Wait) and state.turn and not urgent else move


def _is_wanted(state: State, room: int, is_own_model: bool) -> bool:
    prompt, growth = state.prompt, state.prompt.grown - state.compaction.grown
    if is_urgent(state, room):
        return state.compaction.overflowed or growth > 0
    # A child has usually done its one task by the time that it is idle.
    share = BUSY_AT if state.turn else 1 if state.guardians else IDLE_AT
    return prompt.cautious > room * share and growth > room // 3 and is_own_model


def _step(
    state: State, definition: Definition, profile: e.Profile, room: int, urgent: bool, now: int
) -> _Move:
    compaction, tokens = state.compaction, state.prompt.cautious
    if (asking := compaction.asking) and asking.step.running:
        return Wait()
    if compaction.overflowed:
        tokens = max(tokens, window_of(state, definition, profile))
    step, attempt = next_attempt(state, asking.step if asking else None)

    def sizing(reader: e.Profile) -> e.Sizing:
        read = min(room_of(state, definition, reader) * 4 // 5, tokens * 3 // 2) >> compaction.overflows // 2
        return e.Sizing(tokens=tokens, room=room, read=read)

    if not compaction.more or (asking and not asking.profile):
        if attempt > _MAX_ATTEMPTS:
            return e.CompactionFailed(reason=f"It was interrupted {_MAX_ATTEMPTS} times.")
        return e.CompactionStarted(step=step, attempt=attempt, sizing=sizing(profile), drops=compaction.more)
    # Only a turn that cannot go on without it is worth waiting out a rate limit for.
    reader = (
        retries.choose(asking, definition, now) if urgent or attempt <= _MAX_ATTEMPTS else "It kept failing."
    )
    if isinstance(reader, Wait):
        return reader
    if isinstance(reader, e.Profile):
        return e.ModelCalled(
            step=step,
            attempt=attempt,
            definition=definition.recorded.digest,
            profile=reader,
            render_version=RENDER_VERSION,
            summarises=sizing(reader),
        )
    if not urgent:
        return e.CompactionFailed(reason=reader)
    return e.CompactionStarted(
        step=next_attempt(state, None)[0], attempt=1, sizing=sizing(profile), drops=True
    )


def started(state: State, body: e.CompactionStarted | e.ModelCalled, _: e.Event) -> State:
    if isinstance(body, e.ModelCalled):
        asking = retries.after_call(state.compaction.asking, body)
    else:
        asking = Asking(Step(body.step, body.attempt), "")
    compaction = state.compaction._replace(asking=asking, grown=state.prompt.grown)
    return state._replace(compaction=compaction, over_budget=None)


def compacted(state: State, body: e.Compacted, _: e.Event) -> State:
    before, grown, turn = state.compaction, state.prompt.grown, state.turn
    prompt = PromptSize(0, body.size + grown - before.grown, "", grown, body.bytes_per_token)
    if turn and turn.asking and turn.asking.step.running:
        turn = turn._replace(asking=turn.asking._replace(outdated=True))
    compaction = _ended(before)._replace(since=body.since or before.since, more=body.more)
    return state._replace(compaction=compaction, prompt=prompt, turn=turn)


def given_up(state: State, *_: object) -> State:
    return state._replace(compaction=_ended(state.compaction), over_budget=state.turn and state.over_budget)


def _ended(compaction: Compaction) -> Compaction:
    return compaction._replace(asking=None, more=False, overflowed=False)


def overflowed(state: State, asking: Asking, failure: e.ModelFailed) -> Compaction:
    """Where the error names no window, that is taken to be somewhat less than the turn's prompt."""
    compaction, is_summary = state.compaction, asking is state.compaction.asking
    windows = dict(compaction.windows)
    if failure.window or not (is_summary or asking.outdated):
        windows[asking.profile] = failure.window or max(state.prompt.cautious * 3 // 4, _LEAST_WINDOW)
    return compaction._replace(
        windows=tuple(windows.items())[-8:],
        overflows=compaction.overflows + 1,
        overflowed=compaction.overflowed or not (is_summary or compaction.overflows >= MAX_OVERFLOWS),
    )
