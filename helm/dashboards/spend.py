"""Where the money goes, and how full the budgets are. `perennial budget` has the exact figures."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .layout import BY_TENANT, dashboard
from .panels import Panel, above, bars, figure, graph, ranking, stack, state
from .queries import chosen, count, in_range, rate, total

DOLLARS = "currencyUSD"
USD, TOKENS = chosen("perennial_spend_usd_total"), "perennial_tokens_total"
TAKEN = "(perennial_budget_spent + perennial_budget_held)"
FULLNESS = f"max by (scope, meter, per) ({TAKEN} / (perennial_budget_limit > 0))"


def build() -> Dashboard:
    rows = {"Now": _now(), "Dollars an hour": _dollars(), "Usage": _usage(), "Budgets": _budgets()}
    return dashboard("Spend", __doc__, BY_TENANT, rows)


def _now() -> list[Panel]:
    output = 'kind=~"output|reasoning"'
    uncached, given = (in_range(chosen(TOKENS, f'kind=~"{kinds}"')) for kinds in ("input", "input|cached"))
    return [
        figure(
            "Spent", "In the time range. A model with no known price adds nothing.", in_range(USD), DOLLARS
        ),
        figure("An hour", "At the pace of the last five minutes.", f"3600 * sum(rate({USD}[5m]))", DOLLARS),
        figure("Input tokens", "In the time range, cached or not.", given),
        figure("Output tokens", "In the time range, with reasoning.", in_range(chosen(TOKENS, output))),
        figure(
            "Cached",
            "The share of input that providers had cached.",
            f"1 - {uncached} / {given}",
            "percentunit",
        ),
        state(
            "Shared budgets",
            "While they are closed, no step under one starts. They need Redis and the supervisor.",
            "min(perennial_budgets_open)",
            good="open",
            bad="closed",
        ),
    ]


def _dollars() -> list[Panel]:
    return [
        stack(
            f"By {label}",
            "`perennial top` names the agents.",
            {"{{" + label + "}}": f"3600 * {rate(USD, label)}"},
            DOLLARS,
        )
        for label in ("tenant", "definition", "model")
    ]


def _usage() -> list[Panel]:
    return [
        ranking(
            "Biggest spenders",
            "In the time range.",
            "{{tenant}} {{definition}}",
            in_range(USD, "tenant, definition"),
            DOLLARS,
        ),
        stack(
            "Tokens a minute",
            "No token is of two kinds.",
            {"{{kind}}": f"60 * {rate(chosen(TOKENS), 'kind')}"},
        ),
        stack(
            "Turns at work",
            "Seconds of work a second, which is what a budget in `seconds` counts.",
            {"{{definition}}": rate(chosen("perennial_work_seconds_total"), "definition")},
        ),
    ]


def _budgets() -> list[Panel]:
    legend, levels = "{{scope}} {{meter}} per {{per}}", above(0.8, 1)
    about = "Spent and reserved, for the fleet, tenants and definitions. The filters do not apply."
    return [
        ranking("Fullest budgets", about, legend, FULLNESS, "percentunit", levels).max(1),
        graph("Budgets over time", about, {legend: f"topk(10, {FULLNESS})"}, "percentunit", levels),
        bars(
            "Agents paused by a budget",
            "`waiting` means that it is reserved by others, or cannot be checked.",
            {"{{why}}": count(chosen("perennial_budget_pauses_total"), "why")},
        ),
        graph(
            "Steps waiting for a budget",
            "For a shared one, in all tenants.",
            {"steps": total("perennial_executor_budget_waits")},
        ),
    ]
