"""The pieces of PromQL that the dashboards share."""

# The dashboard's filters, for a metric that has these labels.
CHOSEN = 'tenant=~"$tenant", definition=~"$definition"'


def rate(counter: str, by: str = "") -> str:
    return total(f"rate({counter}[$__rate_interval])", by)


def count(counter: str, by: str = "") -> str:
    """For what is rare: how many since the graph's last point."""
    return total(f"increase({counter}[$__interval])", by)


def in_range(counter: str, by: str = "") -> str:
    return total(f"increase({counter}[$__range])", by)


def quantile(share: float, buckets: str, by: str = "") -> str:
    return f"histogram_quantile({share}, {rate(buckets, f'{by}, le' if by else 'le')})"


def total(query: str, by: str = "") -> str:
    return f"sum by ({by}) ({query})" if by else f"sum({query})"


def chosen(metric: str, also: str = "") -> str:
    return f"{metric}{{{CHOSEN}, {also}}}" if also else f"{metric}{{{CHOSEN}}}"
