"""Trials on real computers and executors. The model and the judge are scripted."""

import asyncio
import json

import pytest

from perennial import Agent, Budget, Computer, Model, PerennialError, Team
from perennial.evals.attempt import Attempt
from perennial.evals.judge import Judge
from perennial.evals.scoring import Scoring
from perennial.evals.subjects import INERT, Subject, start
from perennial.evals.tasks import read_suite
from perennial.models.provider import Providers
from perennial.testing import ScriptedModel, ScriptedServer, call
from tests import hosts
from tests.cli.command import run
from tests.evals.suites import REWARD, TINY, obedient, write_task
from tests.forked import Forked
from tests.gateway.server import Gateway
from tests.waiting import until

CODER = Agent("coder", model="m", computer="tiny")
SCORER = "[[metadata.perennial.scorers]]\n"


@pytest.fixture
def suite(tmp_path):
    return tmp_path / "suite"


def by_task(report):
    return {report.plan.tasks[each.task].name: each for each in report.trials}


def outcomes(report):
    return {name: trial.outcome for name, trial in by_task(report).items()}


async def test_scorers_are_hidden_and_a_reward_cannot_be_planted(host, found, deployment, evaluate, suite):
    def lurking(command):
        return f"(while :; do [ -e /tests/test.sh ] && {command}; usleep 20000; done) > /dev/null 2>&1 &"

    forge = "echo 1 > /logs/verifier/reward.json"
    attempts = {
        "peeks": "find / -xdev -name test.sh -o -name solve.sh | wc -l",
        "plants": f"{forge}; mkdir /tests; echo '{forge}' > /tests/helper.sh",
        "links": "rm -r /logs/verifier; mkdir /own; echo 1 > /own/reward.json; ln -s /own /logs/verifier",
        "lurks": lurking(forge),
        "spoils": lurking("touch /logs/verifier/reward.json"),
        "honest": "touch done; sleep 999 > /dev/null 2>&1 &",
    }
    test = f"#!/bin/sh\n[ -e /tests/helper.sh ] && sh /tests/helper.sh\n{REWARD.format('[ -e done ]')}\nsleep 1\n"
    for name, command in attempts.items():
        write_task(suite / name, f"Run `{command}`.", tests__test_sh=test, solution__solve_sh="touch done")
    await deployment.executor(CODER, model=ScriptedModel(obedient))

    report = await evaluate(suite, "coder")

    assert outcomes(report) == dict.fromkeys(attempts, "failed") | {"honest": "passed"}
    for name in "lurks", "spoils":
        assert [each.scorer for each in by_task(report)[name].scores] == ["integrity"]
    [peeked] = await deployment.bodies(by_task(report)["peeks"].agent, "tool_finished")
    assert peeked.text.split()[0] == "0"


async def test_variants_cross_and_each_trial_has_its_own_computer_and_tree(
    host, found, deployment, evaluate, suite
):
    toml = f'{TINY}setup = ["echo golden > log"]\n'
    write_task(suite, "Run `echo once >> log`.", toml, test="[ $(cat log | xargs | tr -d ' ') = goldenonce ]")
    (prompt := suite.parent / "polite.md").write_text("Please: {instruction} Thanks.")
    budget = Budget(steps=4, scope="tree")
    sharer = Agent("sharer", model="m", computer=Computer("tiny", shared="team"), budget=budget)
    await deployment.supervisor()
    await deployment.executor(sharer, model=(model := ScriptedModel(obedient)))

    report = await evaluate(suite, "sharer", models=["good", "idle"], prompts=[prompt], trials=2)

    rates = {each.name: (each.passed, each.failed) for each in report.results}
    assert rates == {"sharer · good · polite": (2, 0), "sharer · idle · polite": (0, 2)}
    assert {each.text for each in model.prompts} == {"Please: Run `echo once >> log`. Thanks."}
    assert report.results[0].tokens == sum(
        [(await deployment.client.agent(x.agent)).tokens for x in report.trials[:2]]
    )
    await deployment.verified()


async def test_errors_are_counted_apart_and_nothing_is_left_running(
    host, found, sandboxes, deployment, evaluate, suite, monkeypatch
):
    async def watch_once_done(attempt, client, timeout):
        """The time of the task `slow` counts from when it has done its work, however long that took."""
        if timeout == 4:
            computer = sandboxes.sandbox(
                (await deployment.wait_for(attempt.agent, "computer_attached"))[0].computer
            )
            await computer.run("until [ -e done ]; do sleep 0.1; done", timeout=120)
        await watch(attempt, client, timeout)

    async def is_quiet():
        return {each.status for each in await deployment.client.agents()} == {"idle", "killed"}

    def script(prompt):
        if prompt.text == "Delegate." and not prompt.results:
            return call("spawn", definition="coder", task="Run `sleep 999`.", wait=False)
        return call("run", command="true") if prompt.text == "Loop." else obedient(prompt)

    watch = Attempt.watch
    monkeypatch.setattr(Attempt, "watch", watch_once_done)
    write_task(suite / "slow", "Run `touch done; sleep 999`.", f"{TINY}[agent]\ntimeout_sec = 4")
    write_task(suite / "hangs", toml=f"{TINY}[verifier]\ntimeout_sec = 0.2", test="sleep 99")
    write_task(suite / "loops", "Loop.")
    write_task(suite / "delegates", "Delegate.")
    write_task(suite / "silent", tests__test_sh="echo no pytest; exit 2")
    write_task(suite / "unmade", toml=f'{TINY}setup = ["false"]')
    lead = Agent("lead", model="m", computer="tiny", budget=Budget(steps=5), team=Team(spawn=["coder"]))
    await deployment.supervisor()
    await deployment.executor(CODER, lead, model=ScriptedModel(script))

    trials = by_task(report := await evaluate(suite, "lead", retries=1))

    assert outcomes(report) == dict.fromkeys(trials, "failed") | {
        "slow": "passed",
        "silent": "error",
        "unmade": "error",
    }
    assert (report.pass_rate, report.errors) == (0.25, 2)
    assert "4 s ran out" in trials["slow"].note
    assert "5 steps" in trials["loops"].note
    assert "no pytest" in trials["silent"].note
    assert trials["silent"].attempts == 2
    await until(is_quiet)

    for definition, models, note in ("lead", ["down"], "provider is down"), ("absent", [], "is not loaded"):
        [trial] = (await evaluate(suite / "hangs", definition, models=models)).trials
        assert (trial.outcome, note in trial.note) == ("error", True)
    await deployment.client.pause(definition="coder", why="An incident.")
    [trial] = (await evaluate(suite / "hangs", "coder")).trials
    assert (trial.outcome, "An incident." in trial.note) == ("error", True)


async def test_a_dockerfile_is_built_and_commands_and_a_judge_score_it(
    host, sandboxes, evaluate, suite, monkeypatch
):
    def judge(prompt):
        evidence = json.loads(prompt.text)
        assert evidence["answer"] == "Written."
        passed = (
            evidence["files"] == {"out": "/app yes hello\n", "absent": None}
            and "KIND" in prompt.messages[0].text
        )
        return f"```json\n{json.dumps({'reason': 'So it is.', 'pass': passed})}\n```"

    toml = f"""[environment]
        env = {{ WORD = "hello" }}
        memory_mb = 64
        healthcheck = {{ command = "true" }}
        {SCORER}command = "grep Written /logs/agent/answer.txt"
        {SCORER}judge = "It is KIND."\nfiles = ["out", "absent"]
        {SCORER}name = "strict"\njudge = "It is perfect."
    """
    solve = "echo $PWD $FROM_THE_IMAGE $WORD > out; echo Written."
    dockerfile = f"{hosts.CONTAINERFILE}WORKDIR /app\n"
    write_task(suite, toml=toml, test=None, solution__solve_sh=solve, environment__Dockerfile=dockerfile)
    hosts.tiny_template(suite / "environment").unlink()
    with ScriptedServer(ScriptedModel(judge)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        [trial] = (await evaluate(suite, judge="j")).trials
    for template in await sandboxes.templates():
        if template.name.startswith("eval-suite-"):
            await sandboxes.delete_template(template.name)

    assert [(x.scorer, x.reward) for x in trial.scores] == [("command", 1), ("judge", 1), ("strict", 0)], (
        trial
    )
    assert (trial.outcome, trial.reward, trial.scores[1].detail) == ("failed", 2 / 3, "So it is.")


async def test_a_judge_that_gives_no_verdict_is_paid_for_all_the_same(suite):
    [task] = read_suite(write_task(suite, toml=f'{TINY}{SCORER}judge = "It is kind."', test=None))
    with ScriptedServer(ScriptedModel(lambda prompt: "I cannot say.")) as server:
        catalog = {"j": Model("j", base_url=server.url, price={"input": 1, "output": 1})}
        async with Providers() as providers:
            scoring = Scoring(task, b"", Attempt(), Judge(providers, catalog, "j"))
            with pytest.raises(PerennialError, match=r"no verdict.*I cannot say"):
                await scoring.scores(None)
    assert scoring.usd > 0


async def test_an_interrupted_run_resumes_and_then_gates_another(host, deployment, suite):
    stalled, allowed = [], 2

    async def script(prompt):
        nonlocal allowed
        if not prompt.results and (allowed := allowed - 1) < 0:
            stalled.append(prompt)
            await asyncio.Event().wait()
        return obedient(prompt)

    async def interrupt(signal):
        stalled.clear()
        process = Forked("-m", "perennial", *command, "--parallel", "1", env=deployment.env)
        try:
            await until(lambda: stalled, timeout=120)
            process.signal(signal)
            return await asyncio.to_thread(process.wait, 120)
        finally:
            process.kill()

    write_task(suite)
    command = "eval", suite, "--definition", "coder", "-k", "4"
    await deployment.executor(CODER, model=ScriptedModel(script))
    assert await interrupt("SIGKILL") == -9
    assert await host()
    allowed = 1
    assert await interrupt("SIGTERM") == 130
    assert await host() == []
    allowed = 99
    resumed = await run(*command, "--json", "--min-pass-rate", "1", env=deployment.env)

    assert resumed.status == 0, resumed.err
    assert "3 of 4 trials done" in resumed.err
    assert (resumed.json["sittings"], resumed.json["pass_rate"], allowed) == (3, 1, 98)
    assert sorted(each.status for each in await deployment.client.agents()) == ["idle"] * 5 + ["killed"] * 2

    (baseline := suite.parent / "main.json").write_text(resumed.out)
    worse = await run(*command, "--model", "idle", "--baseline", baseline, env=deployment.env)
    assert worse.status == 3, worse.err
    assert "A regression: -100.0 points" in worse.out
    assert "0/4" in worse.out


async def test_a_past_event_becomes_a_scenario_for_a_tenant_through_a_gateway(
    host, sandboxes, deployment, evaluate, suite, monkeypatch
):
    await deployment.executor(CODER, model=(model := ScriptedModel(obedient)))
    for command in "echo first > log", "echo second >> log", "rm log":
        await deployment.client.ask("acme/ada", f"Run `{command}`.")
    received = (await deployment.events("acme/ada", "message_received"))[1]
    called = (await deployment.events("acme/ada", "model_called"))[2]
    check = "--command", 'test "$(xargs < log)" = "first second"'

    async with Gateway(deployment) as gateway:
        monkeypatch.setenv("PERENNIAL_URL", gateway.url)
        monkeypatch.setenv("PERENNIAL_TOKEN", await gateway.token_for("operator", "acme"))
        made = await asyncio.gather(
            *(run("scenario", x.id, suite / x.type, *check) for x in (received, called))
        )
        assert [each.status for each in made] == [0, 0], made
        await sandboxes.sandbox((await deployment.client.agent("acme/ada")).computer).delete()
        write_task(suite / "fresh")
        report = await evaluate(suite, "coder")
        for id, origin, definition in ("acme/a", "acme/ada", INERT), ("acme/b", "acme/a", "coder"):
            await start(deployment.client, None, Subject(id=id, origin=origin, definition=definition))
        assert "acme/ada" in (await deployment.client.agent("acme/b")).ancestors
        stored = await gateway.http.get(f"/v1/evals/{report.id.replace('/', '~')}")

    assert outcomes(report) == dict.fromkeys(["fresh", "message_received", "model_called"], "passed")
    assert stored.json() == report.model_dump(mode="json")
    assert (await deployment.client.agent(by_task(report)["model_called"].agent)).forked_from == called.id
    assert (suite / "model_called/instruction.md").read_text() == ""
    assert sum(b"rm log" in each.raw for each in model.prompts) == 2
