"""The story's last part: an agent edits a running app, and is forked together with it."""

import aiohttp

import sandboxd
from perennial.cli.demo.lines import aside, claim, heading
from perennial.cli.demo.viewer import Viewer
from perennial.cli.terminal import say
from perennial.client import Client
from perennial.core import events as e
from perennial.core.errors import PerennialError


async def show_computer(problem: str | None) -> None:
    heading(5, "An agent edits a running Vite app on its own computer. Its model is scripted.")
    if problem:
        return aside(f"Not here: {problem}")
    try:
        async with Client() as client, sandboxd.Client() as computers:
            if "web-app" not in [each.name for each in await computers.templates()]:
                aside("First the template web-app is built. That takes a few minutes, once…")
                await computers.build("web-app")
            await _tell(client, computers)
    except sandboxd.SandboxError as error:
        raise PerennialError(
            f"{error} `sandboxd doctor` may say more, and --no-computer leaves this out."
        ) from None
    return None


async def _tell(client: Client, computers: sandboxd.Client) -> None:
    made: list[sandboxd.Sandbox] = []

    async def retitle(viewer: Viewer, before: str, after: str) -> str:
        await client.send(viewer.agent, f"Change the title from {before} to {after}", definition="designer")
        answer = (await viewer.show_until()).body
        attached = [event.body for event in viewer.events if isinstance(event.body, e.ComputerAttached)]
        if not attached or not isinstance(answer, e.TurnEnded):
            raise PerennialError("The agent got no computer, for the reason above.")
        made.append(computers.sandbox(attached[0].computer))
        return answer.text.split()[-1]

    try:
        link = await retitle(designer := Viewer(client, "designer"), "Hello", "Bakery")
        claim("Bakery" in await _source(link), "Its private preview link serves the new title.")
        say(("   $ perennial fork designer variant", "bold"))
        await client.fork("designer", "variant")
        other = await retitle(Viewer(client, "variant", after=designer.events[-1].seq), "Bakery", "Brewery")
        claim(
            "Brewery" in await _source(other) and "Bakery" in await _source(link),
            "Each has its own app, at its own link.",
        )
        booted = (await made[1].describe()).notice
        claim(
            not booted,
            f"The fork's dev server was not started, but restored with its memory. {booted}".strip(),
        )
    finally:
        for each in made:
            await each.delete()


async def _source(link: str) -> str:
    async with (
        aiohttp.ClientSession() as browser,
        browser.get(link.replace("/?", "/src/App.tsx?")) as response,
    ):
        return await response.text()
