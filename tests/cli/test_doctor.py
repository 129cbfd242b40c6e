from perennial import Budget
from perennial.testing import ScriptedModel, ScriptedServer
from tests.cli.command import deaf_address, run
from tests.waiting import until

SECRET = "hunter2-do-not-print"


def statuses(result):
    return {each["check"]: each["status"] for each in result.json}


async def test_a_sound_deployment_passes(deployment, shop):
    await deployment.client.ask("ada", "hi")
    with ScriptedServer(ScriptedModel()) as server:
        result = await run("doctor", "--json", env=deployment.env | {"OPENAI_BASE_URL": server.url})

    assert result.status == 0
    checks = [
        "settings",
        "kafka",
        "topics",
        "executors",
        "dead letters",
        "redis",
        "store",
        "agents",
        "models",
    ]
    assert {statuses(result)[check] for check in checks} == {"ok"}


async def test_held_agents_dead_letters_and_misspelt_settings_are_warnings_with_their_causes(
    deployment, shop
):
    await deployment.produce("ada", '{"txt": "hi"}')
    await deployment.client.send("bob", "hi", definition="nope")
    await deployment.wait_until("bob", "held")
    [letter] = await until(deployment.dead_letters)

    result = await run("doctor", env=deployment.env | {"PERENNIAL_MODLES": "models.yaml"})

    assert result.status == 0
    assert "bob is held. The definition nope is not loaded" in result.out
    assert letter.reason[:100] in result.out
    assert "Did you mean PERENNIAL_MODELS?" in result.out


async def test_messages_that_no_executor_reads_are_a_failure(perennial, deployment):
    await deployment.client.send("ada", "hi")
    result = await perennial("doctor")
    assert result.status == 1
    assert "1 message unread" in result.out
    assert "perennial executor FILE" in result.out


async def test_a_shared_budget_with_no_supervisor_and_a_wrong_watchdog_are_failures(deployment, shop):
    await deployment.client.set_budget(Budget(steps=100, per="day"), fleet=True)
    (file := deployment.folder / "supervision.toml").write_text('[watchdogs.loop]\naction = "stop"')

    result = await run("doctor", "--json", env=deployment.env | {"PERENNIAL_SUPERVISION": str(file)})

    failed = {each["check"]: each["text"] for each in result.json if each["status"] == "failed"}
    assert list(failed) == ["supervisors", "supervision"]
    assert "100 steps a day for fleet" in failed["supervisors"]
    assert "[watchdogs.loop], action" in failed["supervision"]


async def test_servers_that_do_not_answer_are_named_and_their_secrets_are_not():
    with deaf_address() as address:
        env = {
            "PERENNIAL_KAFKA": address,
            "PERENNIAL_RDKAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT",
            "PERENNIAL_RDKAFKA_SASL_MECHANISM": "PLAIN",
            "PERENNIAL_RDKAFKA_SASL_USERNAME": "ada",
            "PERENNIAL_RDKAFKA_SASL_PASSWORD": SECRET,
            "PERENNIAL_REDIS": f"redis://ada:{SECRET}@{address}",
            "PERENNIAL_SCHEMA_REGISTRY": f"http://ada:{SECRET}@{address}",
            "OPENAI_BASE_URL": f"http://{address}/v1?key={SECRET}",
            "OPENAI_API_KEY": SECRET,
        }
        result = await run("doctor", "--json", env=env)

    assert result.status == 1
    assert SECRET not in result.out + result.err
    failed = {each["check"]: each["text"] for each in result.json if each["status"] == "failed"}
    assert list(failed) == ["kafka", "registry", "redis", "models"]
    assert [check for check, text in failed.items() if address not in text] == []
    assert statuses(result)["topics"] == "skipped"
