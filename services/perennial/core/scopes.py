"""The sets of agents that a switch or a budget is for.

agent:ada         one agent                  definition:payments   all that are made from it
tree:ada          it and its descendants     tenant:acme           fleet

The ledger also has `team:ada`, for it and the children that work for it. That is where ada's own budgets apply.
"""

from collections.abc import Iterable, Sequence

from perennial.core.ids import check_agent, tenant_of

FLEET = "fleet"
# An agent remembers the root of its tree, and its nearest ancestors up to this many in all.
MAX_ANCESTORS = 64


def check_scope(scope: str) -> str:
    kind, _, name = scope.partition(":")
    if kind == "tenant" and name:
        check_agent(f"{name}/name", "tenant and name")
    elif kind in ("agent", "tree", "definition"):
        check_agent(name, "definition name" if kind == "definition" else "agent ID")
    elif scope != FLEET:
        raise ValueError(
            f"{scope[:200]!r} is not a scope. Write agent:ID, tree:ID, definition:NAME, tenant:NAME or fleet."
        )
    return scope


def scopes_of(agent: str, definition: str | None, ancestors: Sequence[str]) -> list[str]:
    """Every scope that the agent is in, with its own first."""
    scopes = [f"agent:{agent}", f"tree:{agent}", FLEET]
    if ancestors:
        scopes += [f"tree:{ancestor}" for ancestor in ancestors]
    if definition:
        scopes.append(f"definition:{definition}")
    if tenant := tenant_of(agent):
        scopes.append(f"tenant:{tenant}")
        if definition and "/" not in definition:  # The tenant's share of a shared definition.
            scopes.append(f"definition:{tenant}/{definition}")
    return scopes


def scopes_obeyed(
    agent: str, definition: str | None, ancestors: Sequence[str], guardians: Iterable[Sequence[str]]
) -> set[str]:
    """A child also obeys the switches of those that it works for."""
    scopes = set(scopes_of(agent, definition, ancestors))
    for guardian, its_definition in guardians:
        scopes.update(scopes_of(guardian, its_definition, ()))
    return scopes


def descend(ancestors: tuple[str, ...], parent: str) -> tuple[str, ...]:
    """The ancestors of a child of `parent`, root first."""
    line = (*ancestors, parent)
    return line[:1] + line[1:][1 - MAX_ANCESTORS :]
