"""The console in Chromium, on an agent with a tenth of `--events` events and on one with 100. Milliseconds.

Both have run turns of the throughput scenario, with a model of 32,000 tokens, and all their events are in packs on the
local disk. The gateway is a process of its own. A load is from the navigation, with an empty browser cache, until the
frame after the chat has its last answer and its message box, or time travel has its event, list and prompt: each is the
median of nine. A jump is from the slider's input, to one of up to 100 seeded places, until the frame after that event
and its state are drawn, or its prompt and the list too. A step is the same for the event before. The page times itself.
"""

import asyncio
import random
import secrets
import statistics
import sys
from contextlib import suppress

import aiohttp
from playwright.async_api import Browser, Page

from bench.ours.biography import Biography
from bench.ours.rig import Rig
from bench.workload import Figures, Load
from perennial.local.process import Process
from perennial.local.server import free_port
from tests.console import chromium

FEW_EVENTS, LOADS, JUMPS = 100, 9, 100
# A person's next move comes no sooner.
_PAUSE_MS = 150

_SHOWN = """
window.shown = (...selectors) => new Promise((done, fail) => {
  setTimeout(() => fail(new Error(`The page did not show ${selectors} within 60 s.`)), 60_000);
  const observer = new MutationObserver(() => {
    if (!selectors.every((each) => document.querySelector(each))) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now())));
  });
  observer.observe(document, { subtree: true, childList: true, attributes: true });
});
window.usable = location.hash.includes("/time")
  ? shown("[data-event]", "[data-prompt]", ".events [aria-current=true]")
  : shown(".answer", ".composer");
"""
_SLIDE = """async (seq) => {
  const slider = document.querySelector("input[type=range]");
  const moment = `[data-event="${seq}"]`;
  const drawn = [shown(moment), shown(moment, `[data-prompt$="@${seq}"]`, ".events [aria-current=true]")];
  const began = performance.now();
  slider.value = seq;
  slider.dispatchEvent(new Event("input"));
  return (await Promise.all(drawn)).map((time) => time - began);
}"""


async def measure(load: Load) -> dict[str, Figures]:
    program, address, token = chromium.program(), f"127.0.0.1:{free_port()}", secrets.token_hex(20)
    async with Rig.start() as rig:
        sizes = {}
        for name, events in ("young", FEW_EVENTS), ("old", load.events // 10):
            async with Biography.of(rig, name) as life:
                while life.state.seq < events:
                    await life.turn()
            sizes[name] = life.state.seq
        env = rig.env | {"PERENNIAL_LISTEN": address, "PERENNIAL_ADMIN_TOKEN": token}
        gateway = Process([sys.executable, "-m", "perennial", "gateway"], env=env)
        try:
            await _ready(f"http://{address}/readyz")
            async with chromium.launched(program) as browser:
                return {
                    f"{events:,} events": await _visit(
                        browser, f"http://{address}/#/agents/{name}", token, events
                    )
                    for name, events in sizes.items()
                }
        finally:
            gateway.kill()


async def _ready(url: str) -> None:
    async with asyncio.timeout(60):
        while True:
            with suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", url, raise_for_status=True):
                    return
            await asyncio.sleep(0.1)


async def _visit(browser: Browser, agent: str, token: str, events: int) -> Figures:
    figures = {}
    for name, view in ("Chat", ""), ("Time travel", "/time"):
        loads = []
        for _ in range(LOADS):
            async with await _opened(browser, f"{agent}{view}?token={token}") as page:
                loads.append(await page.evaluate("usable"))
        figures[f"{name} loads"] = statistics.median(loads)

    jumps, steps = list[list[float]](), list[list[float]]()
    places = range(10, events, 2)  # The first few have no prompt yet.
    async with await _opened(browser, f"{agent}/time?token={token}") as page:
        await page.evaluate("usable")
        for seq in random.Random(0).sample(places, min(JUMPS, len(places))):
            for times, to in (jumps, seq), (steps, seq - 1):
                await page.wait_for_timeout(_PAUSE_MS)
                times.append(await page.evaluate(_SLIDE, to))
    for name, waits in (
        ("Jump", [t[0] for t in jumps]),
        ("Jump, with prompt", [t[1] for t in jumps]),
        ("Step, with prompt", [t[1] for t in steps]),
    ):
        figures |= {
            f"{name}, p50": statistics.median(waits),
            f"{name}, p95": statistics.quantiles(waits, n=20)[-1],
        }
    return figures


async def _opened(browser: Browser, url: str) -> Page:
    page = await browser.new_page(viewport={"width": 1440, "height": 900})
    await page.add_init_script(_SHOWN)
    await page.goto(url)
    return page
