"""An agent's computer, and previews of it."""

from fastapi import APIRouter

from perennial.gateway import wire
from perennial.gateway.routes.given import AgentId, Operator, Parts, Viewer, moment_of

router = APIRouter(prefix="/agents/{agent}")


@router.get("/computer")
async def read_computer(caller: Viewer, parts: Parts, agent: AgentId) -> wire.Sandbox:
    return await parts.previews.describe(await caller.head(agent))


@router.post("/previews")
async def open_preview(
    caller: Operator, parts: Parts, agent: AgentId, wanted: wire.NewPreview
) -> wire.Preview:
    moment = await moment_of(caller, parts, agent, wanted.at)
    if wanted.at:
        return await parts.previews.past(moment.head, moment.state, wanted.port)
    return await parts.previews.live(moment.head, wanted.port)
