"""A host's API, for many hosts. What needs only the store is answered here, and the rest is passed on."""

import asyncio
import json
import os
import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import IO, TypeVar

import aiohttp
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ValidationError

from sandboxd import template_file, wire
from sandboxd.api.app import Problem, make_app, refusal
from sandboxd.errors import SandboxError, TooLarge, Unavailable, explain
from sandboxd.router import metrics
from sandboxd.router.host import Declined, Host
from sandboxd.router.tenants import Tenant, Tenants

M = TypeVar("M", bound=BaseModel)
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

# Any host can do these for a suspended sandbox, whose checkpoint may be one that cannot be woken.
_LETS_SLEEP = re.compile(r"|/checkpoints|/suspend|/rollback|/rebase|/tunnels/\d+")
_PASSED_ON = "content-type", "sandboxd-incarnation", "sandboxd-caller", "sandboxd-epoch"
_TENANT = web.RequestKey("tenant", Tenant)


def application(tenants: Tenants, token_sha256: str) -> web.Application:
    @web.middleware
    async def door(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path in ("/healthz", "/readyz"):
                return web.Response(text="ok\n")
            if error := refusal(request.path, request.headers, token_sha256):
                raise error
            name = request.headers.get(wire.TENANT, "")
            request[_TENANT] = tenants.named(name and wire.checked(wire.Name, name))
            return await handler(request)
        except SandboxError as error:
            return _json(Problem.of(error), error.status)

    app = web.Application(middlewares=[door])
    app.add_routes(
        [
            web.get("/metrics", _metrics),
            web.get("/openapi.json", _openapi),
            web.route("*", "/v1/pool", _pool),
            web.get("/v1/templates", _list_templates),
            web.post("/v1/templates", _to_any_host),
            web.delete("/v1/templates/{name}", _delete_template),
            web.get("/v1/splits", _list_splits),
            web.put("/v1/splits/{name}", _set_split),
            web.get("/v1/splits/{name}", _describe_split),
            web.delete("/v1/splits/{name}", _delete_split),
            web.post("/v1/erasures", _erase),
            web.get("/v1/sandboxes", _list_sandboxes),
            web.post("/v1/sandboxes", _create),
            web.get("/v1/sandboxes/{id}", _describe),
            web.post("/v1/sandboxes/{id}/forks", _fork),
            web.route("*", "/v1/sandboxes/{id}", _to_its_host),
            web.route("*", "/v1/sandboxes/{id}/{rest:.+}", _to_its_host),
        ]
    )
    return app


async def _metrics(_: web.Request) -> web.Response:
    return web.Response(body=generate_latest(metrics.REGISTRY), headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _openapi(_: web.Request) -> web.Response:
    return web.json_response(text=await asyncio.to_thread(_document))


async def _pool(request: web.Request) -> web.Response:
    tenant = request[_TENANT]
    if request.method == "DELETE":
        await tenant.set_pool(None)
        return web.Response(status=204)
    if request.method == "PUT":
        await tenant.set_pool(await _body(request, wire.Pool))
    return _json(tenant.status())


async def _list_templates(request: web.Request) -> web.Response:
    return _json(await asyncio.to_thread(request[_TENANT].sandboxes.records.templates))


async def _delete_template(request: web.Request) -> web.Response:
    await asyncio.to_thread(request[_TENANT].sandboxes.records.delete_template, _name(request))
    return web.Response(status=204)


async def _list_splits(request: web.Request) -> web.Response:
    return _json(await request[_TENANT].splits.all())


async def _set_split(request: web.Request) -> web.Response:
    return _json(await request[_TENANT].splits.set(_name(request), await _body(request, wire.NewSplit)))


async def _describe_split(request: web.Request) -> web.Response:
    return _json(await request[_TENANT].splits.describe(_name(request)))


async def _delete_split(request: web.Request) -> web.Response:
    await request[_TENANT].splits.delete(_name(request))
    return web.Response(status=204)


async def _erase(request: web.Request) -> web.Response:
    await request[_TENANT].sandboxes.erase((await _body(request, wire.Erasure)).ids)
    return web.Response(status=204)


async def _list_sandboxes(request: web.Request) -> web.Response:
    records = await asyncio.to_thread(request[_TENANT].sandboxes.records.sandboxes)
    return _json([record.summary() for record in records])


async def _create(request: web.Request) -> web.Response:
    wanted, is_new = await _body(request, wire.NewSandbox), "new" in request.query
    return _json(await request[_TENANT].sandboxes.create(wanted, _caller(request), is_new))


async def _describe(request: web.Request) -> web.Response:
    return _json(await request[_TENANT].sandboxes.describe(_id(request)))


async def _fork(request: web.Request) -> web.Response:
    count = request.query.get("count", "1")
    if not (re.fullmatch(r"[0-9]{1,4}", count) and 1 <= int(count) <= wire.MAX_FORKS):
        raise SandboxError(f"`count` must be from 1 to {wire.MAX_FORKS:,}.")
    return _json(await request[_TENANT].sandboxes.fork(_id(request), int(count), _caller(request)))


async def _to_its_host(request: web.Request) -> web.StreamResponse:
    id, rest = _id(request), request.match_info.get("rest")
    wakes = not _LETS_SLEEP.fullmatch(f"/{rest}" if rest else "")
    async with _received(request) as body:
        return await request[_TENANT].sandboxes.ask(id, partial(_pass_on, request, body), wakes=wakes)


async def _to_any_host(request: web.Request) -> web.StreamResponse:
    async with _received(request) as body:
        return await request[_TENANT].sandboxes.ask_any(partial(_pass_on, request, body))


async def _pass_on(request: web.Request, body: bytes | IO[bytes], host: Host) -> web.StreamResponse:
    headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
    if not isinstance(body, bytes):
        # The client closes the file that it sends, and there may be a second try.
        body.seek(0)
        body = os.fdopen(os.dup(body.fileno()), "rb")
        body.seek(0)
    reply = web.StreamResponse()
    try:
        async with host.request(
            request.method, request.raw_path, request.method == "GET", headers, data=body
        ) as answer:
            await _stream(request, answer, reply)
    except (Declined, SandboxError):
        if not (reply.prepared and request.transport):
            raise
        request.transport.abort()  # So that half an answer does not pass for a whole one.
    return reply


async def _stream(request: web.Request, answer: aiohttp.ClientResponse, reply: web.StreamResponse) -> None:
    reply.set_status(answer.status)
    reply.content_type, reply.content_length = answer.content_type, answer.content_length
    await reply.prepare(request)
    async for piece in answer.content.iter_any():
        await reply.write(piece)


@asynccontextmanager
async def _received(request: web.Request) -> AsyncIterator[bytes | IO[bytes]]:
    """All of the body, so that it can be sent to a second host."""
    if not request.body_exists or (request.content_length or 1 << 20) < 1 << 20:
        yield await request.read()
        return
    too_large = TooLarge(f"An upload through the router can have {template_file.MAX_BYTES:,} bytes.")
    if (request.content_length or 0) > template_file.MAX_BYTES:
        raise too_large
    with tempfile.TemporaryFile() as body:
        async for piece in request.content.iter_chunked(1 << 20):
            try:
                await asyncio.to_thread(body.write, piece)
            except OSError as error:
                raise Unavailable(f"The router cannot keep the upload: {error.strerror}.") from None
            if body.tell() > template_file.MAX_BYTES:
                raise too_large
        yield body


async def _body(request: web.Request, kind: type[M]) -> M:
    try:
        return kind.model_validate_json(await request.read())
    except ValidationError as error:
        raise SandboxError(f"The request is wrong. {explain(error)}.") from None


def _id(request: web.Request) -> str:
    return wire.checked(wire.Name, request.match_info["id"])


def _name(request: web.Request) -> str:
    return wire.checked(wire.Name, request.match_info["name"])


def _caller(request: web.Request) -> str:
    return request.headers.get("sandboxd-caller") or request.remote or ""


def _json(content: BaseModel | list[M], status: int = 200) -> web.Response:
    text = content.model_dump_json() if isinstance(content, BaseModel) else _listed(content)
    return web.json_response(text=text, status=status)


def _listed(models: Iterable[BaseModel]) -> str:
    return f"[{','.join(each.model_dump_json() for each in models)}]"


@cache
def _document() -> str:
    return json.dumps(make_app().openapi())
