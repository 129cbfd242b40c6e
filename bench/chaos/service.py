"""Runs `perennial` or `sandboxd` on its machine's network and clock, perhaps without a safeguard."""

import ctypes
import mmap
import os
import runpy
import sys
import time
from pathlib import Path

from confluent_kafka import Message


def enter(network: Path) -> None:
    """Before any thread starts, since each has a namespace of its own."""
    with network.open("rb") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
            raise OSError(ctypes.get_errno(), f"Cannot enter {network}")


def follow(clock: Path) -> None:
    """Linux has one time of day for all namespaces, so only what Python's `time` gives is skewed."""
    with clock.open("rb") as file:
        skew = memoryview(mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)).cast("q")
    true_ns = time.time_ns
    time.time_ns = lambda: true_ns() + skew[0]
    time.time = lambda: (true_ns() + skew[0]) / 1e9


def without_fencing() -> None:
    """An owner takes its records for committed as soon as Kafka has them, whoever has claimed its partition since."""
    from perennial.log.cursor import read_stamp
    from perennial.log.writer import Writer

    read_back = Writer._read_back

    def own_only(writer: Writer[object], records: list[Message], end: int | None) -> None:
        read_back(writer, [each for each in records if read_stamp(each)[0] <= writer.epoch], end)

    Writer._read_back = own_only  # type: ignore[method-assign, assignment]


def without_deduplication() -> None:
    from perennial.executor import intake

    intake.has_seen = lambda seen, message_id: False  # type: ignore[attr-defined]


if __name__ == "__main__":
    enter(Path(os.environ["CHAOS_NETWORK"]))
    follow(Path(os.environ["CHAOS_CLOCK"]))
    if safeguard := os.environ.get("CHAOS_WITHOUT"):
        {"fencing": without_fencing, "deduplication": without_deduplication}[safeguard]()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
