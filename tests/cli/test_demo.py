"""The whole story runs in tests/test_install.py, with the bundled model and with a configured one."""

from perennial.testing import ScriptedModel, ScriptedServer
from tests.cli.command import run_demo


async def test_the_demo_names_a_configured_model_and_gives_a_way_out_if_its_key_is_refused(tmp_path):
    with ScriptedServer(ScriptedModel(), key="the-right-key") as server:
        result = await run_demo(
            tmp_path, env={"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "the-wrong-key"}
        )

    assert f"The model is real: gpt-5-mini at {server.url}." in result.out
    assert result.status == 1
    assert "perennial demo --scripted" in result.err
    assert "the-wrong-key" not in result.out + result.err


async def test_the_demo_forks_a_computer_where_there_is_a_sandboxd(tmp_path, daemon, sandboxes):
    await (await sandboxes.create("web-app")).delete()
    result = await run_demo(tmp_path, env={"SANDBOXD_URL": daemon.url, "SANDBOXD_TOKEN": daemon.token})
    assert result.status == 0, result.err
    assert "restored with its memory" in result.out
