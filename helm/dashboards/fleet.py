"""Are the agents getting on, and does anything need a person?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .layout import BY_TENANT, dashboard
from .panels import Panel, above, bars, below, figure, graph, stack
from .queries import chosen, count, in_range, quantile, rate, total

TURNS = "perennial_turns_total"


def build() -> Dashboard:
    rows = {
        "Now": _now(),
        "Work": _work(),
        "Models, in all tenants": _models(),
        "Tools, in all tenants": _tools(),
        "Supervision": _supervision(),
    }
    return dashboard("Fleet", __doc__, BY_TENANT, rows)


def _agents(statuses: str) -> str:
    return total(chosen("perennial_agents", f'status=~"{statuses}"'))


def _now() -> list[Panel]:
    answered = in_range(chosen(TURNS, 'status="answered"'))
    return [
        figure("At work", "Agents in a turn, or about to retry a model.", _agents("working|retrying")),
        figure("Awaiting approval", "`perennial approvals` lists them.", _agents("waiting"), levels=above(1)),
        figure("Paused or killed", "By a switch or a budget.", _agents("paused|killed"), levels=above(1)),
        figure("Held or parked", "`perennial ls` says why.", _agents("held|parked"), levels=above(1, 10)),
        figure(
            "Turns answered",
            "Of those that ended in the time range. The rest failed or were cancelled.",
            f"{answered} / {in_range(chosen(TURNS))}",
            "percentunit",
            below(0.98, 0.9),
        ),
        figure(
            "Switches in force",
            "Scopes that are paused or killed, in all tenants.",
            "sum(max by (action, scope_kind) (perennial_switches_in_force))",
            levels=above(1),
        ),
    ]


def _work() -> list[Panel]:
    return [
        stack(
            "Agents that are not idle",
            "Counted less often as the fleet grows, down to every ten minutes.",
            {"{{status}}": total(chosen("perennial_agents", 'status!="idle"'), "status")},
        ),
        stack("Turns ended", "By how.", {"{{status}}": rate(chosen(TURNS), "status")}, "ops"),
        graph(
            "Messages and steps",
            "Steps that rise while messages do not can mean agents in a loop.",
            {
                "messages": rate(chosen("perennial_messages_total")),
                "steps": rate(chosen("perennial_steps_total")),
            },
            "ops",
        ),
        stack(
            "Messages waiting",
            "Taken in from Kafka, but not yet shown to the model.",
            {"{{definition}}": total(chosen("perennial_waiting_messages"), "definition")},
        ),
    ]


def _models() -> list[Panel]:
    return [
        stack(
            "Model calls",
            "`denied` is a refused key. `rate_limited` slows agents down and fails nothing.",
            {"{{model}} {{outcome}}": rate("perennial_model_calls_total", "model, outcome")},
            "ops",
        ),
        graph(
            "Time to a whole answer",
            "Of calls that were answered.",
            {
                "{{model}} p50": quantile(0.5, "perennial_model_call_seconds_bucket", "model"),
                "{{model}} p95": quantile(0.95, "perennial_model_call_seconds_bucket", "model"),
            },
            "s",
        ),
        graph(
            "Time to first text, p95",
            "An answer that only calls tools has none.",
            {"{{model}}": quantile(0.95, "perennial_model_first_text_seconds_bucket", "model")},
            "s",
        ),
        stack(
            "Calls waiting for a rate limit",
            "For the model's `max_calls` or `tokens_per_minute`.",
            {"{{model}}": total("perennial_executor_throttled_calls", "model")},
        ),
    ]


def _tools() -> list[Panel]:
    calls = rate("perennial_tool_calls_total", "tool, outcome")
    slowest = quantile(0.95, "perennial_tool_call_seconds_bucket", "tool")
    return [
        graph("Tool calls", "The ten busiest.", {"{{tool}} {{outcome}}": f"topk(10, {calls})"}, "ops"),
        graph("Tool time, p95", "The ten slowest.", {"{{tool}}": f"topk(10, {slowest})"}, "s"),
    ]


def _supervision() -> list[Panel]:
    return [
        bars(
            "Approvals",
            "Requests, and how they ended.",
            {"{{outcome}}": count(chosen("perennial_approvals_total"), "outcome")},
        ),
        bars(
            "Switches obeyed",
            "One for each agent that a switch reached.",
            {"{{action}}": count(chosen("perennial_switches_obeyed_total"), "action")},
        ),
        bars(
            "Watchdogs",
            "Times that one acted, in all tenants.",
            {"{{watchdog}} {{action}}": count("perennial_watchdog_trips_total", "watchdog, action")},
        ),
        bars(
            "Notices sent",
            "By channel and outcome, in all tenants.",
            {"{{channel}} {{outcome}}": count("perennial_notice_deliveries_total", "channel, outcome")},
        ),
    ]
