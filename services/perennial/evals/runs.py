"""Runs in the object store. Each trial is an object of its own, so a run loses none when its process dies."""

import re
from contextlib import suppress
from typing import TypeVar

from pydantic import ValidationError

from perennial.core.errors import NotFound, PerennialError
from perennial.core.ids import name_of, tenant_of
from perennial.evals.records import MAX_TRIALS, RUN_ID, Plan, Run, Slot, Stored, Tally, Trial
from perennial.evals.report import Report, report_of
from perennial.store import Lost, Store
from perennial.tasks import in_thread, together

T = TypeVar("T", bound=Stored)
_AT_ONCE = 64


class Headline(Stored):
    """A run in a list."""

    id: str
    suite: str
    status: str
    created: int
    updated: int
    tasks: int
    planned: int
    results: tuple[Tally, ...]


class Runs:
    """The folder is named by the topics' prefix and not their ID, since a run of solutions needs no Kafka."""

    def __init__(self, store: Store, topic_prefix: str) -> None:
        self._store, self._folder = store, f"evals/v1/{topic_prefix}"

    async def save(self, run: Run) -> None:
        check_size(run.plan)
        await self._store.put(self._path("runs", run.id), run.model_dump_json().encode())

    async def record(self, id: str, trial: Trial) -> None:
        await self._store.put(f"{self._path('trials', id)}/{trial.slot}", trial.model_dump_json().encode())

    async def run(self, id: str) -> Run:
        try:
            return await self._read(Run, self._path("runs", id))
        except Lost:
            raise NotFound(f"There is no run {id}.") from None

    async def report(self, id: str) -> Report:
        run = await self.run(id)
        trials = await self._read_all(Trial, await self._store.list(self._path("trials", id)))
        return await in_thread(lambda: report_of(run, (x for x in trials if is_planned(run.plan, x.slot))))

    async def latest(self, tenant: str | None, limit: int) -> list[Headline]:
        paths = await self._store.list(f"{self._folder}/runs")
        paths = [path for path in reversed(paths) if not tenant or path.endswith(f"_{tenant}")]
        return [
            Headline(**dict(run), suite=run.plan.suite, tasks=len(run.plan.tasks), planned=run.plan.size)
            for run in await self._read_all(Run, paths[:limit])
        ]

    async def delete(self, id: str) -> None:
        await self.run(id)
        for path in *await self._store.list(self._path("trials", id)), self._path("runs", id):
            await self._store.delete(path)

    def _path(self, kind: str, id: str) -> str:
        return f"{self._folder}/{kind}/{name_of(check_id(id))}_{tenant_of(id)}"

    async def _read(self, kind: type[T], path: str) -> T:
        try:
            return kind.model_validate_json(await self._store.get(path))
        except ValidationError:
            raise PerennialError(f"{path} in the object store is damaged, or from a newer release.") from None

    async def _read_all(self, kind: type[T], paths: list[str]) -> list[T]:
        """Less those that were deleted meanwhile, or emptied by a power cut."""

        async def read(path: str) -> T | None:
            with suppress(Lost, ValidationError):
                return kind.model_validate_json(await self._store.get(path))
            return None

        batches = [
            await together(map(read, paths[at : at + _AT_ONCE])) for at in range(0, len(paths), _AT_ONCE)
        ]
        return [each for batch in batches for each in batch if each]


def check_id(id: str) -> str:
    if not re.fullmatch(RUN_ID, id):
        raise NotFound(f"{id[:100]!r} is not a run's ID, such as 260131-174502-9f3c.")
    return id


def check_size(plan: Plan) -> None:
    if plan.size > MAX_TRIALS:
        raise PerennialError(f"That is {plan.size:,} trials, and a run can have {MAX_TRIALS:,}.")


def is_planned(plan: Plan, slot: Slot) -> bool:
    return slot.task < len(plan.tasks) and slot.variant < len(plan.variants) and slot.number < plan.trials
