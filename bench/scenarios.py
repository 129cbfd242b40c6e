"""The scenarios that Perennial runs beside its peers. To add one, write its measurement and list it here."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bench.workload import Figures, Load, System, latency, long_prompts, throughput, waiting


@dataclass(frozen=True)
class Scenario:
    """The fields of Load are filled into `method`, which is printed above the table, and `stub_options`."""

    measure: Callable[[System, Load], Awaitable[Figures]]
    method: str
    headline: str  # The figure by which Perennial is compared with the best peer.
    best: Callable[[list[float]], float]
    contenders: tuple[str, ...] = ("perennial", "dbos", "langgraph", "temporal", "temporal-local")
    models: tuple[str, ...] = ("in-process", "http")
    stub_options: str = ""


SCENARIOS = {
    "throughput": Scenario(
        throughput,
        "{agents} agents run 11-step turns, each with a fresh history, for {window} s after a warm-up.",
        headline="steps/s",
        best=max,
    ),
    "latency": Scenario(
        latency,
        "From a message to its first model call: {samples} turns, one at a time, after a warm-up.",
        headline="p50 ms",
        best=min,
    ),
    "long-prompts": Scenario(
        long_prompts,
        "20 agents run turns of 126 model calls, for {window} s after a warm-up. Perennial streams each "
        "answer in 200 chunks, and the peer gets it whole.",
        headline="calls/s",
        best=max,
        contenders=("perennial", "dbos"),
        models=("http",),
        stub_options="--chunks=200",
    ),
    "waiting": Scenario(
        waiting,
        "Resident memory while {waiting:,} turns, each with {results} tool results, wait for the model.",
        headline="MB",
        best=min,
        contenders=("perennial", "langgraph"),  # DBOS, as tuned here, would need a thread for each turn.
        models=("http",),
        stub_options="--hold-at={results}",
    ),
}
