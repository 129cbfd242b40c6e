"""Metrics as plain numbers, which become Prometheus's only when it scrapes.

prometheus_client's own take a lock and check their labels at each use. These are for the event loop's thread alone.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any, ClassVar, Generic, TypeVar

# Users choose the values of these labels. Past the first so many, or past a metric's last series, they are OTHER.
MAX_VALUES = {"tenant": 200, "definition": 200, "model": 50, "tool": 200}
MAX_SERIES = 2000
OTHER, NONE = "other", "none"

FAMILIES: list["Family[Any]"] = []

Labels = tuple[str, ...]
Sample = tuple[str, dict[str, str], float]
S = TypeVar("S", "Number", "Buckets")

_values: dict[str, set[str]] = {label: set() for label in MAX_VALUES}


class Number:
    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value = 0.0

    def add(self, amount: float = 1) -> None:
        self.value += amount


class Buckets:
    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds, self.counts, self.sum = bounds, [0] * len(bounds), 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += value


class Family(Generic[S]):
    """`series` is by the values of `labels`. A series begins when it is first looked up."""

    kind: ClassVar[str]

    def __init__(self, name: str, help: str, *labels: str) -> None:
        self.name, self.help, self.labels = f"perennial_{name}", help, labels
        self.series: dict[Labels, S] = {}
        FAMILIES.append(self)

    def of(self, *values: str) -> S:
        return self.series.get(values) or self._begin(values)

    def samples(self) -> Iterator[Sample]:
        for values, series in self.series.items():
            labels = dict(zip(self.labels, values, strict=True))
            for suffix, more, value in self._samples(series):
                yield self.name + suffix, labels | more, value

    def _begin(self, values: Labels) -> S:
        capped = tuple(map(_capped, self.labels, values))
        if capped not in self.series and len(self.series) >= MAX_SERIES:
            capped = tuple(
                OTHER if label in MAX_VALUES else each
                for label, each in zip(self.labels, values, strict=True)
            )
        return self.series.get(capped) or self.series.setdefault(capped, self._new())

    def _new(self) -> S:
        raise NotImplementedError

    def _samples(self, series: S) -> Iterator[Sample]:
        raise NotImplementedError


class Counter(Family[Number]):
    kind = "counter"

    def _new(self) -> Number:
        return Number()

    def _samples(self, series: Number) -> Iterator[Sample]:
        yield "_total", {}, series.value


class Gauge(Family[Number]):
    """With a `source`, it is read at each scrape."""

    kind = "gauge"
    source: Callable[[], float | Mapping[Labels, float]] | None = None

    def show(self, found: float | Mapping[Labels, float]) -> None:
        """Replace every series, so that what has gone is no longer shown."""
        self.series = {}
        for values, value in found.items() if isinstance(found, Mapping) else [((), found)]:
            self.of(*values).add(value)

    def samples(self) -> Iterator[Sample]:
        if self.source:
            self.show(self.source())
        return super().samples()

    def _new(self) -> Number:
        return Number()

    def _samples(self, series: Number) -> Iterator[Sample]:
        yield "", {}, series.value


class Histogram(Family[Buckets]):
    kind = "histogram"

    def __init__(self, name: str, help: str, *labels: str, bounds: tuple[float, ...]) -> None:
        self._bounds = (*bounds, float("inf"))
        super().__init__(name, help, *labels)

    def _new(self) -> Buckets:
        return Buckets(self._bounds)

    def _samples(self, series: Buckets) -> Iterator[Sample]:
        for bound, count in zip(series.bounds, accumulate(series.counts), strict=True):
            yield "_bucket", {"le": f"{bound:g}".replace("inf", "+Inf")}, count
        yield "_count", {}, sum(series.counts)
        yield "_sum", {}, series.sum


def lags(ends: Mapping[int, int], read: Mapping[int, int]) -> dict[Labels, float]:
    """For a gauge by partition: how far each offset in `read` is from its end."""
    return {(str(number),): max(ends.get(number, 0) - offset, 0) for number, offset in read.items()}


def _capped(label: str, value: str) -> str:
    if (known := _values.get(label)) is None or value in known:
        return value
    if len(known) >= MAX_VALUES[label]:
        return OTHER
    known.add(value)
    return value
