"""Webhooks for triggers."""

from fastapi import APIRouter, Request, Response

from perennial.gateway.routes.given import Parts

router = APIRouter()


@router.post("/hooks/{name:path}", response_class=Response)
async def receive_webhook(parts: Parts, request: Request, name: str) -> Response:
    """`name` is `trigger` or `tenant/trigger`. It takes the vendor's signature, and no token."""
    status, content_type, body = await parts.triggers.receive(name, request.headers, await request.body())
    return Response(body, status, media_type=content_type)
