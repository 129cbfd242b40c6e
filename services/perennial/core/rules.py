"""What the control topic adds up to: the switches, budgets and documents that operators have set.

Only the latest record of each key counts, so compaction changes nothing.
"""

from collections.abc import Iterable

from perennial.core.events import Limit, Switch
from perennial.core.ids import tenant_of
from perennial.core.messages import Applied, Declared
from perennial.core.owners import Owner, owner_of
from perennial.core.scopes import scopes_obeyed, scopes_of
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
        self.applied: dict[Owner, Applied] = {}
        self.owned: dict[Owner, dict[bytes, Applied | Switch | Limit]] = {}  # All that each document has set.
        self.documented = 0  # `heard` as of the last change to a definition or a trigger.
        self.changed: dict[str, int] = {}  # For each scope, `heard` as of its last change.
        self.switched = 0  # `heard` as of the last change to any switch.
        self._scopes: dict[bytes, str] = {}

    def apply(self, offset: int, key: bytes, entry: object) -> None:
        """Any entry, or None for a tombstone, replaces what its key held."""
        self.heard = offset + 1
        self.declared.pop(key, None)
        if owner := owner_of(key):
            self._own(owner, key, entry)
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
        scopes = scopes_obeyed(state.agent, state.definition, state.ancestors, state.guardians)
        return sorted(
            each for scope in scopes if scope in self.switches for each in self.switches[scope].values()
        )

    def limits_on(self, state: State) -> list[Limit]:
        scopes = scopes_of(state.agent, state.definition, state.ancestors)
        return [each for scope in scopes if scope in self.limits for each in self.limits[scope].values()]

    def overriding(self, scopes: Iterable[str]) -> list[Limit]:
        """The limits that replace a definition's own. A tenant's document only adds, so that it loosens nothing."""
        return [
            limit
            for scope in scopes
            if scope in self.limits
            for key, limit in self.limits[scope].items()
            if not ((owner := owner_of(key)) and tenant_of(owner.name))
        ]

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

    def _own(self, owner: Owner, key: bytes, entry: object) -> None:
        entries = self.owned.setdefault(owner, {})
        if isinstance(entries.pop(key, None), Applied):
            del self.applied[owner]
        if isinstance(entry, Applied | Switch | Limit):
            entries[key] = entry
        if isinstance(entry, Applied):
            self.applied[owner] = entry
        if not entries:
            del self.owned[owner]
        if owner.kind in ("AgentDefinition", "Trigger"):
            self.documented = self.heard

    def _touch(self, scope: str) -> None:
        self.changed.pop(scope, None)
        self.changed[scope] = self.heard


def strictest(thrown: list[Thrown]) -> Switch | None:
    """A pause or a kill is in force until a later resume of its own scope, by someone who may lift it."""
    found, resumed = None, set()
    for _, switch in reversed(thrown):
        if switch.action == "resume":
            resumed.add((switch.scope, switch.by_tenant))
        elif switch.action in _STRICTNESS and not _is_lifted(switch, resumed):
            found = switch if not found or _STRICTNESS[switch.action] > _STRICTNESS[found.action] else found
    return found


def _is_lifted(switch: Switch, resumed: set[tuple[str, bool]]) -> bool:
    if switch.standing:
        return False
    tenant_may = switch.by_tenant or switch.by.startswith("watchdog:")
    return (switch.scope, False) in resumed or (tenant_may and (switch.scope, True) in resumed)
