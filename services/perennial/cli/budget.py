"""`perennial budget`."""

from dataclasses import asdict
from typing import Any

from perennial.authoring.budget import Budget, limits_in
from perennial.cli.table import print_table
from perennial.cli.terminal import Part, counted, notice, say, say_json
from perennial.client import Client
from perennial.client.budgets import Standing
from perennial.client.whom import Whom, scope_if_any, scope_of
from perennial.core.budgets import amount_of, describe
from perennial.core.errors import NotFound, PerennialError, Unavailable
from perennial.core.events import Period


async def budget(
    agent: str | None,
    whom: Whom,
    amounts: dict[str, Any],
    per: Period | None,
    warn_at: float | None,
    clear: bool,
    as_json: bool,
) -> None:
    amounts = {meter: amount for meter, amount in amounts.items() if amount is not None}
    if clear and amounts:
        raise PerennialError("Give amounts or --clear, not both.")
    if not amounts and (warn_at is not None or (per and not clear)):
        raise PerennialError("Give an amount too, such as --usd 20.")
    if as_json and (amounts or clear):
        raise PerennialError("--json is for showing budgets. Leave it out to change one.")
    scope = scope_of(agent, whom) if amounts or clear else scope_if_any(agent, whom)
    async with Client() as client:
        if clear:
            say(f"Removed {counted(await client.clear_budget(agent, per=per, **whom), 'limit')} of {scope}.")
        elif amounts:
            per = per or await _period_in_use(client, agent, whom, set(amounts))
            given = Budget(**amounts, per=per, warn_at=Budget.warn_at if warn_at is None else warn_at)
            await client.set_budget(given, agent, **whom)
            for limit in limits_in(given, scope or ""):
                say(f"Set {describe(limit)}.")
        else:
            _show(await client.budgets(agent, **whom), as_json)


async def _period_in_use(client: Client, agent: str | None, whom: Whom, meters: set[str]) -> Period:
    """So that giving a new amount raises the budget that there is, and does not add another."""
    scope = scope_of(agent, whom)
    try:
        similar = [each for each in await client.budgets(agent, **whom) if each.meter in meters]
    except NotFound:
        similar = []
    except Unavailable as error:
        raise PerennialError(f"Give --per: the budgets that there are cannot be looked up. {error}") from None
    periods = {each.per for each in similar if each.scope in (scope, f"team:{agent}")}
    if len(periods) > 1 or (similar and not periods and not agent):
        kinds = ", ".join(sorted({f"{each.scope} per {each.per}" for each in similar}))
        raise PerennialError(f"Give --per. There are budgets for {kinds}.")
    return periods.pop() if periods else "lifetime"


def _show(standings: list[Standing], as_json: bool) -> None:
    if as_json:
        say_json([asdict(each) for each in standings])
    elif standings:
        print_table(
            ("SCOPE", "PER", "LIMIT", "SPENT", "HELD", "SET BY"), "<<>>><", list(map(_row, standings))
        )
    else:
        notice(
            "No budget is set, so only each turn is limited. Try `perennial budget --fleet --usd 100 --per day`."
        )


def _row(each: Standing) -> tuple[Part, ...]:
    spent = "-" if each.spent is None else amount_of(each.meter, each.spent)
    style = "yellow" if each.spent and each.spent >= each.amount * each.warn_at else ""
    held = amount_of(each.meter, each.held) if each.held else "-"
    scope = each.scope if each.scope not in ("agent", "tree") else f"each {each.scope}"
    source = f"definition {each.definition}" if each.definition else "operator"
    return scope, each.per, amount_of(each.meter, each.amount), (spent, style), held, source
