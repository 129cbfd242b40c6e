import pytest

from perennial.telemetry import metrics


@pytest.fixture
def fresh_metrics(monkeypatch):
    """Other tests in this process count too, and use up the labels' values."""
    monkeypatch.setattr(metrics, "_values", {label: set() for label in metrics.MAX_VALUES})
    known = list(metrics.FAMILIES)
    for family in known:
        monkeypatch.setattr(family, "series", {})
    yield
    metrics.FAMILIES[:] = [each for each in metrics.FAMILIES if each in known or "_test_" not in each.name]
