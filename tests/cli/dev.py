"""A `perennial dev` in the background, with its output in a file."""

import json
from contextlib import asynccontextmanager

from tests.cli.command import processes_marked, started
from tests.waiting import until


class Dev:
    def __init__(self, home, process, output):
        self.home, self.process, self._output, self._read = home, process, output, 0

    @property
    def file(self):
        return json.loads((self.home / "dev.json").read_text())

    @property
    def processes(self):
        return processes_marked("PERENNIAL_HOME", self.home)

    async def says(self, text):
        """Wait for `text`, after whatever was last waited for. Returns the output up to it."""

        def unread():
            return self._output.read_text()[self._read :]

        await until(lambda: text in unread() or self.process.returncode is not None, timeout=120)
        before, found, _ = unread().partition(text)
        assert found, before
        self._read += len(before + found)
        return before


@asynccontextmanager
async def running_dev(home, *arguments, env=None):
    output = home / "output"
    with output.open("w") as file:
        env = {"PERENNIAL_HOME": str(home)} | (env or {})
        async with started("dev", *arguments, env=env, stdout=file, stderr=file) as process:
            try:
                await (dev := Dev(home, process, output)).says("try:")
                yield dev
            finally:
                print(output.read_text())
