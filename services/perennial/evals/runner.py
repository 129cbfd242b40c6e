"""Running all the trials of a plan, or those that an earlier sitting left."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime

from perennial.core.errors import NotFound, PerennialError, Unavailable
from perennial.core.text import clean, shorten
from perennial.evals import attempt
from perennial.evals.claims import AGENTS, SANDBOXES, Claims
from perennial.evals.folders import archive_of
from perennial.evals.golden import golden, missing_templates
from perennial.evals.judge import Judge
from perennial.evals.records import MAX_DETAIL, Plan, Run, Slot, Tally, Trial, root_agent
from perennial.evals.report import Report, report_of
from perennial.evals.sandboxes import Sandboxes
from perennial.evals.subjects import INERT
from perennial.evals.tasks import Task
from perennial.evals.trial import FAULTS, Ready, Trials
from perennial.evals.venue import Venue
from perennial.models.catalog import load_models
from perennial.models.provider import Providers
from perennial.tasks import first_of, now_ms, patiently, together

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5
# So many errors in a row mean that something is down, and the rest is better left for a resumption.
MAX_ERRORS_IN_A_ROW = 50
_EXECUTOR_SECONDS = 30
_SPENT = "usd", "judge_usd", "tokens", "unpriced_calls", "attempts"


class Runner:
    """`open`, then `run`. `on_trial` hears of each trial once it is stored."""

    def __init__(self, venue: Venue, tasks: list[Task], plan: Plan, parallel: int, retries: int) -> None:
        self._venue, self._tasks, self._plan = venue, tasks, plan
        self._parallel, self._retries = parallel, retries
        self._claims = Claims(venue.settings.home, venue.place, venue.tenant)
        self._ready: dict[int, Ready | str] = {}
        self._readying: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._asked: list[int] = []
        self._errors_in_a_row = 0
        self.trials: dict[Slot, Trial] = {}

    async def open(self, resume: str | None = None, fresh: bool = False) -> Run:
        """A new run, unless this machine was interrupted in one of the same plan."""
        for name in await missing_templates(self._venue, self._tasks):
            log.warning("The template %s is built first, which takes a few minutes once.", name)
        if not all(task.ours.event for task in self._tasks):
            # So that a sandboxd that is away is one error, and not many.
            await self._venue.computers.templates()
        earlier = await self._venue.runs.report(resume) if resume else None
        for id, file in self._claims.abandoned():
            can_tidy = (left := file.read_text()) and (self._venue.client or left == SANDBOXES)
            if can_tidy and await self._tidy(id, Sandboxes(self._venue, id), set()):
                file.write_text("")
            if file == self._claims.file_of(id, self._plan) and not resume:
                with suppress(NotFound):
                    earlier = earlier if earlier or fresh else await self._venue.runs.report(id)
                if not (earlier and earlier.id == id) and not file.stat().st_size:
                    file.unlink()
        if not earlier:
            name = f"{datetime.now(UTC):%y%m%d-%H%M%S}-{secrets.token_hex(2)}"
            id = f"{self._venue.tenant}/{name}".removeprefix("/")
            self._run = Run(id=id, plan=self._plan, created=now_ms(), updated=now_ms())
            return self._run
        if changed := [name for name, value in self._plan if value != getattr(earlier.plan, name)]:
            raise PerennialError(
                f"The run {earlier.id} cannot be resumed with other {' and '.join(changed)}."
            )
        self.trials = {trial.slot: trial for trial in earlier.trials}
        kept = earlier.model_dump(include={"id", "plan", "created", "updated"})
        self._run = Run(**kept, sittings=earlier.sittings + 1)
        return self._run

    async def run(self, on_trial: Callable[[Trial], object] = lambda trial: None) -> Report:
        venue, id, status = self._venue, self._run.id, "interrupted"
        left = (
            slot
            for slot in self._plan.slots()
            if slot not in self.trials or self.trials[slot].outcome == "error"
        )
        async with AsyncExitStack() as stack:
            claim = stack.enter_context(self._claims.holding(id, self._plan))
            claim.write_text(AGENTS if venue.client else SANDBOXES)
            trials = Trials(venue, id, Sandboxes(venue, id), await self._judge(stack))
            await self._save("running")
            try:
                if self._run.sittings > 1:
                    await self._tidy(id, trials.sandboxes, set())
                await self._plant_root()
                workers = (self._work(trials, left, on_trial) for _ in range(self._parallel))
                await first_of(together(workers), self._beat())
                status = "finished"
            finally:
                if await self._tidy(id, trials.sandboxes, trials.unstopped):
                    claim.write_text("")
                report = await self._save(status)
            if not claim.stat().st_size:
                claim.unlink()
        return report

    async def _work(self, trials: Trials, left: Iterator[Slot], on_trial: Callable[[Trial], object]) -> None:
        for slot in left:
            trial = await self._trial(trials, slot)
            await patiently(lambda: self._venue.runs.record(self._run.id, trial))  # noqa: B023
            self.trials[slot] = trial
            on_trial(trial)
            if self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW:
                raise Unavailable(
                    f"{self._errors_in_a_row} trials in a row met an error. The last: {trial.note}"
                )

    async def _trial(self, trials: Trials, slot: Slot) -> Trial:
        earlier = self.trials.get(slot)
        self._asked.append(slot.task)
        ready = await self._readied(trials.sandboxes, slot.task)
        self._asked.remove(slot.task)
        if isinstance(ready, str):
            return _after(earlier, Trial(**slot._asdict(), outcome="error", note=ready))
        for retry in range(self._retries + 1):
            suffix = f"{self._run.sittings}-{retry}"
            trial = await trials.trial(ready, self._plan.variants[slot.variant], slot, suffix)
            if (earlier := _after(earlier, trial)).outcome != "error":
                break
        assert earlier
        self._errors_in_a_row = self._errors_in_a_row + 1 if earlier.outcome == "error" else 0
        return earlier

    async def _readied(self, sandboxes: Sandboxes, at: int) -> Ready | str:
        """Or why it cannot be. The first trial of a task readies it for the others."""
        async with self._readying[at]:
            if at not in self._ready:
                task, id = self._tasks[at], f"{sandboxes.prefix}golden-{at}"
                try:
                    tests, solution = [
                        await asyncio.to_thread(archive_of, task.folder / name, task.folder)
                        for name in ("tests", "solution")
                    ]
                    self._ready[at] = Ready(
                        task, await golden(self._venue, sandboxes, task, id), tests, solution
                    )
                except (*FAULTS, OSError) as fault:
                    self._ready[at] = shorten(clean(f"Its computer could not be made. {fault}"), MAX_DETAIL)
                # Trials are taken in order, so earlier tasks' archives are no longer asked for.
                self._ready = {
                    each: self._ready[each] for each in self._ready if each >= at or each in self._asked
                }
            return self._ready[at]

    async def _plant_root(self) -> None:
        """A note wakes no model. That it is recorded also shows that an executor is running."""
        if all(each.solution for each in self._plan.variants) or all(each.ours.event for each in self._tasks):
            return
        client, root = self._venue.agents, root_agent(self._run.id)
        text = f"The trials of the evaluation {self._run.id} are forks of this agent, which never runs."
        await client.send(root, text, id="root", definition=INERT, mode="note")
        try:
            async with asyncio.timeout(_EXECUTOR_SECONDS):
                while True:
                    with suppress(NotFound):
                        await client.agent(root)
                        return
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise Unavailable(f"No executor answered within {_EXECUTOR_SECONDS} s. Is one running?") from None

    async def _judge(self, stack: AsyncExitStack) -> Judge | None:
        if not any(scorer.judge for task in self._tasks for scorer in task.ours.scorers):
            return None
        catalog = load_models(self._venue.settings.models)
        return Judge(await stack.enter_async_context(Providers()), catalog, self._plan.judge)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS * (1 + len(self.trials) / 10_000))
            with suppress(Unavailable):
                await self._save("running")

    async def _save(self, status: str) -> Report:
        run = self._run.model_copy(update={"status": status, "updated": now_ms()})
        report = report_of(run, self.trials.values())
        results = tuple(Tally(**dict(each)) for each in report.results)
        await self._venue.runs.save(run.model_copy(update={"results": results}))
        return report

    async def _tidy(self, id: str, sandboxes: Sandboxes, unstopped: set[str]) -> bool:
        """Stop a run's agents, and then delete its sandboxes. Returns whether that was done."""
        try:
            if client := self._venue.client:
                unstopped = unstopped | {
                    each.id
                    for each in await client.agents()
                    if each.id.startswith(f"{root_agent(id)}-")
                    and each.status not in ("killed", "erased")
                    and (each.status != "idle" or each.due)
                }
                await together(attempt.stop(client, agent) for agent in unstopped)
            await sandboxes.sweep()
        except FAULTS as fault:
            log.warning(
                "The run %s may have left agents or sandboxes, for the next one to remove. %s", id, fault
            )
            return False
        return True


def _after(earlier: Trial | None, trial: Trial) -> Trial:
    """What an attempt that met an error has spent is spent all the same."""
    if not earlier:
        return trial
    return trial.model_copy(update={name: getattr(earlier, name) + getattr(trial, name) for name in _SPENT})
