from perennial import Agent
from perennial.testing import ScriptedModel


async def test_erase_names_the_family_first_and_then_says_when_the_copies_expire(deployment, perennial):
    key = "k" * 32
    env = deployment.env | {"PERENNIAL_ENCRYPTION_KEY": key}
    await deployment.executor(
        Agent("a", model="m"), model=ScriptedModel(lambda _: "A secret."), encryption_key=key
    )
    assert (await perennial("send", "ada", "Hello.", "--wait", env=env)).out == "A secret.\n"
    await perennial("fork", "ada", "copy", env=env)

    asked = await perennial("erase", "copy")
    assert (asked.status, "  ada\n  copy\n" in asked.out, "Add --yes" in asked.err) == (1, True, True)
    assert [each.status for each in await deployment.client.agents()] == ["idle", "idle"]
    done = await perennial("erase", "copy", "--yes", "--why", "Asked to.")
    assert (done.status, f"{deployment.topics.inbox}: gone by 20" in done.out) == (0, True)
    log = (await perennial("log", "copy")).out
    assert ("A secret." in log, "Asked to." in log) == (False, True)
