"""Schedules, and an agent's other timers."""

from fastapi import APIRouter

from perennial.authoring.schedule import Schedule
from perennial.client.schedules import Timer
from perennial.gateway import wire
from perennial.gateway.routes.given import AgentId, Operator, Viewer

router = APIRouter(prefix="/agents/{agent}/timers")


@router.get("")
async def list_timers(caller: Viewer, agent: AgentId) -> list[Timer]:
    return await caller.timers(agent)


@router.put("")
async def set_schedule(caller: Operator, agent: AgentId, wanted: wire.NewSchedule) -> wire.Scheduled:
    """It replaces a timer of the same name, and creates the agent if need be."""
    schedule = Schedule(**wanted.model_dump(exclude={"definition"}))
    return wire.Scheduled(at=await caller.schedule(agent, schedule, definition=wanted.definition))


@router.delete("", status_code=204)
async def cancel_timer(caller: Operator, agent: AgentId, name: str) -> None:
    await caller.cancel_timer(agent, name)
