"""`perennial top`."""

from perennial.cli.table import print_table
from perennial.cli.terminal import notice, one_line, say_json
from perennial.client import Client
from perennial.core.budgets import amount_of
from perennial.ledger.spenders import name_sources

_HEADINGS = ("ID", "DEFINITION", "COST/MIN", "TOKENS/MIN", "STEPS/MIN", "MESSAGES FROM")


async def top(as_json: bool) -> None:
    async with Client() as client:
        spenders = await client.top()
    if as_json:
        say_json([each.model_dump() for each in spenders])
    elif spenders:
        rows = [
            (
                each.agent,
                each.definition or "-",
                amount_of("usd", each.usd) if each.usd else "-",
                f"{each.tokens:,.0f}",
                f"{each.steps:,.1f}",
                one_line(name_sources(each)),
            )
            for each in spenders
        ]
        print_table(_HEADINGS, "<<>>><", rows)
    else:
        notice("No agent has spent anything in the last five minutes.")
