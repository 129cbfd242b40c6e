"""Looking over one partition's events, for notices and for the watchdogs."""

from collections import defaultdict
from typing import Any

from perennial.core.events import Event, ModelCalled, Switch
from perennial.core.messages import Notice
from perennial.core.scopes import scopes_of
from perennial.core.text import shorten
from perennial.ledger.book import Book
from perennial.supervisor.notices import wording
from perennial.supervisor.paces import Paces
from perennial.supervisor.recent import Recent
from perennial.supervisor.services import Services
from perennial.supervisor.watchdogs import Alarm, Burst, Stuck, Watchdog
from perennial.tasks import now_ms
from perennial.telemetry.ledger import count_event, count_watchdog

MAX_AGENTS = 20_000


class Lookout:
    """What happened before the time `horizon` is history, and is left alone."""

    def __init__(self, services: Services, book: Book) -> None:
        self._services, self._book = services, book
        self._watching: defaultdict[type, list[tuple[Watchdog, Recent[Any]]]] = defaultdict(list)
        for watchdog in services.policy.watchdogs:
            memory: Recent[Any] = Recent(MAX_AGENTS)
            for kind in watchdog.watches:
                self._watching[kind].append((watchdog, memory))
        self._stuck = next((each for each in services.policy.watchdogs if isinstance(each, Stuck)), None)
        self._known_stuck: set[Alarm] = set()
        self.paces = Paces()
        self.horizon = 0

    def see(self, event: Event, is_new: bool) -> None:
        """Call it once the book has the event. One that is not new is only remembered."""
        if event.time < self.horizon:
            return
        account, ended = self._book.account(f"agent:{event.agent}"), self._book.ended
        self.paces.see(event, account)
        for watchdog, memory in self._watching[type(event.body)]:
            if (why := watchdog.see(event, memory)) and is_new:
                self._act(watchdog, Alarm(event.agent, event.id, event.time, why))
        if is_new:
            count_event(
                event, account.definition, ended.name if ended and ended.type == ModelCalled.type else None
            )
            if notice := wording.about_event(event):
                self._notify(notice, with_spenders=notice.kind in ("budget_warning", "budget_spent"))

    def newly_stuck(self, now: int) -> set[Alarm]:
        overdue = self._stuck.overdue(self._book.running, now) if self._stuck else set()
        self._known_stuck &= overdue
        return {alarm for alarm in overdue - self._known_stuck if alarm.time >= self.horizon}

    def act_on_stuck(self, now: int) -> None:
        """Call it only once the book has all that was written by `now`, or a step that has ended would count."""
        for alarm in self.newly_stuck(now):
            assert self._stuck
            self._known_stuck.add(alarm)
            self._act(self._stuck, alarm)

    def _act(self, watchdog: Watchdog, alarm: Alarm) -> None:
        _, definition, ancestors, _ = self._book.account(f"agent:{alarm.agent}")
        scopes = scopes_of(alarm.agent, definition, ancestors)
        if any(scope in watchdog.spare for scope in scopes):
            return
        switchboard, scope, ruling = self._services.switchboard, watchdog.target(scopes), None
        if watchdog.action in ("pause", "cancel", "kill"):
            why = shorten(f"{alarm.agent} {alarm.why}.", 2000)
            switch = Switch(action=watchdog.action, scope=scope, by=f"watchdog:{watchdog.name}", why=why)
            ruling = switchboard.rule_on(switch, alarm.time, watchdog.grace_seconds * 1000, now_ms())
            if ruling == "throw":
                self._services.outbox.throw(switch)
        count_watchdog(watchdog.name, watchdog.action if ruling == "throw" else "notify")
        notice = wording.about_alarm(watchdog, alarm, scope, ruling, switchboard.resumed_at(scope))
        self._notify(notice, with_spenders=isinstance(watchdog, Burst))

    def _notify(self, notice: Notice, with_spenders: bool) -> None:
        outbox, spenders = self._services.outbox, self._services.spenders
        if not outbox.has_sent(notice.id):
            outbox.notify(wording.naming(notice, spenders.fastest(notice.scope)) if with_spenders else notice)
