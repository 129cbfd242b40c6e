"""Named places between two writes, at which a test can have the process killed.

`PERENNIAL_CRASH_AT=appended:tool_started` kills it the first time that it gets there, and
`PERENNIAL_CRASH_AT=appended:tool_started#3` the third time.
"""

import os
import signal
from collections.abc import Callable
from itertools import count

_where, _, _visit = os.environ.get("PERENNIAL_CRASH_AT", "").partition("#")
_place, _, _detail = _where.partition(":")
_visits = count(1)


def reach(place: str, detail: str = "", last_act: Callable[[], object] | None = None) -> None:
    if place == _place and _detail in ("", detail) and next(_visits) == int(_visit or 1):
        if last_act:
            last_act()
        os.kill(os.getpid(), signal.SIGKILL)
