"""Which other agents an agent may work with."""

from collections.abc import Sequence

from perennial.core.builtins.team import MAX_AWAITED
from perennial.core.definition import TeamPolicy
from perennial.core.errors import PerennialError
from perennial.core.ids import check_agent

MAX_DEPTH = 8


class Team:
    """`spawn` names definitions, and `message` agents, by name or by a pattern such as `reviewer-*`.

    `forks` is how many copies of itself it may make at once. An agent that is `depth` generations down has no children.
    """

    def __init__(
        self, *, spawn: Sequence[str] = (), message: Sequence[str] = (), forks: int = 0, depth: int = 2
    ) -> None:
        spawn, message = ([each] if isinstance(each, str) else each for each in (spawn, message))
        if foreign := [name for name in (*spawn, *message) if "/" in name]:
            raise PerennialError(
                f"A team stays within its agent's tenant, so write {foreign[0]!r} without one."
            )
        try:
            for name in spawn:
                check_agent(name, "definition name")
        except ValueError as error:
            raise PerennialError(str(error)) from None
        if not (type(forks) is int and 0 <= forks <= MAX_AWAITED and depth in range(1, MAX_DEPTH + 1)):
            raise PerennialError(
                f"A team's `forks` is from 0 to {MAX_AWAITED}, and its `depth` from 1 to {MAX_DEPTH}."
            )
        self._policy = TeamPolicy(tuple(spawn), tuple(message), forks, depth)
