"""How soon to start again what keeps dying."""

import time

_FIRST_SECONDS, _LONGEST_SECONDS, _FORGOTTEN_SECONDS = 0.5, 30, 60


class Backoff:
    """The first restart is at once. Each that follows within a minute waits twice as long as the last."""

    def __init__(self) -> None:
        self._delay = 0.0
        self._last = time.monotonic()

    def allows(self) -> bool:
        """Whether to try now. A yes counts as a try."""
        waited = time.monotonic() - self._last
        if waited < self._delay:
            return False
        longer = min(max(self._delay * 2, _FIRST_SECONDS), _LONGEST_SECONDS)
        self._delay, self._last = _FIRST_SECONDS if waited > _FORGOTTEN_SECONDS else longer, time.monotonic()
        return True
