"""How full the budgets of the fleet, its tenants and its definitions are. An agent's or a tree's is never shown."""

from perennial.core.errors import Unavailable
from perennial.core.events import Limit
from perennial.core.rules import Rules
from perennial.ledger.balances import Balances
from perennial.tasks import now_ms
from perennial.telemetry.metrics import Gauge, Labels

# Of more than this, the fullest are shown.
MAX_BUDGETS = 500

_WHICH = "scope", "meter", "per"

OPEN = Gauge("budgets_open", "1 if steps can reserve against shared budgets, and 0 while those fail closed.")
LIMIT = Gauge("budget_limit", "A budget's limit, in the unit of its meter.", *_WHICH)
SPENT = Gauge("budget_spent", "What is spent of a budget in its current window.", *_WHICH)
HELD = Gauge("budget_held", "What steps under way have reserved of a budget.", *_WHICH)


async def look(balances: Balances, rules: Rules) -> None:
    limits = _shared_limits(rules)
    scopes = list({limit.scope for limit in limits.values()})
    try:
        found = dict(zip(scopes, await balances.read(scopes), strict=True))
    except Unavailable:
        OPEN.show(0)
        LIMIT.show({key: limits[key].amount for key in list(limits)[:MAX_BUDGETS]})
        raise
    now = now_ms()
    spent = {key: getattr(found[each.scope].spent(each.per, now), each.meter) for key, each in limits.items()}
    held = {key: getattr(found[each.scope].held, each.meter) for key, each in limits.items()}

    def share(key: Labels) -> float:
        return (spent[key] + held[key]) / limits[key].amount if limits[key].amount else 1

    fullest = sorted(limits, key=share, reverse=True)[:MAX_BUDGETS]
    OPEN.show(balances.is_open)
    LIMIT.show({key: limits[key].amount for key in fullest})
    SPENT.show({key: spent[key] for key in fullest})
    HELD.show({key: held[key] for key in fullest})


def _shared_limits(rules: Rules) -> dict[Labels, Limit]:
    """An operator's limit replaces a definition's own, and a tenant's only adds one. Of several, the lowest binds."""
    declared = [
        limit.model_copy(update={"scope": f"definition:{each.definition}"})
        for each in rules.declared.values()
        for limit in each.limits
        if limit.scope == "definition"
    ]
    replaced = set(map(_labels, rules.overriding(rules.limits)))
    binding = [limit for limit in declared if _labels(limit) not in replaced]
    binding += [limit for limits in rules.limits.values() for limit in limits.values()]
    return {
        _labels(limit): limit
        for limit in sorted(binding, key=lambda limit: -limit.amount)
        if limit.per != "turn" and limit.scope.partition(":")[0] in ("fleet", "tenant", "definition")
    }


def _labels(limit: Limit) -> Labels:
    return limit.scope, limit.meter, limit.per
