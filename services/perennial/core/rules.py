"""What the control topic adds up to: the switches and the budgets that operators have set.

Only the latest record of each key counts, so compaction changes nothing.
"""

from perennial.core.events import Limit, Switch
from perennial.core.messages import Declared
from perennial.core.scopes import scopes_above, scopes_of
from perennial.core.state import State

_STRICTNESS = {"pause": 1, "kill": 2}

# A switch with its place on the topic: the offset after it.
Thrown = tuple[int, Switch]


class Rules:
    """`heard` is the offset that comes next. `switches` and `limits` are by scope, and then by key."""

    def __init__(self) -> None:
        self.heard = 0
        self.switches: dict[str, dict[bytes, Thrown]] = {}
        self.limits: dict[str, dict[bytes, Limit]] = {}
        self.declared: dict[bytes, Declared] = {}
        self.changed: dict[str, int] = {}  # For each scope, `heard` as of its last change.
        self.switched = 0  # `heard` as of the last change to any switch.
        self._scopes: dict[bytes, str] = {}

    def apply(self, offset: int, key: bytes, entry: object) -> None:
        """Any entry, or None for a tombstone, replaces what its key held."""
        self.heard = offset + 1
        self.declared.pop(key, None)
        if scope := self._scopes.pop(key, None):
            self._touch(scope)
            self.switched = self.heard if key in self.switches.get(scope, ()) else self.switched
            for table in self.switches, self.limits:
                if table.get(scope, {}).pop(key, None) and not table[scope]:
                    del table[scope]
        if isinstance(entry, Switch):
            self.switches.setdefault(entry.scope, {})[key] = self.heard, entry
            self.switched = self.heard
        elif isinstance(entry, Limit):
            self.limits.setdefault(entry.scope, {})[key] = entry
        elif isinstance(entry, Declared):
            self.declared[key] = entry
        if isinstance(entry, Switch | Limit):
            self._scopes[key] = entry.scope
            self._touch(entry.scope)

    def thrown_at(self, state: State) -> list[Thrown]:
        """The switches of all the agent's scopes, oldest first."""
        scopes = scopes_of(state.agent, state.definition, state.ancestors)
        if state.guardians:
            scopes = list({*scopes, *scopes_above(state.guardians)})
        return sorted(
            each for scope in scopes if scope in self.switches for each in self.switches[scope].values()
        )

    def limits_on(self, state: State) -> list[Limit]:
        scopes = scopes_of(state.agent, state.definition, state.ancestors)
        return [each for scope in scopes if scope in self.limits for each in self.limits[scope].values()]

    def in_force(self) -> list[Switch]:
        """For each scope that is stopped, the switch that stops it."""
        return [stop for each in self.switches.values() if (stop := strictest(sorted(each.values())))]

    def changed_since(self, heard: int) -> list[str]:
        scopes = []
        for scope, at in reversed(self.changed.items()):
            if at <= heard:
                break
            scopes.append(scope)
        return scopes

    def _touch(self, scope: str) -> None:
        self.changed.pop(scope, None)
        self.changed[scope] = self.heard


def strictest(thrown: list[Thrown]) -> Switch | None:
    """A pause or a kill is in force until a later resume of its own scope, by someone who may lift it."""
    found, resumed = None, set()
    for _, switch in reversed(thrown):
        if switch.action == "resume":
            resumed.add((switch.scope, switch.by_tenant))
        elif switch.action in _STRICTNESS and (switch.scope, False) not in resumed:
            if (switch.scope, True) in resumed and (switch.by_tenant or switch.by.startswith("watchdog:")):
                continue
            found = switch if not found or _STRICTNESS[switch.action] > _STRICTNESS[found.action] else found
    return found
