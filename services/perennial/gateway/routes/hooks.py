"""Webhooks for triggers."""

from typing import Any

from fastapi import APIRouter, Request, Response

from perennial.gateway.routes.given import Parts

router = APIRouter()

_REFUSED: dict[int | str, dict[str, Any]] = {
    status: {"description": "`error` says why.", "content": {"application/json": {}}}
    for status in (401, 422, 503)
}


@router.post("/hooks/{name:path}", response_class=Response, responses=_REFUSED)
async def receive_webhook(parts: Parts, request: Request, name: str) -> Response:
    """`name` is `trigger` or `tenant/trigger`. It takes the vendor's signature, and no token."""
    status, content_type, body = await parts.triggers.receive(name, request.headers, await request.body())
    return Response(body, status, media_type=content_type)
