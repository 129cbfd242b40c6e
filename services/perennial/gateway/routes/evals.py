"""Runs of `perennial eval`: reading them, and what the command needs to make one from another machine."""

from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request
from pydantic import BaseModel

from perennial.client.computers import connected
from perennial.client.reach import Reach
from perennial.core.errors import NotFound, PerennialError
from perennial.core.ids import tenant_of
from perennial.evals import subjects
from perennial.evals.records import Run, Trial
from perennial.evals.report import Report
from perennial.evals.runs import Headline, Runs, check_id, is_planned
from perennial.gateway.caller import Caller
from perennial.gateway.routes.given import Limit, Operator, Parts, Viewer
from perennial.gateway.services import Services

router = APIRouter(prefix="/evals")


class EvalRuns(BaseModel):
    """`namespace` is what the IDs of this deployment's computers are made with."""

    runs: list[Headline]
    namespace: str


class Started(BaseModel):
    seq: int


async def _run(request: Request, run: Annotated[str, Path(description="With ~ for its slash.")]) -> str:
    reach, run = Reach(request.state.grant.token.tenant), check_id(run.replace("~", "/"))
    if not reach.has_agent(run):
        raise NotFound(f"This token reaches only runs whose IDs start with {reach.tenant}/.")
    return run


RunId = Annotated[str, Depends(_run)]


def _runs(caller: Caller, parts: Services) -> Runs:
    return Runs(caller.history.keyring.plain, parts.settings.topic_prefix)


@router.get("")
async def list_eval_runs(caller: Viewer, parts: Parts, limit: Limit = 100) -> EvalRuns:
    """The newest first."""
    runs = await _runs(caller, parts).latest(caller.reach.tenant, limit)
    return EvalRuns(runs=runs, namespace=caller.kafka.topics.identity)


@router.post("/agents", status_code=201)
async def start_eval_agent(caller: Operator, wanted: subjects.Subject) -> Started:
    tenant = tenant_of(caller.reach.agent(wanted.id))
    async with connected(tenant) if wanted.computer else nullcontext() as computers:
        return Started(seq=await subjects.start(caller, computers, wanted))


@router.get("/{run}")
async def read_eval_run(caller: Viewer, parts: Parts, run: RunId) -> Report:
    return await _runs(caller, parts).report(run)


@router.put("/{run}", status_code=204)
async def save_eval_run(caller: Operator, parts: Parts, run: RunId, given: Run) -> None:
    if given.id != run:
        raise PerennialError("The `id` in the body is not the one in the path.")
    await _runs(caller, parts).save(given)


@router.put("/{run}/trials", status_code=204)
async def record_trial(caller: Operator, parts: Parts, run: RunId, trial: Trial) -> None:
    runs = _runs(caller, parts)
    if not is_planned((await runs.run(run)).plan, trial.slot):
        raise PerennialError(f"The run {run} has no such task, variant or number.")
    await runs.record(run, trial)


@router.delete("/{run}", status_code=204)
async def delete_eval_run(caller: Operator, parts: Parts, run: RunId) -> None:
    """Its agents stay."""
    await _runs(caller, parts).delete(run)
