"""The gateway's metrics. docs/monitoring.md describes them."""

from perennial.telemetry.metrics import Counter, Gauge, Histogram

REQUESTS = Counter(
    "gateway_requests", "Requests, by the name of their route and their status.", "route", "status"
)
LATENCY = Histogram(
    "gateway_request_seconds",
    "From a request to the start of its answer.",
    "route",
    bounds=(0.005, 0.02, 0.05, 0.1, 0.25, 1, 5, 30),
)
FOLLOWERS = Gauge("gateway_followers", "Open streams, and waits for an answer.")
FOLLOWED = Gauge("gateway_followed_agents", "Agents that they follow.")
