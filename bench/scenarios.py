"""The named scenarios. To add one, write its measurement and give it a line in SCENARIOS."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bench.workload import Figures, Load, Turn, latency, throughput


@dataclass(frozen=True)
class Scenario:
    measure: Callable[[Turn, Load], Awaitable[Figures]]
    method: str  # Printed above the table, with the fields of Load filled in.
    headline: str  # The figure by which Perennial is compared with the best peer.
    best: Callable[[list[float]], float]
    models: tuple[str, ...] = ("in-process", "http")
    stub_options: tuple[str, ...] = ()


SCENARIOS = {
    "throughput": Scenario(
        throughput,
        "{agents} agents run 11-step turns, each with a fresh history, for {window} s after {warmup} s.",
        headline="steps/s",
        best=max,
    ),
    "latency": Scenario(
        latency,
        "From a message to its first model call: {samples} turns, one at a time, after {warmup} s.",
        headline="p50 ms",
        best=min,
    ),
}
