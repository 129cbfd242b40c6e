"""What each notice says. Its ID follows from what it is about, so 10,000 agents on one budget raise one."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

from perennial.core import events as e
from perennial.core.budgets import amount_of, describe
from perennial.core.messages import Notice, Spending
from perennial.core.scopes import FLEET
from perennial.core.spend import HOUR_MS, window
from perennial.core.text import shorten
from perennial.ledger.spenders import name_sources
from perennial.supervisor.switchboard import Ruling
from perennial.supervisor.watchdogs import Alarm, Watchdog

Kind = Literal["approval", "budget_warning", "budget_spent", "budget_closed", "held", "parked", "watchdog"]

# What a first start still tells of, and what is not worth telling even after an outage.
FRESH_MS, STALE_MS = 600_000, 24 * HOUR_MS

_DONE = {"pause": "paused", "cancel": "cancelled", "kill": "killed"}


def about_event(event: e.Event) -> Notice | None:
    agent, body = event.agent, event.body
    if type(body) is e.ApprovalRequested:
        text = (
            f"{agent} waits for approval of {body.name}. {_line(body.why, 300)}\n"
            f"Arguments: {_line(body.arguments, 1000)}\n"
            f"Run `perennial approve {event.id}` or `perennial reject {event.id}`."
        )
        return _notice("approval", event.id, text, f"agent:{agent}", event.id, event.time)
    if type(body) is e.Parked:
        return _notice(
            "parked", event.id, f"{agent}: {_line(body.reason)}", f"agent:{agent}", event.id, event.time
        )
    if type(body) is e.BudgetWarned:
        text = f"{amount_of(body.limit.meter, body.spent)} spent of the budget of {describe(body.limit)}."
        return _about_limit("budget_warning", body.limit, text, event)
    if type(body) is e.BudgetPaused and body.limit and body.spent:
        return _about_limit("budget_spent", body.limit, f"{agent} is paused. {_line(body.reason)}", event)
    if type(body) is e.BudgetPaused and not body.limit:
        return _about_cause("budget_closed", f"{agent} is paused", body.reason, event)
    if type(body) is e.Held:
        return _about_cause("held", f"{agent} is held", body.reason, event)
    return None


def about_alarm(
    watchdog: Watchdog, alarm: Alarm, scope: str, ruling: Ruling | None, resumed_at: int
) -> Notice:
    """One an hour for each scope, unless it is stopped meanwhile, or stopped again after a resume."""
    text, done = f"{alarm.agent} {_line(alarm.why)}.", _DONE.get(watchdog.action)
    kind, _, name = scope.partition(":")
    if acted := ruling in ("throw", "thrown"):
        whom = name if kind == "agent" else scope
        what = f"has {done} {whom}" if ruling == "throw" else f"found {whom} stopped already"
        text += f" The watchdog `{watchdog.name}` {what}."
        if watchdog.action != "cancel":
            text += f" To go on, run `perennial resume {name if kind == 'agent' else f'--{kind} {name}'.strip()}`."
    elif ruling:
        excuse = "it was resumed only just before" if ruling == "resumed" else "that was too long ago"
        text += f" The watchdog `{watchdog.name}` has not {done} it, because {excuse}."
    else:
        text += f" The watchdog `{watchdog.name}` has stopped nothing."
    about = watchdog.name, scope, alarm.time // HOUR_MS, acted, resumed_at
    return _notice("watchdog", about, text, scope, alarm.event, alarm.time)


def naming(notice: Notice, spenders: Sequence[Spending]) -> Notice:
    lines = [notice.text, "Spending fastest, a minute:", *map(_spender, spenders)]
    return (
        notice.model_copy(update={"text": "\n".join(lines), "spenders": tuple(spenders)})
        if spenders
        else notice
    )


def digest(notices: Sequence[Notice]) -> Notice:
    """Stands for notices that came too fast to send singly. Its `events` are all the approvals among them."""
    lines = [f"{len(notices):,} notices came too fast to send singly."]
    approvals = tuple(event for notice in notices if notice.kind == "approval" for event in notice.events)
    if approvals:
        lines.append("Run `perennial approvals` for the calls that wait.")
    for kind in dict.fromkeys(notice.kind for notice in notices):
        alike = [notice for notice in notices if notice.kind == kind]
        lines.append(f"{kind}: {len(alike):,}. The first: {_line(alike[0].text, 300)}")
    id, time = _id("digest", [notice.id for notice in notices]), max(notice.time for notice in notices)
    return Notice(id=id, kind="digest", time=time, text="\n".join(lines), scope=FLEET, events=approvals)


def agents_behind(notice: Notice) -> set[str]:
    """Whose events raised it, whatever its scope, and the agent that the scope names."""
    kind, _, name = notice.scope.partition(":")
    named = {name} if kind in ("agent", "tree") else set()
    return named | {event.partition("@")[0] for event in notice.events}


def _about_limit(kind: Kind, limit: e.Limit, text: str, event: e.Event) -> Notice:
    if limit.per == "turn":
        return _notice(kind, event.id, text, f"agent:{event.agent}", event.id, event.time)
    about = limit.scope, limit.meter, limit.per, limit.amount, window(limit.per, event.time // HOUR_MS)[0]
    return _notice(kind, about, text, limit.scope, event.id, event.time)


def _about_cause(kind: Kind, what: str, reason: str, event: e.Event) -> Notice:
    text = f"{what}, and others may be. {_line(reason)}"
    return _notice(kind, (reason, event.time // HOUR_MS), text, FLEET, event.id, event.time)


def _notice(kind: Kind, about: object, text: str, scope: str, event: str, time: int) -> Notice:
    agent = scope.removeprefix("agent:") if scope.startswith("agent:") else None
    return Notice(
        id=_id(kind, about), kind=kind, time=time, text=text, scope=scope, agent=agent, events=(event,)
    )


def _id(kind: str, about: object) -> str:
    return f"{kind}-{sha256(ascii(about).encode()).hexdigest()[:32]}"


def _spender(each: Spending) -> str:
    cost = f"{amount_of('usd', each.usd)}, " if each.usd else ""
    sources = f"; messages from {_line(name_sources(each), 300)}" if each.sources else ""
    return f"- {each.agent}: {cost}{each.tokens:,.0f} tokens, {each.steps:,.1f} steps{sources}"


def _line(text: str, limit: int = 1000) -> str:
    """Text from agents and users gets no line of its own, on which it could pass for ours."""
    return " ".join(shorten(text, limit).split())
