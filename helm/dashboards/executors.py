"""Are the executors and the supervisor keeping up with Kafka?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .layout import dashboard
from .panels import Panel, above, bars, below, figure, graph, stack
from .queries import count, in_range, quantile, rate, total

FILTERS = {"executor": "label_values(perennial_executor_partitions, instance)"}
EACH = "{{instance}}"


def build() -> Dashboard:
    rows = {"Now": _now(), "Kafka": _kafka(), "Load": _load(), "Processes": _processes()}
    return dashboard("Executors and Kafka lag", __doc__, FILTERS, rows)


def _chosen(metric: str) -> str:
    return f'{metric}{{instance=~"$executor"}}'


def _of_executors(query: str) -> str:
    """Every service has the `process_` metrics."""
    return f"{query} and on (job, instance) {_chosen('perennial_executor_partitions')}"


def _now() -> list[Panel]:
    def share_of_partitions(title: str, about: str, metric: str) -> Panel:
        return figure(
            title, about, f"sum({metric}) / max(perennial_partitions)", "percentunit", below(1, 0.99)
        )

    return [
        figure("Executors", "That Prometheus can reach.", "count(perennial_executor_partitions)"),
        share_of_partitions(
            "Partitions served", "The agents of the rest stand still.", "perennial_executor_partitions"
        ),
        share_of_partitions(
            "Partitions in the ledger", "That a supervisor keeps.", "perennial_ledger_partitions"
        ),
        figure(
            "Inbox lag",
            "Records that no executor has taken in. The supervisor measures it, so it shows with no executor up.",
            "sum(max by (partition) (perennial_inbox_lag_records))",
            levels=above(1000, 100_000),
        ),
        figure(
            "Ledger lag",
            "Trajectory records that the supervisor has yet to read.",
            "sum(max by (partition) (perennial_ledger_lag_records))",
            levels=above(5000, 50_000),
        ),
        figure(
            "Dead letters",
            "Records that were set aside in the time range.",
            in_range("perennial_dead_letters_total"),
            levels=above(0.5),
        ).decimals(0),
    ]


def _kafka() -> list[Panel]:
    return [
        stack(
            "Inbox lag by partition",
            "One partition far above the rest has a flooded agent, or no owner.",
            {"{{partition}}": "max by (partition) (perennial_inbox_lag_records)"},
        ),
        graph(
            "Wait in the inbox, p95",
            "From Kafka's timestamp to being taken in.",
            {EACH: quantile(0.95, _chosen("perennial_inbox_wait_seconds_bucket"), "instance")},
            "s",
        ),
        graph(
            "Commit time, p99",
            "From an event to reading it back from Kafka. Every step waits for one.",
            {EACH: quantile(0.99, _chosen("perennial_commit_seconds_bucket"), "instance")},
            "s",
            above(0.25, 1),
        ),
        stack(
            "Ledger lag by partition",
            "Watchdogs and notices are late by this much.",
            {"{{partition}}": "max by (partition) (perennial_ledger_lag_records)"},
        ),
    ]


def _load() -> list[Panel]:
    return [
        stack(
            "Steps",
            "Attempts, by kind and outcome.",
            {"{{kind}} {{outcome}}": rate(_chosen("perennial_executor_steps_total"), "kind, outcome")},
            "ops",
        ),
        graph(
            "Open steps",
            "As a share of PERENNIAL_MAX_STEPS, at which no new turn starts.",
            {EACH: f"{_chosen('perennial_executor_open_steps')} / perennial_executor_max_steps"},
            "percentunit",
            above(0.8, 1),
        ),
        graph(
            "Backlog",
            "Agents that wait for room, and the inbox of the executor's own partitions.",
            {
                "{{instance}} agents": _chosen("perennial_executor_queued_agents"),
                "{{instance}} records": total(_chosen("perennial_executor_inbox_lag_records"), "instance"),
            },
        ),
        graph(
            "Event loop lag, p99",
            "High with CPU to spare means that an async tool blocks.",
            {EACH: quantile(0.99, _chosen("perennial_event_loop_lag_seconds_bucket"), "instance")},
            "s",
            above(0.1, 0.5),
        ),
    ]


def _processes() -> list[Panel]:
    return [
        graph(
            "CPU",
            "An executor's agents share one core.",
            {EACH: _of_executors("rate(process_cpu_seconds_total[$__rate_interval])")},
            "percentunit",
            above(0.8),
        ),
        graph("Memory", "Resident.", {EACH: _of_executors("process_resident_memory_bytes")}, "bytes"),
        stack(
            "Agents in memory", "At work, or lately.", {EACH: _chosen("perennial_executor_resident_agents")}
        ),
        bars(
            "Partition changes",
            "A deploy claims and hands over. `lost` means that another executor took it, or that Kafka failed.",
            {"{{change}}": count(_chosen("perennial_partition_changes_total"), "change")},
        ),
    ]
