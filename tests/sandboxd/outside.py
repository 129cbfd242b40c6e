"""Scripted servers that stand for the world outside a sandbox."""

from contextlib import asynccontextmanager

from aiohttp import web

# Not 127.0.0.1, which a sandbox takes to mean itself.
OUTSIDE = "127.0.0.7"


@asynccontextmanager
async def serving(handler, address=OUTSIDE, tls=None):
    """Yields host:port, and the requests that have come."""
    requests = []

    async def record(request):
        requests.append(request)
        return await handler(request)

    runner = web.ServerRunner(web.Server(record), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, address, 0, ssl_context=tls).start()
    try:
        yield f"{address}:{runner.addresses[0][1]}", requests
    finally:
        await runner.cleanup()
