"""Named phases of a checkpoint or an erasure, at which a test can have sandboxd killed: `SANDBOXD_CRASH_AT=frozen`."""

import os
import signal

_PLACE = os.environ.get("SANDBOXD_CRASH_AT")


def reach(place: str) -> None:
    if place == _PLACE:
        os.kill(os.getpid(), signal.SIGKILL)
