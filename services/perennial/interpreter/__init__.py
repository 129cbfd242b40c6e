"""Runs a model's Python script a leg at a time. A leg ends when the script can only wait for its tools."""

from perennial.interpreter.limits import (
    GUIDE,
    HUNG_SECONDS,
    MAX_CALLS,
    MAX_CODE_BYTES,
    MAX_MEMORY_BYTES,
    MAX_NESTING,
    MAX_OUTPUT_BYTES,
    MAX_REQUEST_BYTES,
    MAX_REQUESTS,
    MAX_SECONDS,
    MAX_SNAPSHOT_BYTES,
    MAX_WORKERS,
)
from perennial.interpreter.outcomes import Finished, Request, Result, Suspended
from perennial.interpreter.pool import Interpreter

__all__ = [
    "GUIDE",
    "HUNG_SECONDS",
    "MAX_CALLS",
    "MAX_CODE_BYTES",
    "MAX_MEMORY_BYTES",
    "MAX_NESTING",
    "MAX_OUTPUT_BYTES",
    "MAX_REQUESTS",
    "MAX_REQUEST_BYTES",
    "MAX_SECONDS",
    "MAX_SNAPSHOT_BYTES",
    "MAX_WORKERS",
    "Finished",
    "Interpreter",
    "Request",
    "Result",
    "Suspended",
]
