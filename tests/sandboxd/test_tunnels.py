import asyncio
import json
from urllib.parse import urlsplit

import pytest

from tests.waiting import until

TEMPLATE = """
name: echo
from: {template: base}
files: {echo.py: /}
services: {echo: exec python /echo.py}
ready: {port: 8000}
"""
SERVER = """
import json, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
seen = []
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        seen.append(self.rfile.read(int(self.headers["content-length"])).decode())
        time.sleep(0.05)
        self.do_GET()
    def do_GET(self):
        self.send_response(302 if self.path == "/away" else 200)
        self.send_header("location", "http://localhost:8000/there")
        self.send_header("content-type", "text/event-stream" if self.path == "/events" else "application/json")
        self.end_headers()
        while self.path == "/events":
            self.wfile.write(b"data: %d\\n\\n" % len(seen))
            time.sleep(0.05)
        self.wfile.write(json.dumps({"path": self.path, "headers": dict(self.headers), "seen": seen}).encode())
ThreadingHTTPServer.request_queue_size = 512
ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""


@pytest.fixture
async def box(sandboxes, build):
    await build(TEMPLATE, files={"echo.py": SERVER})
    return await sandboxes.create("echo")


async def status(http, url, **headers):
    async with http.get(url, headers=headers, allow_redirects=False) as response:
        return response.status


async def test_a_tunnel_is_private_has_its_own_origin_and_can_be_closed(box, http):
    tunnel, other = await box.tunnel(8000), await box.tunnel(8001)
    cookie = f"sandboxd_token={tunnel.token}"
    assert urlsplit(tunnel.url).hostname != urlsplit(other.url).hostname
    assert await status(http, tunnel.url) == await status(http, tunnel.origin, cookie=cookie) == 200
    assert await status(http, tunnel.origin, **{"sandboxd-token": tunnel.token}) == 200
    assert (
        await status(http, tunnel.origin)
        == await status(http, f"{tunnel.origin}/?sandboxd_token={other.token}")
        == 401
    )
    assert await status(http, tunnel.url.replace("token=1", "token=2")) == 401
    assert await status(http, tunnel.origin, cookie=cookie, origin=other.origin) == 403
    assert await status(http, other.url) == 502
    assert (
        await status(http, tunnel.url, host="127.9.9.9")
        == await status(http, tunnel.url, host="example.com")
        == 404
    )

    assert await status(http, (await box.tunnel(8000, public=True)).url) == 200
    await box.close_tunnel(8000)
    assert await status(http, tunnel.url) == 404


async def test_a_token_expires_and_a_fork_opens_no_port(box, http):
    tunnel = await box.tunnel(8000, expires_in=1)
    [fork] = await box.fork()
    assert (await fork.tunnel(8000)).origin != tunnel.origin

    async def expired():
        return await status(http, tunnel.url) == 401

    await until(expired)


async def test_the_app_sees_localhost_and_never_the_token(box, http):
    tunnel = await box.tunnel(8000)
    headers = {
        "cookie": f"a=1; sandboxd_token={tunnel.token}",
        "origin": tunnel.origin,
        "referer": tunnel.url,
    }
    async with http.get(f"{tunnel.url}&q=1", headers=headers) as response:
        assert "HttpOnly" in response.headers["set-cookie"]
        assert tunnel.token not in await response.text()
        got = await response.json()
    assert got["path"] == "/?q=1"
    assert [got["headers"][name] for name in ("Host", "Origin", "Cookie")] == [
        "localhost:8000",
        "http://localhost:8000",
        "a=1",
    ]
    for path, destination, sent_to in ("away", "empty", "there"), ("page", "document", "page"):
        url = f"{tunnel.origin}/{path}?sandboxd_token={tunnel.token}"
        async with http.get(url, headers={"sec-fetch-dest": destination}, allow_redirects=False) as response:
            assert response.headers["location"] == f"{tunnel.origin}/{sent_to}"


async def test_requests_are_held_through_checkpoints_and_suspends_and_delivered_once(box, http):
    url, sent = (await box.tunnel(8000)).url, []

    async def keep_posting(name):
        while not changes.done():
            sent.append(body := f"{name}-{len(sent)}")
            async with http.post(url, data=body) as response:
                assert response.status == 200
                await response.read()

    async def change():
        for _ in range(3):
            assert (await box.checkpoint()).disk_only is None
            await box.suspend()

    changes = asyncio.create_task(change())
    await asyncio.gather(changes, *(keep_posting(name) for name in range(6)))
    await box.suspend()
    async with http.get(url) as response:
        assert sorted((await response.json())["seen"]) == sorted(sent)
    assert len(sent) > 12


async def test_events_stream_as_they_are_written_and_go_on_through_a_checkpoint(box, http):
    tunnel = await box.tunnel(8000, public=True)
    async with http.get(f"{tunnel.origin}/events") as stream:
        assert await stream.content.readuntil(b"\n\n") == b"data: 0\n\n"
        await box.checkpoint()
        await http.post(tunnel.url, data="one")
        while await stream.content.readuntil(b"\n\n") != b"data: 1\n\n":
            assert not stream.content.at_eof()


async def test_tunnels_can_have_names_under_a_domain(own_daemon, http):
    daemon = own_daemon(SANDBOXD_TUNNEL_URL="https://*.preview.example")
    async with daemon.client() as client:
        box = await client.create("tiny")
        await box.run("echo hello > index.html; httpd -p 80")
        url = urlsplit((await box.tunnel(80)).url)
        assert (url.scheme, url.hostname.partition(".")[2]) == ("https", "preview.example")
        port = json.loads((daemon.home / "listening.json").read_text())["tunnel_port"]
        async with http.get(
            f"http://127.0.0.1:{port}/?{url.query}", headers={"host": url.hostname}
        ) as response:
            assert (await response.text(), "Secure" in response.headers["set-cookie"]) == ("hello\n", True)
        await box.delete()
