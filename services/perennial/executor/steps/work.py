"""One attempt of one step, with all that it needs from the moment at which it was decided."""

from typing import NamedTuple

from perennial.core.events import Outcome, Usage
from perennial.core.state import State
from perennial.executor.definitions import Deployed
from perennial.executor.transcript import Transcript
from perennial.store import Store

Result = tuple[Outcome, Usage | None]


class Work(NamedTuple):
    """`state` is the agent's just after the intent. Only a reply or a checkpoint needs no definition.

    `heard` is how far the agent had obeyed the control topic by then.
    """

    state: State
    deployed: Deployed | None
    transcript: Transcript
    store: Store
    epoch: int = 0
    heard: int = 0
