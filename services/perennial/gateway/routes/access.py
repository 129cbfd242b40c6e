"""Who is calling, and tokens."""

from typing import Any

from fastapi import APIRouter, Request

from perennial.client.tokens import Issued, Token
from perennial.gateway import wire
from perennial.gateway.routes.given import Admin, Parts, Viewer

router = APIRouter()


@router.get("/me")
async def who_am_i(caller: Viewer) -> Token:
    return caller.token


@router.get("/openapi.json")
async def read_openapi(caller: Viewer, request: Request) -> dict[str, Any]:
    return dict(request.app.openapi())


@router.get("/tokens")
async def list_tokens(caller: Admin) -> list[Token]:
    return await caller.tokens()


@router.post("/tokens", status_code=201)
async def create_token(caller: Admin, wanted: wire.NewToken) -> Issued:
    """The secret is shown only here. A token lasts no longer than the one that made it."""
    return await caller.create_token(
        wanted.name, wanted.role, tenant=wanted.tenant, expires_in=wanted.expires_in
    )


@router.delete("/tokens/{id}")
async def revoke_token(caller: Admin, parts: Parts, id: str) -> Token:
    parts.grants.revoked(token := await caller.revoke_token(id))
    return token
