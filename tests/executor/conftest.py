from collections import Counter
from pathlib import Path

import pytest

from perennial.testing import ScriptedModel, ScriptedServer, call

BANK = Path(__file__).with_name("bank.py")


class Bank:
    """Runs bank.py against a scripted model server, which calls the tools that a message names, once."""

    def __init__(self, deployment, server):
        self.deployment, self.server = deployment, server
        self.prompts = server.script.prompts

    async def executor(self, instance=None, **options):
        """A process that has the `instance` of a dead one takes over from it without the group's time-out."""
        env = {"OPENAI_BASE_URL": self.server.url} | (
            {"PERENNIAL_RDKAFKA_GROUP_INSTANCE_ID": instance} if instance else {}
        )
        return await self.deployment.process(BANK, **env | options)

    def file(self, name):
        return self.deployment.folder / name

    def effects(self):
        return Counter(self.file("effects").read_text().splitlines() if self.file("effects").exists() else ())


def script(prompt):
    return " | ".join(result[:40] for result in prompt.results) or [
        call(name) for name in prompt.text.split()
    ]


@pytest.fixture
def bank(deployment):
    with ScriptedServer(ScriptedModel(script)) as server:
        yield Bank(deployment, server)
