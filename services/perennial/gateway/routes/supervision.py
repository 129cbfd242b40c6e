"""Switches, budgets and approvals."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from perennial.authoring.budget import Budget
from perennial.client.approvals import Pending
from perennial.client.budgets import Standing
from perennial.core.errors import PerennialError
from perennial.core.events import Period, Switch
from perennial.core.messages import Spending
from perennial.gateway import wire
from perennial.gateway.routes.given import Operator, Viewer, whom_of

router = APIRouter()

_SCOPES = "agent:ID, tree:ID, definition:NAME, tenant:NAME or fleet."
Scope = Annotated[str, Query(description=_SCOPES)]


@router.get("/switches")
async def list_switches(caller: Viewer) -> list[Switch]:
    """The pauses and kills that are in force."""
    return await caller.switches()


@router.post("/switches")
async def throw_switch(caller: Operator, wanted: wire.NewSwitch) -> wire.Thrown:
    return wire.Thrown(confirmed=await caller.throw(wanted.action, wanted.scope, wanted.why, wanted.discard))


@router.get("/budgets")
async def list_budgets(
    caller: Viewer, scope: Annotated[str | None, Query(description=_SCOPES)] = None
) -> list[Standing]:
    """All that bind one agent, or those of one wider scope, or all."""
    agent, whom = whom_of(caller, scope) if scope else (None, {})
    return await caller.budgets(agent, **whom)


@router.put("/budgets", status_code=204)
async def set_budget(caller: Operator, wanted: wire.NewBudget) -> None:
    agent, whom = whom_of(caller, wanted.scope)
    await caller.set_budget(Budget(**wanted.model_dump(exclude={"scope"})), agent, **whom)


@router.delete("/budgets")
async def clear_budget(caller: Operator, scope: Scope, per: Period | None = None) -> wire.Removed:
    agent, whom = whom_of(caller, scope)
    return wire.Removed(limits=await caller.clear_budget(agent, per=per, **whom))


@router.get("/spend")
async def read_spend(
    caller: Viewer, scope: Scope, per: Literal["hour", "day", "month", "lifetime"] = "lifetime"
) -> wire.Spent:
    """The ledger's totals for the current window. It needs a supervisor."""
    agent, whom = whom_of(caller, scope)
    return wire.Spent(**(await caller.spent(agent, per=per, **whom))._asdict())


@router.get("/spenders")
async def list_spenders(caller: Viewer) -> list[Spending]:
    """Who has spent fastest in the last few minutes. It needs a supervisor."""
    return await caller.top()


@router.get("/approvals")
async def list_approvals(caller: Viewer, agent: str | None = None) -> list[Pending]:
    return await caller.approvals(agent)


@router.post("/approvals")
async def decide(caller: Operator, decision: wire.Decision) -> wire.Decided:
    """It answers once the verdict is in the trajectory."""
    request, why, by = decision.request, decision.why, caller.token.name
    if decision.verdict == "approved":
        return wire.Decided(
            request=await caller.approve(request, arguments=decision.arguments, why=why, by=by)
        )
    if decision.arguments is not None:
        raise PerennialError("`arguments` go only with an approval.")
    return wire.Decided(request=await caller.reject(request, why=why, by=by))
