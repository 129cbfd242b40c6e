"""The part of `decide` that keeps spend within budgets: a step starts only if its worst case fits.

An agent's own budgets, and all that are for a turn, are settled here, from its state. The others are shared
with other agents, so the move is to `Reserve`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from perennial.core import events as e
from perennial.core.compaction import window_of
from perennial.core.definition import Definition
from perennial.core.erasure import root_of
from perennial.core.prompt.shrinking import summariser_size
from perennial.core.rules import Rules
from perennial.core.spend import HOUR_MS, Spend, held_by, window
from perennial.core.state import State
from perennial.core.worst_case import how_to_price, worst_case, worst_case_for_harness

DEFAULT = e.Limit(scope="agent", meter="steps", per="turn", amount=1000, warn_at=1)

_MODEL = {"usd", "tokens", "steps", "seconds"}
_TOOL = {"steps", "seconds"}
_TOOL_ON_COMPUTER = _TOOL | {"computer_hours"}
_COMPUTER = {"computers", "computer_hours", "checkpoint_bytes"}
_A_STEP, _A_COMPUTER = e.Reservation(steps=1), e.Reservation(computers=1)
_ONE_STEP = held_by(_A_STEP)


class Reserve(NamedTuple):
    """Append `body`, with `worst` as its reservation, once the shared `limits` have set that aside."""

    body: e.Spender
    worst: e.Reservation
    limits: tuple[e.Limit, ...]


class Refusal(NamedTuple):
    """`until` is when the window rolls over."""

    event: e.BudgetPaused
    until: int | None = None


def limits_of(state: State, declared: Sequence[e.Limit], rules: Rules) -> list[e.Limit]:
    """An operator's limit replaces the definition's own for the same scope, meter and period."""
    if not rules.limits or not (given := rules.limits_on(state)):
        return list(declared) or [DEFAULT]
    overriding = rules.overriding({limit.scope for limit in given}) if rules.owned else given
    replaced = {(limit.scope, limit.meter, limit.per) for limit in overriding}
    own = [each for each in declared if (scope_for(each, state), each.meter, each.per) not in replaced]
    if not declared and not any(limit.per == "turn" and limit.meter == "steps" for limit in overriding):
        own.append(DEFAULT)
    return given + own


def _with_team(limits: list[e.Limit], state: State, definition: Definition, rules: Rules) -> list[e.Limit]:
    """An agent's budgets cover the children that work for it, even after a deploy that lets it make no more."""
    if (
        definition.team.spawn
        or definition.team.forks
        or definition.drafts
        or definition.verifier
        or state.has_children
    ):
        limits = [for_team(each, state.agent) if each.scope.startswith("agent") else each for each in limits]
    return limits + [limit for limit, _ in inherited(state, definition.limits_of, rules)]


def inherited(
    state: State, declared_by: Callable[[str, str], Sequence[e.Limit] | None], rules: Rules
) -> Iterator[tuple[e.Limit, str | None]]:
    """The limits of those that it works for. Each comes with its definition, unless an operator has set it."""
    for guardian, name in state.guardians:
        above = State(guardian, definition=name, ancestors=state.ancestors[: state.ancestors.index(guardian)])
        for limit in limits_of(above, declared_by(guardian, name) or (), rules):
            if limit.scope.startswith("agent") and limit is not DEFAULT:
                yield for_team(placed(limit, above), guardian), name if limit.scope == "agent" else None
            elif limit.scope == "tree":
                yield placed(limit, above), name


def for_team(limit: e.Limit, leader: str) -> e.Limit:
    """One that is for a turn holds each of their turns apart."""
    return limit if limit.per == "turn" else _with_scope(limit, f"team:{leader}")


def scope_for(limit: e.Limit, state: State) -> str:
    """A definition's limit names only the kind of its scope."""
    match limit.scope:
        case "agent":
            return f"agent:{state.agent}"
        case "tree":
            return f"tree:{root_of(state.agent, state.ancestors)}"
        case "definition":
            return f"definition:{state.definition}"
    return limit.scope


def afford(
    move: e.ModelCalled | e.ToolStarted, state: State, definition: Definition, rules: Rules, now: int
) -> e.Body | Reserve | Refusal:
    """`move` itself if it fits, or what comes before it."""
    body: e.Spender = move
    every, worst, need = limits_of(state, definition.limits, rules), _A_STEP, _ONE_STEP
    if (
        state.guardians
        or state.has_children
        or definition.team.depth
        or definition.drafts
        or definition.verifier
    ):
        every = _with_team(every, state, definition, rules)
    if _starts_computer(move, state, definition) and (
        limits := [limit for limit in every if limit.meter in _COMPUTER]
    ):
        body, worst, need = e.ComputerTaken(), _A_COMPUTER, held_by(_A_COMPUTER)
    elif type(move) is e.ModelCalled:
        limits = [limit for limit in every if limit.meter in _MODEL]
        if sized := [limit for limit in limits if limit.meter in ("usd", "tokens")]:
            rates = definition.rates(move.profile.name)
            if not rates and any(limit.meter == "usd" for limit in sized):
                return Refusal(e.BudgetPaused(reason=how_to_price(move.profile.name)))
            context = window_of(state, definition, move.profile)
            if move.for_harness:
                profile, worst = worst_case_for_harness(move.for_harness, move.profile, rates, sized, context)
            else:
                prompt = summariser_size(move.summarises) if move.summarises else state.prompt
                profile, worst = worst_case(prompt, move.profile, rates, sized, context)
            body, need = move.model_copy(update={"profile": profile, "reserved": worst}), held_by(worst)
    else:
        meters = _TOOL_ON_COMPUTER if isinstance(move, e.ToolStarted) and move.on_computer else _TOOL
        limits = [limit for limit in every if limit.meter in meters]

    shared = []
    for limit in limits:
        if limit.per != "turn" and not limit.scope.startswith("agent"):
            shared.append(placed(limit, state))
        elif objection := _check(limit, need, state, now):
            return objection
    return Reserve(body, worst, tuple(shared)) if shared else body


def _starts_computer(move: e.ModelCalled | e.ToolStarted, state: State, definition: Definition) -> bool:
    """A fork's is made before its first model call, so that the model can be told about it."""
    computer = state.computer
    if computer and computer.taken:
        return False
    if isinstance(move, e.ToolStarted):
        return move.on_computer
    is_unmade = computer and computer.checkpoint and not computer.id
    return bool(is_unmade and definition.has_computer and not move.summarises)


def spent_by(state: State, limit: e.Limit, now: int) -> float:
    """What the agent itself has spent in the limit's window."""
    if limit.per == "turn":
        return float(getattr(state.spent.total, limit.meter) - getattr(state.before_turn, limit.meter))
    return float(getattr(state.spent.within(limit.per, now), limit.meter))


def _check(limit: e.Limit, need: Spend, state: State, now: int) -> e.BudgetWarned | Refusal | None:
    meter, spent = limit.meter, spent_by(state, limit, now)
    # A step is charged when it ends. Tools run side by side, and a summary beside anything.
    running = state.running_calls if meter == "steps" else 0
    if (compacting := state.compaction.asking) and compacting.profile and compacting.step.running:
        given, output, usd = compacting.worst or (0, 0, 0)
        running += getattr(Spend(usd or 0, given + output, 1), meter)
    if spent >= limit.amount or spent + running + getattr(need, meter) > limit.amount:
        following = window(limit.per, now // HOUR_MS)[1]
        return Refusal(exhausted(limit, need, state), following and following * HOUR_MS)
    if spent >= limit.amount * limit.warn_at:
        warning = e.BudgetWarned(limit=placed(limit, state), spent=spent)
        return None if warning_key(warning, state, now) in state.warned else warning
    return None


def warning_key(warning: e.BudgetWarned, state: State, now: int) -> tuple[str, int]:
    """The same for all of one window, so that a limit warns once in each."""
    limit = warning.limit
    since = state.before_turn.steps if limit.per == "turn" else window(limit.per, now // HOUR_MS)[0]
    return warning_name(limit), since


def warning_name(limit: e.Limit) -> str:
    return f"{limit.scope} {limit.meter} {limit.per} {limit.amount} {limit.warn_at}"


def placed(limit: e.Limit, state: State) -> e.Limit:
    return _with_scope(limit, scope) if (scope := scope_for(limit, state)) != limit.scope else limit


@lru_cache(maxsize=4096)
def _with_scope(limit: e.Limit, scope: str) -> e.Limit:
    return limit.model_copy(update={"scope": scope})


def exhausted(limit: e.Limit, need: Spend, state: State) -> e.BudgetPaused:
    limit = placed(limit, state)
    if (wanted := getattr(need, limit.meter)) > limit.amount > 0:
        problem = f"is less than the next step can cost, which is {amount_of(limit.meter, wanted)}"
    else:
        problem = "has no room for the next step"
    kind, _, name = limit.scope.partition(":")
    whom = name if kind in ("agent", "team") else f"--{kind} {name}".strip()
    advice = f"Raise it with `perennial budget {whom} --{limit.meter.replace('_', '-')} N --per {limit.per}`"
    if limit.per == "turn":
        advice += f", or run `perennial resume {state.agent}` to allow as much again"
    elif limit.per != "lifetime":
        advice += f", or wait for the next {limit.per}"
    return e.BudgetPaused(
        reason=f"The budget of {describe(limit)} {problem}. {advice}.", limit=limit, spent=True
    )


def describe(limit: e.Limit) -> str:
    per = {"lifetime": "", "hour": " an hour"}.get(limit.per, f" a {limit.per}")
    return f"{amount_of(limit.meter, limit.amount)}{per} for {limit.scope}"


def amount_of(meter: e.Meter, amount: float) -> str:
    if meter == "usd":
        return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"
    return f"{round(amount, 3):,.15g} {meter.replace('_', ' ')}"
