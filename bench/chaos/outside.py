"""The scripted model, and a server that commands on computers push to. Both note all that reaches them."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from typing import Literal

from aiohttp import web

from bench.chaos.cluster import OUTSIDE_PORT
from bench.chaos.evidence import Call, Effect, Evidence
from bench.chaos.machines import OUTSIDE
from perennial.core.events import ToolCall
from perennial.testing import Prompt, call
from perennial.testing.script import Said
from perennial.testing.streams import chat_stream
from perennial.testing.validity import InvalidRequest, validate

Trouble = Literal["429", "500", "cut"]

# It begins with the nonce, which is where the checker looks.
_COMMAND = (
    "n={nonce}; echo $n >>/root/work && echo $n >>/dev/shm/work || exit; sleep {seconds}; "
    f"timeout 5 wget -qO/dev/null http://{OUTSIDE}:{OUTSIDE_PORT}/push/$n; "
    "echo disk; tail -n8 /root/work; echo memory; tail -n8 /dev/shm/work"
)


class Outside:
    """While there is `trouble`, most calls of the model meet it."""

    def __init__(self, evidence: Evidence, chance: random.Random) -> None:
        self._evidence, self._chance = evidence, chance
        self.trouble: Trouble | None = None

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=1 << 30)
        app.add_routes([web.post("/v1/chat/completions", self._answer), web.get("/push/{nonce}", self._push)])
        await (runner := web.AppRunner(app, access_log=None, shutdown_timeout=0.1)).setup()
        await web.TCPSite(runner, OUTSIDE, OUTSIDE_PORT, backlog=4096).start()
        try:
            yield
        finally:
            await runner.cleanup()

    async def _push(self, request: web.Request) -> web.Response:
        self._evidence.effects.append(Effect("push", request.match_info["nonce"], None, 0, time.time()))
        return web.Response()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        try:
            prompt, refusal = Prompt(body := await request.read()), None
            validate(body, "chat")
        except ConnectionError:
            return web.Response(status=400)
        except InvalidRequest as error:
            refusal = str(error)
        trouble = self.trouble if self._chance.random() < 0.7 else None
        status = 400 if refusal else int(trouble) if trouble in ("429", "500") else 200
        said = self._script(prompt)
        usage = said.usage(body)
        # A cut stream is billed for its prompt, less the token by which the script's count rounds up.
        billed = 0 if status != 200 else usage.input_tokens + (-1 if trouble else usage.output_tokens)
        self._evidence.calls.append(Call(prompt.model, sha256(body).digest(), time.time(), billed, refusal))
        if status != 200:
            why = {"message": refusal or "The scripted model is in trouble."}
            return web.json_response({"error": why}, status=status, headers={"Retry-After": "1"})

        first, *rest = chat_stream(said, usage)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(first)
            await asyncio.sleep(self._pause())
            if not trouble:
                await response.write(b"".join(rest))
            elif request.transport:
                request.transport.abort()
        return response

    def _script(self, prompt: Prompt) -> Said:
        """A message's first word is a job, which takes one round of calls."""
        if prompt.wants_summary or prompt.messages[-1].role == "tool":
            return Said(f"Done: {self._nonce()}.", ())
        calls = tuple(self._calls(prompt.text.partition(" ")[0]))
        return Said("", calls) if calls else Said(f"Noted: {self._nonce()}.", ())

    def _calls(self, job: str) -> list[ToolCall]:
        match job:
            case "pay" | "look_up":
                return [call(job, nonce=self._nonce(), seconds=self._pause())]
            case "both":
                return self._calls("pay") + self._calls("look_up")
            case "remind":
                return [call("remind", name=self._nonce(), text="Time is up.", at=self._chance.randint(1, 8))]
            case "sleep":
                return [call("sleep", until=self._chance.randint(1, 3))]
            case "spawn":
                return [call("spawn", definition="helper", task=f"pay {self._nonce()}")]
            case "build":
                return [call("run", command=_COMMAND.format(nonce=self._nonce(), seconds=self._pause()))]
            case "shout" | "crash":
                return [call(job)]
        return []

    def _nonce(self) -> str:
        return f"{self._chance.getrandbits(48):012x}"

    def _pause(self) -> float:
        """Mostly brief, and now and then long enough to be under way throughout a fault."""
        return round(self._chance.uniform(0, 8 if self._chance.random() < 0.02 else 0.3), 2)
