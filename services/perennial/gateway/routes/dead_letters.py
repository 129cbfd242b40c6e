"""Dead letters."""

from fastapi import APIRouter, Response

from perennial.gateway import wire
from perennial.gateway.responses import DOWNLOAD, download
from perennial.gateway.routes.given import Limit, Operator
from perennial.gateway.routes.messages import checked

router = APIRouter(prefix="/dead-letters")


@router.get("")
async def list_dead_letters(caller: Operator, cursor: str | None = None, limit: Limit = 100) -> wire.Letters:
    """Newest first. One that has been replayed stays until the topic's retention takes it."""
    placed = ((f"{each.time:015d}{each.id}", each) for each in await caller.dead_letters())
    rest = [(place, each) for place, each in placed if not cursor or place < cursor]
    return wire.Letters(
        letters=[each for _, each in rest[:limit]], next=rest[limit - 1][0] if rest[limit:] else None
    )


@router.get("/{id}", **DOWNLOAD)
async def download_dead_letter(caller: Operator, id: str) -> Response:
    return download(await caller.dead_letter(id), f"dead-letter-{id}")


@router.post("/{id}/replay", status_code=202)
async def replay_dead_letter(caller: Operator, id: str, mended: wire.Replay) -> wire.Sent:
    """The message has the same ID each time, so a second replay is dropped."""
    message = checked(mended.message, f"replay:{id}") if mended.message else None
    agent, message_id = await caller.resend(id, mended.agent, message)
    return wire.Sent(agent=agent, id=message_id)
