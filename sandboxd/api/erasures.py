"""Erasing sandboxes."""

from fastapi import APIRouter

from sandboxd import wire
from sandboxd.api.given import TheHost, TheTunnels

router = APIRouter(prefix="/erasures", tags=["sandboxes"])


@router.post("", status_code=204)
async def erase(host: TheHost, tunnels: TheTunnels, wanted: wire.Erasure) -> None:
    """Delete sandboxes, and answer once all that only they used has left the store and this host's cache.

    An ID that is unknown or deleted is fine. After any failure, send the same request again.
    """
    for id in wanted.ids:
        for tunnel in await host.sandbox(id).erase():
            await tunnels.release(tunnel)
    await host.sweep(wanted.ids)
