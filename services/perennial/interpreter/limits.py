"""What a script may use, and the guide that tells the model so."""

MAX_WORKERS = 4
MAX_SECONDS = 10.0
# By the wall clock, so it allows for a machine that gives the worker a small share of a processor.
HUNG_SECONDS = 120.0
MAX_CODE_BYTES = 200_000
MAX_MEMORY_BYTES = 64_000_000
MAX_SNAPSHOT_BYTES = 8_000_000
MAX_OUTPUT_BYTES = 1_000_000
MAX_CALLS = 1000
MAX_REQUESTS = 32
MAX_REQUEST_BYTES = 490_000
MAX_NESTING = 64

GUIDE = f"""\
Run a Python script that calls your other tools. Use it to loop, filter or combine, so that only what you need \
comes back: what the script prints, then the value of its last expression.

Each tool is an async function, with `_` for any `-` in its name: `row = await look_up(key="a")`. Use `await` at \
the top level. A call that is not awaited does not run. `await asyncio.gather(*calls)` runs calls in parallel, \
{MAX_REQUESTS} at a time. Arguments must be JSON values. A result that is a JSON object or array arrives as a dict \
or list, and any other as a str, unless its tool is typed to return a number, a bool or None. \
A call that fails or is rejected raises RuntimeError. `gather` has no \
`return_exceptions`, so catch errors in an async function of your own. An error undoes no earlier call.

This is a subset of Python: no `yield`, no subclasses of built-in types or exceptions, no packages. `json` and \
`asyncio` (without locks, semaphores or time-outs) are already imported. You can import re, math, datetime, \
collections, itertools, functools, statistics, decimal, random, csv, base64 and dataclasses. There are no files, \
network, environment or sleep. The clock moves only across tool calls. Nothing is kept from one script to the next.

Limits: {MAX_SECONDS:g} s of computing, {MAX_MEMORY_BYTES // 10**6} MB of memory, \
{MAX_SNAPSHOT_BYTES // 10**6} MB of data held across a call, {MAX_OUTPUT_BYTES // 10**6} MB of output, \
{MAX_CALLS:,} calls, {MAX_REQUEST_BYTES // 1000} KB of arguments in a call."""
