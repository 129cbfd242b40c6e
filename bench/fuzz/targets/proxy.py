"""What a sandbox sends to the egress proxy, a line of `===`, and what each server answers. No socket is opened.

The proxy looks up only listed names, dials only what the rules allow, and closes all that it has opened. A gateway's
secret goes only to that gateway's server, and never back to the sandbox. Servers are sent only valid HTTP.
"""

import asyncio
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any
from unittest.mock import patch

import h11

from bench.fuzz.harness import Target
from bench.fuzz.mutations import pieces
from bench.fuzz.stand_ins import Stub, finish
from sandboxd.destinations import Destinations
from sandboxd.network import egress
from sandboxd.network.gateways import Route

SECRET = b"s3cret-token"
RULES = "a.test", "*.cdn.test:8443", "10.1.0.0/16:5432", "public:8080"
# Every name has both. The second and its like are kept for examples, but are public to the proxy.
INNER, PUBLIC = "10.9.9.9", "203.0.113.7"
GATEWAY = Stub(egress=None, credential=lambda: ((b"Authorization", b"Bearer " + SECRET), [SECRET]))
_NOT_PUBLIC = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16"
_LISTENER = Stub(**dict.fromkeys(("setsockopt", "bind", "listen"), lambda *_: None))
NETWORK = Stub(socket=lambda: _LISTENER, track=lambda _: None, thawed=None)


def _may_look_up(host: str, port: int) -> bool:
    listed = (host == "a.test" and port in (80, 443)) or (host.endswith(".cdn.test") and port == 8443)
    return listed or port == 8080


def _may_dial(host: str, port: int, looked_up: list[int]) -> bool:
    """What RULES mean, said a second way."""
    if host == "api.test":
        return port == 443
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        if address.scope_id:  # Any text, which would go to the resolver.
            return False
        embedded = ip_address(address.packed[-4:]) if address in ip_network("64:ff9b::/96") else None
        address = embedded or address.ipv4_mapped or address.sixtofour or address
    if address in ip_network("10.1.0.0/16"):
        return port == 5432
    if isinstance(address, IPv6Address):
        return port == 8080 and address in ip_network("2000::/3")
    inner = any(address in ip_network(each) for each in _NOT_PUBLIC.split())
    return not inner and (port == 8080 or (host == PUBLIC and port in looked_up))


class _Stream:
    """Both halves of a connection. It hangs up once the proxy has had `patience` turns to answer."""

    def __init__(self, incoming: bytes, patience: int = 0) -> None:
        self._incoming, self._patience = pieces(incoming, 30), patience
        self.written, self.closed = bytearray(), False

    async def read(self, _: int) -> bytes:
        if not (piece := next(self._incoming, b"")):
            for _ in range(self._patience):
                await asyncio.sleep(0)
        return piece

    def write(self, data: bytes) -> None:
        self.written += data

    async def drain(self) -> None:
        pass

    def can_write_eof(self) -> bool:
        return False

    def is_closing(self) -> bool:
        return self.closed

    def close(self) -> None:
        self.closed = True


async def _serve(data: bytes) -> bool:
    request, _, response = data.partition(b"===\n")
    looked_up: list[int] = []
    dialled: list[tuple[str, _Stream]] = []

    async def look_up(host: str, port: int, **_: object) -> list[tuple[object, ...]]:
        assert _may_look_up(host, port), (host, port)
        looked_up.append(port)
        return [(0, 0, 0, "", (address, port)) for address in (INNER, PUBLIC)]

    async def dial(host: str, port: int, **_: object) -> tuple[_Stream, _Stream]:
        assert _may_dial(host, port, looked_up), (host, port)
        dialled.append((host, server := _Stream(response if len(dialled) < 4 else b"")))
        return server, server

    proxy = egress.Egress(NETWORK)
    client: Any = _Stream(request, patience=10)
    with (
        patch.object(asyncio.get_running_loop(), "getaddrinfo", look_up),
        patch.multiple(asyncio, open_connection=dial, start_server=lambda *_, **__: asyncio.sleep(0)),
        patch.object(egress, "_trust", object),
    ):
        await proxy.open(Destinations(RULES), {"api": Route("https://api.test/v1", GATEWAY)}, lambda: None)
        await proxy._accept(client, client)

    assert client.closed and all(server.closed for _, server in dialled)
    if all(host == "api.test" for host, _ in dialled) and SECRET not in request:
        assert SECRET not in client.written
    for host, server in dialled:
        assert host == "api.test" or SECRET in request or SECRET not in server.written
        if server.written and b"CONNECT" not in request:
            (reader := h11.Connection(h11.SERVER)).receive_data(bytes(server.written))
            while reader.next_event() not in (h11.NEED_DATA, h11.PAUSED):
                pass
    return bool(dialled)


def _exchange(request: str, response: str = "HTTP/1.1 200 OK\nContent-Length: 2\n\nhi") -> bytes:
    return b"===\n".join(each.replace("\n", "\r\n").encode() for each in (request, response))


_ECHO = f"HTTP/1.1 200 OK\nX-Echo: {SECRET.decode()}\n\nYou sent {SECRET.decode()}."
_CHUNKED = "Transfer-Encoding: chunked\n\n2\nhi\n0\nTrailer: t\n\n"
_GET = " HTTP/1.1\nHost: h\n\n"

TARGET = Target(
    lambda data: finish(_serve(data)),
    seeds=[
        _exchange(f"GET http://a.test/p?q=1{_GET}HEAD https://A.test./{_GET}"),
        _exchange(
            f"POST http://x.cdn.test:8443/ HTTP/1.1\nHost: h\n{_CHUNKED}", f"HTTP/1.1 200 OK\n{_CHUNKED}"
        ),
        _exchange(f"CONNECT 10.1.2.3:5432{_GET}bytes", "more bytes"),
        _exchange(f"CONNECT [::ffff:10.1.2.3]:8080{_GET}"),
        _exchange(
            f"GET http://[2001:db8::1]:8080/{_GET}GET http://b.test:8080/{_GET}GET http://b.test/{_GET}"
        ),
        _exchange(
            "GET http://a.test/ HTTP/1.1\nHost: h\nUpgrade: ws\n\nup", "HTTP/1.1 101 OK\nUpgrade: ws\n\ndown"
        ),
        _exchange(f"GET /api/a/%2e./b?c{_GET}"),
        _exchange(f"GET http://127.0.0.1:3128/api/a?b{_GET}", f"HTTP/1.1 100 Continue\n\n{_ECHO}"),
        _exchange("POST /_hatch/v1 HTTP/1.1\nHost: h\nExpect: 100-continue\nContent-Length: 2\n\nhi"),
    ],
    regressions={
        "CONNECT through a gateway": _exchange(f"CONNECT /api/{_GET}", _ECHO),
        "the secret as a header's name": _exchange(
            f"GET /api/{_GET}", _ECHO.replace("X-Echo", SECRET.decode())
        ),
        "an address with a zone": _exchange(f"CONNECT [2001:db8::1%{'x' * 64}]:8080{_GET}"),
    },
)
