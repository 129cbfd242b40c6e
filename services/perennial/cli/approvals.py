"""`perennial approvals`, `approve` and `reject`."""

import json
from dataclasses import asdict

from perennial.cli.table import ago, print_table, span
from perennial.cli.terminal import notice, one_line, say, say_json
from perennial.client import Client
from perennial.core.calls import parse_arguments
from perennial.core.errors import PerennialError
from perennial.tasks import now_ms


async def approvals(agent: str | None, as_json: bool) -> None:
    async with Client() as client:
        pending, now = await client.approvals(agent), now_ms()
    if as_json:
        say_json([asdict(each) for each in pending])
    elif pending:
        rows = [
            (
                each.id,
                ago(each.time, now),
                span(each.deadline - now) if each.deadline else "-",
                one_line(each.why),
                f"{each.tool} {json.dumps(each.arguments, ensure_ascii=False)}",  # Whole: it is what will run.
            )
            for each in pending
        ]
        print_table(("ID", "ASKED", "LEFT", "WHY", "CALL"), "<>><<", rows)
    else:
        notice("No call is waiting for approval.")


async def approve(request: str, arguments: str | None, why: str, by: str | None) -> None:
    try:
        edited = None if arguments is None else parse_arguments(arguments)
    except ValueError as error:
        raise PerennialError(f"--arguments must be a JSON object: {error}.") from None
    async with Client() as client:
        say(f"Approved {await client.approve(request, arguments=edited, why=why, by=by)}.")


async def reject(request: str, why: str, by: str | None) -> None:
    async with Client() as client:
        say(f"Rejected {await client.reject(request, why=why, by=by)}.")
