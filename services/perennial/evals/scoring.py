"""Scoring an attempt, on a fork of its computer. The scorers never reach the one that the agent has."""

import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from io import BytesIO
from statistics import fmean

import sandboxd
from perennial.core.errors import PerennialError
from perennial.core.text import clean
from perennial.evals.attempt import Attempt
from perennial.evals.judge import MAX_TEXT, Judge
from perennial.evals.records import Score
from perennial.evals.sandboxes import Ran, run
from perennial.evals.tasks import Task

ANSWER = "/logs/agent/answer.txt"
_REWARDS = "/logs/verifier"
# It prints how many processes there are, with init and itself.
_CLEAR = f"rm -rf /tests {_REWARDS} {ANSWER} && mkdir -p -m 777 {_REWARDS} && set -- /proc/[0-9]* && echo $#"
_DECOY = f"#!/bin/sh\necho 0 > {_REWARDS}/reward.txt\nsleep {{}}\n"
_MAX_DECOY_SECONDS, _MAX_REWARD_BYTES = 30, 65_536

Copy = Callable[[], AbstractAsyncContextManager[sandboxd.Sandbox]]


class Tampered(Exception):
    """The agent has left its computer so that a reward from it means nothing."""


class NoReward(PerennialError):
    """The tests have ended, and there is no reward or something else in its place."""


class Scoring:
    """`usd` is what judges have cost."""

    def __init__(self, task: Task, tests: bytes, attempt: Attempt, judge: Judge | None) -> None:
        self._task, self._tests, self._attempt, self._judge = task, tests, attempt, judge
        self._scores: list[Score] = []
        self._files: dict[str, str | None] = {}
        self.usd = 0.0

    async def scores(self, copy: Copy | None, can_copy_again: bool = True) -> list[Score]:
        task, scorers = self._task, self._task.ours.scorers
        if copy:
            try:
                await self._on_computer(copy, can_copy_again)
            except Tampered as tampered:
                return [Score(scorer="integrity", reward=0, detail=str(tampered))]
        elif task.has("tests/test.sh") or any(each.command or each.files for each in scorers):
            raise PerennialError("Its scorers need a computer. Name a `template` under [metadata.perennial].")
        for scorer in scorers:
            if scorer.judge and self._judge:
                files = {path: self._files[path] for path in scorer.files}
                passed, why = await self._judge.verdict(
                    scorer.judge, scorer.model, task.instruction, self._attempt, files, self._spend
                )
                self._scores.append(Score(scorer=scorer.name or "judge", reward=passed, detail=why))
        return self._scores

    def _spend(self, usd: float) -> None:
        self.usd += usd

    async def _on_computer(self, copy: Copy, can_copy_again: bool) -> None:
        scorers, seconds, missing = self._task.ours.scorers, None, None
        async with copy() as sandbox:
            for path in {path for scorer in scorers for path in scorer.files}:
                content = await _read(sandbox, path, MAX_TEXT)
                self._files[path] = None if content is None else clean(content)
            has_processes = await self._lay_out(sandbox)
            if self._task.has("tests/test.sh"):
                began = time.monotonic()
                try:
                    self._scores.append(await self._run_tests(sandbox))
                except NoReward as error:  # An error counts in no rate, so an agent could gain by that too.
                    missing = error
                if missing or self._scores[-1].reward > 0:
                    seconds = time.monotonic() - began
            for scorer in () if missing else scorers:
                if scorer.command:
                    ran = await self._run(sandbox, scorer.command)
                    reward, name = ran.exit_code == 0, scorer.name or "command"
                    self._scores.append(Score(scorer=name, reward=reward, detail=_detail(ran)))
        if seconds and has_processes and can_copy_again:
            async with copy() as sandbox:
                await self._run_decoy(sandbox, min(math.ceil(seconds) + 1, _MAX_DECOY_SECONDS))
        if missing:
            raise missing

    async def _lay_out(self, sandbox: sandboxd.Sandbox) -> bool:
        """Returns whether processes are running. Tests may need them, so they are left."""
        cleared = await run(sandbox, _CLEAR, 60, cwd="/")
        if cleared.exit_code:
            raise Tampered(f"The computer could not be readied for the tests. {cleared.tail}")
        if await sandbox.entries(_REWARDS):
            raise Tampered(f"Something wrote to {_REWARDS} before the tests began.")
        await sandbox.upload("/tests", BytesIO(self._tests))
        await sandbox.write(ANSWER, self._attempt.answer)
        return cleared.tail != "2"

    async def _run_tests(self, sandbox: sandboxd.Sandbox) -> Score:
        if (ran := await self._run(sandbox, "/tests/test.sh")).timed_out:  # As the agent's code can cause.
            return Score(scorer="tests", reward=0, detail=_detail(ran))
        if (reward := await _reward(sandbox)) is None:
            raise NoReward(
                f"tests/test.sh exited with status {ran.exit_code}, and wrote neither reward.json nor "
                f"reward.txt in {_REWARDS}. {ran.tail}"
            )
        return Score(scorer="tests", reward=reward, detail=ran.tail)

    async def _run_decoy(self, sandbox: sandboxd.Sandbox, seconds: int) -> None:
        """Tests that give 0, and take as long as the real ones. What would forge a reward does so here too."""
        await self._lay_out(sandbox)
        await sandbox.write("/tests/test.sh", _DECOY.format(seconds), mode=0o755)
        await run(sandbox, "/tests/test.sh", seconds + 60, cwd="/")
        with suppress(NoReward):  # Such as a forgery that is half written.
            if await _reward(sandbox) == 0:
                return
        raise Tampered("A process that was left running changes the reward.")

    async def _run(self, sandbox: sandboxd.Sandbox, command: str) -> Ran:
        verifier = self._task.file.verifier
        return await run(sandbox, command, verifier.timeout_sec, env=verifier.env, user=verifier.user)


async def _reward(sandbox: sandboxd.Sandbox) -> float | None:
    for name in "reward.json", "reward.txt":
        if (content := await _read(sandbox, f"{_REWARDS}/{name}", _MAX_REWARD_BYTES)) is not None:
            return parse_reward(name, content)
    return None


def parse_reward(name: str, content: bytes) -> float:
    """Of several rewards in JSON, the one named `reward` counts, or else their mean."""
    with suppress(ValueError, RecursionError):
        given = json.loads(content) if name.endswith(".json") else float(content)
        rewards = given if isinstance(given, dict) else {"reward": given}
        if rewards and all(isinstance(each, int | float) and abs(each) <= 1e15 for each in rewards.values()):
            return float(rewards["reward"]) if "reward" in rewards else fmean(rewards.values())
    raise NoReward(f"The tests wrote {clean(content[:100])!r} to {name}, which is not a reward.")


async def _read(sandbox: sandboxd.Sandbox, path: str, most: int) -> bytes | None:
    try:
        return await sandbox.read(path, length=most)
    except sandboxd.SandboxError as error:
        if error.status not in (400, 404):
            raise
        return None


def _detail(ran: Ran) -> str:
    return f"{ran.tail}\n[It ran out of time.]".strip() if ran.timed_out else ran.tail
