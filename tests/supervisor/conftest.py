import json
from typing import NamedTuple

import pytest
from aiohttp import web

from tests.supervisor.story import Trajectory


class Request(NamedTuple):
    headers: dict
    body: bytes


class Receiver:
    """A scripted webhook receiver. It answers with each of `statuses` in turn, and then with 200."""

    def __init__(self):
        self.statuses, self.tried, self.taken = [], [], []

    async def handle(self, request):
        self.tried.append(Request(request.headers, await request.read()))
        if not self.statuses:
            self.taken.append(self.tried[-1])
            return web.Response()
        return web.Response(status=self.statuses.pop(0), headers={"Location": self.url})

    def notices(self, kind=None):
        notices = [json.loads(request.body)["data"] for request in self.taken]
        return [notice for notice in notices if kind in (None, notice["kind"])]


@pytest.fixture
async def receiver():
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/hook/a-secret-path", receiver.handle)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    receiver.url = f"http://127.0.0.1:{runner.addresses[0][1]}/hook/a-secret-path"
    yield receiver
    await runner.cleanup()


@pytest.fixture
def trajectory(deployment):
    return Trajectory(deployment)
