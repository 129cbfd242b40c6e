"""`perennial eval`."""

import asyncio
import signal
from collections import Counter
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import ValidationError

import sandboxd
from perennial.authoring.model import Model
from perennial.cli.scoreboard import print_report, progress
from perennial.cli.terminal import complain, counted, notice, say_json
from perennial.core.errors import NotFound, PerennialError, explain
from perennial.core.ids import tenant_of
from perennial.evals import gates
from perennial.evals.folders import read_text
from perennial.evals.records import Plan, TaskName, Variant
from perennial.evals.report import Report
from perennial.evals.runner import Runner
from perennial.evals.runs import check_size
from perennial.evals.subjects import Subject
from perennial.evals.tasks import Task, read_suite
from perennial.evals.venue import Venue
from sandboxd import wire

REGRESSED = 3

T = TypeVar("T")


class Wanted(NamedTuple):
    folder: Path
    patterns: list[str]
    variants: list[Variant]
    trials: int
    judge: str | None
    tenant: str | None
    parallel: int
    retries: int
    resume: str | None
    fresh: bool


class Gates(NamedTuple):
    min_pass_rate: float | None
    baseline: str | None
    max_drop: float
    max_errors: int


def variants_of(
    definitions: list[str], models: list[str], prompts: list[Path], solution: bool
) -> list[Variant]:
    """Every definition with every model and every prompt."""
    variants = [Variant(name="solution", solution=True)] if solution else []
    if definitions or models or prompts or not solution:
        for definition, model, file in product(
            _or_default(definitions), _or_default(models), _or_default(prompts)
        ):
            name = " · ".join(filter(None, [definition or "default", model, file.stem if file else None]))
            try:
                Subject(id="", origin="", definition=definition)
            except ValidationError:
                raise PerennialError(
                    f"{definition!r} is not a definition's name. For a tenant's own, use --tenant."
                ) from None
            if len(text := read_text(file).strip() if file else "") > 100_000:
                raise PerennialError(f"{file} is over the limit of 100,000 characters.")
            model = None if model is None else Model(model).name
            variants.append(Variant(name=name, definition=definition, model=model, prompt=text or None))
    if twice := [name for name, count in Counter(each.name for each in variants).items() if count > 1]:
        raise PerennialError(
            f"Two variants would be named {twice[0]}. Give each option once, and prompts their own names."
        )
    return variants


def _or_default(given: list[T]) -> list[T | None]:
    return [*given] or [None]


async def evaluate(wanted: Wanted, checks: Gates, as_json: bool) -> int:
    """Returns the exit status."""
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, signal.raise_signal, signal.SIGINT)
    tasks = read_suite(wanted.folder, wanted.patterns)
    plan = _plan(wanted, tasks)
    try:
        with_agents = not all(each.solution for each in plan.variants)
        async with Venue.open(_tenant(wanted, tasks), with_agents) as venue:
            if baseline := await _baseline(venue, checks.baseline):
                gates.check_baseline(plan, baseline)
            report = await _run(Runner(venue, tasks, plan, wanted.parallel, wanted.retries), wanted)
    except sandboxd.SandboxError as error:
        raise PerennialError(str(error)) from None
    verdicts = []
    for result in report.results:
        if checks.min_pass_rate is not None:
            verdicts.append(gates.against_threshold(result, checks.min_pass_rate))
        if baseline:
            verdicts.append(gates.against_baseline(report, result, baseline, checks.max_drop))
    if as_json:
        say_json(report.model_dump(mode="json") | {"gates": [each.model_dump() for each in verdicts]})
    else:
        print_report(report, verdicts)
    for at, variant in enumerate(plan.variants):
        digests = {each.definition_digest for each in report.trials if each.variant == at} - {None}
        if len(digests) > 1 and not any(task.ours.event for task in tasks):
            notice(f"The definition of {variant.name} changed during the run, so its results are a mixture.")
    if report.errors > checks.max_errors:
        first = next(each.note for each in report.trials if each.outcome == "error")
        complain(
            f"{counted(report.errors, 'trial')} met an error. To try again, add --resume {report.id}. {first}"
        )
        return 1
    return 0 if all(each.passed for each in verdicts) else REGRESSED


async def _run(runner: Runner, wanted: Wanted) -> Report:
    run = await runner.open(wanted.resume, wanted.fresh)
    kept = [each for each in runner.trials.values() if each.outcome != "error"]
    if run.sittings > 1:
        notice(f"Resuming {run.id}, with {len(kept):,} of {counted(run.plan.size, 'trial')} done.")
    try:
        with progress(run, kept) as on_trial:
            return await runner.run(on_trial)
    except (asyncio.CancelledError, PerennialError):
        notice(f"The run {run.id} is unfinished. The same command resumes it, or with --fresh starts anew.")
        raise


def _plan(wanted: Wanted, tasks: list[Task]) -> Plan:
    for task in tasks:
        if any(each.solution for each in wanted.variants) and not task.has("solution/solve.sh"):
            raise PerennialError(f"{task.folder} has no solution/solve.sh. Choose other tasks with --task.")
        if not wanted.judge and any(each.judge and not each.model for each in task.ours.scorers):
            raise PerennialError(f"{task.folder} has a judge with no `model`. Name one with --judge-model.")
    try:
        plan = Plan(
            suite=wanted.folder.resolve().name,
            tasks=tuple(TaskName(name=task.name, digest=task.digest) for task in tasks),
            variants=tuple(wanted.variants),
            trials=wanted.trials,
            judge=wanted.judge and Model(wanted.judge).name,
        )
    except ValidationError as error:
        raise PerennialError(f"That cannot be run. {explain(error)}.") from None
    check_size(plan)
    return plan


def _tenant(wanted: Wanted, tasks: list[Task]) -> str | None:
    """A fork stays in its parent's, and a run in its own."""
    tenants = {tenant_of(task.ours.event) for task in tasks if task.ours.event}
    tenants |= {wire.checked(wire.Name, wanted.tenant)} if wanted.tenant else set()
    tenants |= {tenant_of(wanted.resume)} if wanted.resume else set()
    if len(tenants) > 1:
        names = " and ".join(sorted(each or "no tenant" for each in tenants))
        raise PerennialError(f"A run has one tenant, and its events and options name {names}.")
    return tenants.pop() if tenants else None


async def _baseline(venue: Venue, given: str | None) -> Report | None:
    if given is None:
        return None
    try:
        return Report.model_validate_json(await asyncio.to_thread(Path(given).read_text, "utf-8-sig"))
    except FileNotFoundError:
        try:
            return await venue.runs.report(given)
        except NotFound:
            raise PerennialError(f"The baseline {given} is neither a file nor a stored run.") from None
    except OSError as error:
        raise PerennialError(f"Cannot read the baseline {given}: {error.strerror}.") from None
    except ValueError:
        raise PerennialError(
            f"The baseline {given} is not what `perennial eval --json` prints, in UTF-8."
        ) from None
