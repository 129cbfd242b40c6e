"""The operator's half of the client: switches, budgets and approvals."""

import asyncio
from contextlib import suppress
from typing import Any, TypeVar, Unpack

from pydantic import ValidationError

from perennial.authoring.budget import Budget, limits_in
from perennial.client import approvals, budgets
from perennial.client.approvals import Pending
from perennial.client.budgets import Standing
from perennial.client.connection import ACKNOWLEDGE_SECONDS, Connection, acknowledged
from perennial.client.errors import Forbidden
from perennial.client.references import agent_and_seq
from perennial.client.whom import Whom, scope_if_any, scope_of, user
from perennial.core.budgets import describe
from perennial.core.errors import NotFound, PerennialError, Unavailable, explain
from perennial.core.events import Action, ApprovalDecided, Limit, Period, Record, Switch, Verdict
from perennial.core.messages import Spending
from perennial.core.owners import owner_of
from perennial.core.rules import Rules, strictest
from perennial.core.spend import Spend
from perennial.core.state import State
from perennial.core.text import clean
from perennial.log.control import checked, key_of, publish, remove
from perennial.log.cursor import CONTROL
from perennial.tasks import now_ms

R = TypeVar("R", bound=Record)


# Issuers on the control topic. What a tenant sets stands beside the platform's, and never replaces it.
_OPERATOR, _TENANT = "operator", "tenant"
OBEY_SECONDS = 3


class Supervision(Connection):
    """Name an agent, or else one of `tree=`, `definition=`, `tenant=` and `fleet=True`.

    A switch or a budget is set once Kafka has it, and needs no Redis and no running executor. A switch then
    waits up to 3 s for executors to record it, and returns whether they have.
    """

    async def pause(
        self, agent: str | None = None, *, why: str = "", by: str | None = None, **whom: Unpack[Whom]
    ) -> bool:
        """Start no more steps until `resume`. Those that are running finish."""
        return await self._throw("pause", scope_of(agent, whom), why, by)

    async def cancel(
        self, agent: str | None = None, *, why: str = "", by: str | None = None, **whom: Unpack[Whom]
    ) -> bool:
        """Abort the running steps and end the turn. The next message starts another."""
        return await self._throw("cancel", scope_of(agent, whom), why, by)

    async def kill(
        self, agent: str | None = None, *, why: str = "", by: str | None = None, **whom: Unpack[Whom]
    ) -> bool:
        """Abort the running steps, suspend the computer, and start nothing until `resume`."""
        return await self._throw("kill", scope_of(agent, whom), why, by)

    async def resume(
        self,
        agent: str | None = None,
        *,
        discard: bool = False,
        why: str = "",
        by: str | None = None,
        **whom: Unpack[Whom],
    ) -> bool:
        """Lift this scope's pause or kill, and free its parked agents. `discard` drops their waiting messages."""
        return await self._throw("resume", scope_of(agent, whom), why, by, discard)

    async def switches(self) -> list[Switch]:
        """The pauses and kills that are in force."""
        return [each for each in (await self._rules()).in_force() if self._reach.is_under(each.scope)]

    async def set_budget(self, budget: Budget, agent: str | None = None, **whom: Unpack[Whom]) -> None:
        """Each of its limits replaces any of the same scope, meter and period, a definition's own too."""
        scope = self._reach.scope(scope_of(agent, whom))
        try:
            limits = [checked(limit) for limit in limits_in(budget, scope)]
        except ValueError as error:
            raise PerennialError(str(error)) from None
        rules = await self._rules()
        self._check_above(rules, scope, limits)
        if budget.usd is not None:
            state = None
            with suppress(NotFound, Unavailable):  # The executor refuses it too, before each call.
                state = await self._state(named) if (named := agent or whom.get("tree")) else None
            budgets.check_prices(rules, scope, state)
        for limit in limits:
            await acknowledged(publish(self._kafka, limit, self._issuer), "the budget")
            ours = key_of(limit, self._issuer)
            for key, other in self._removable(rules, scope).items():
                if (other.meter, other.per) == (limit.meter, limit.per) and key != ours:
                    await self._remove(key)

    async def clear_budget(
        self, agent: str | None = None, *, per: Period | None = None, **whom: Unpack[Whom]
    ) -> int:
        """Remove what operators have set for the scope, for one period or all. Returns how many limits that was."""
        limits = self._removable(await self._rules(), self._reach.scope(scope_of(agent, whom)))
        keys = [key for key, limit in limits.items() if per in (None, limit.per)]
        for key in keys:
            await self._remove(key)
        return len(keys)

    async def budgets(self, agent: str | None = None, **whom: Unpack[Whom]) -> list[Standing]:
        """All that bind one agent, or those of one wider scope, or with no scope all that there are."""
        scope, state = scope_if_any(agent, whom), await self._state(agent) if agent else None
        found = [
            await budgets.standing(limit, definition, state, self._history.state, self._backend.balances)
            for limit, definition in budgets.in_force(await self._rules(), scope, state)
        ]
        return list(filter(self._reach.sees, found))

    async def spent(
        self, agent: str | None = None, *, per: Period = "lifetime", **whom: Unpack[Whom]
    ) -> Spend:
        """The ledger's totals for the current window, whether or not there is a budget."""
        if per not in ("hour", "day", "month", "lifetime"):
            raise PerennialError("The ledger's periods are hour, day, month and lifetime.")
        (balance,) = await self._backend.balances.read([self._reach.scope(scope_of(agent, whom))])
        return balance.spent(per, now_ms())

    async def top(self) -> list[Spending]:
        """The 20 agents that have spent fastest in the last few minutes, and who is messaging them."""
        return await self._backend.board.top(self._reach.has_agent)

    async def approvals(self, agent: str | None = None) -> list[Pending]:
        """The calls that wait for a person, oldest first."""
        if agent:
            states = [await self._head(agent)]
        else:
            states = [
                await self._history.state(each.id) for each in await self._summaries() if each.approvals
            ]
        return sorted(
            (each for state in states for each in approvals.pending_in(state)), key=lambda each: each.time
        )

    async def approve(
        self, request: str, *, arguments: dict[str, Any] | None = None, why: str = "", by: str | None = None
    ) -> str:
        """`request` is its ID, or an agent that has only one. Returns its ID once the verdict is recorded."""
        edited = None if arguments is None else approvals.encode(arguments)
        return await self._decide(request, "approved", why, by, edited)

    async def reject(self, request: str, *, why: str = "", by: str | None = None) -> str:
        """As `approve`. The model is told `why`."""
        return await self._decide(request, "rejected", why, by)

    async def _throw(
        self, action: Action, scope: str, why: str, by: str | None, discard: bool = False
    ) -> bool:
        self._reach.scope(scope)
        if action == "resume" and self._reach.tenant:
            await self._check_liftable(scope)
        who = {"by": clean(by or user()), "why": clean(why), "by_tenant": bool(self._reach.tenant)}
        switch = _make(Switch, action=action, scope=scope, discard=discard, **who)
        offset = await acknowledged(publish(self._kafka, switch, self._issuer), f"the {action}")
        return await self._obeyed(scope, offset)

    async def _check_liftable(self, scope: str) -> None:
        """Refuse a tenant's resume that would leave the scope stopped."""
        thrown = sorted((await self._rules()).switches.get(scope, {}).values())
        if stop := strictest([*thrown, (0, Switch(action="resume", scope=scope, by_tenant=True))]):
            why = "is the platform's, and only its operators can lift it"
            if stop.standing:
                why = f"lasts for as long as the {stop.by} says so"
            raise Forbidden(f"The {stop.action} of {scope} {why}.")

    async def _obeyed(self, scope: str, offset: int) -> bool:
        """Give the owners of the scope's agents a moment to record the switch at this offset."""
        topics, (kind, _, agent) = self._kafka.topics, scope.partition(":")
        partitions = [topics.partition_of(agent)] if kind == "agent" else range(topics.partitions)

        async def has_heard(partition: int) -> bool:
            meta = await self._history.shelves[partition].projection.meta()
            return meta is not None and meta.cursor.positions.get(CONTROL, 0) > offset

        with suppress(PerennialError, TimeoutError):
            async with asyncio.timeout(OBEY_SECONDS):
                for partition in partitions:
                    while not await has_heard(partition):
                        await asyncio.sleep(0.02)
                return True
        return False

    def _removable(self, rules: Rules, scope: str) -> dict[bytes, Limit]:
        """Never a document's. The platform can remove a tenant's, and a tenant only its own."""
        return {
            key: limit
            for key, limit in rules.limits.get(scope, {}).items()
            if (key == key_of(limit, _TENANT) if self._reach.tenant else not owner_of(key))
        }

    def _check_above(self, rules: Rules, scope: str, wanted: list[Limit]) -> None:
        """Refuse to seem to raise a limit that would go on binding."""
        ours = self._removable(rules, scope)
        for key, other in rules.limits.get(scope, {}).items():
            alike = (each for each in wanted if (each.meter, each.per) == (other.meter, other.per))
            if key not in ours and any(each.amount > other.amount for each in alike):
                whose = f"set by the {owner}" if (owner := owner_of(key)) else "the platform's"
                raise Forbidden(f"The budget of {describe(other)} is {whose}. You can only set a lower one.")

    async def _remove(self, key: bytes) -> None:
        await acknowledged(remove(self._kafka, key), "the removal")

    async def _decide(
        self, request: str, verdict: Verdict, why: str, by: str | None, arguments: str | None = None
    ) -> str:
        state = await self._head(request)
        who = {"by": clean(by or user()), "reason": clean(why)}
        body = _make(
            ApprovalDecided,
            request=approvals.choose(state, request),
            verdict=verdict,
            arguments=arguments,
            **who,
        )
        await self._command(state.agent, body)
        try:
            await asyncio.wait_for(approvals.confirm(self._history, state, body), ACKNOWLEDGE_SECONDS)
        except TimeoutError:
            raise Unavailable(
                f"No executor recorded the verdict within {ACKNOWLEDGE_SECONDS} s. The next one to run will."
            ) from None
        return body.request

    async def _head(self, event_or_agent: str) -> State:
        return await self._state(agent_and_seq(event_or_agent)[0])

    async def _rules(self) -> Rules:
        return await self._backend.rules()

    @property
    def _issuer(self) -> str:
        return _TENANT if self._reach.tenant else _OPERATOR


def _make(kind: type[R], **fields: object) -> R:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise PerennialError(f"{explain(error)}.") from None
