"""Sending signals, and what they say of an experiment's variants."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from perennial.client.compose import compose
from perennial.client.connection import Connection
from perennial.client.references import check_agent
from perennial.client.reports import Totals, VariantReport, compare
from perennial.core.errors import NotFound
from perennial.core.ids import tenant_of
from perennial.history.directory import Summary


class Signals(Connection):
    async def signal(
        self,
        agent: str,
        name: str,
        value: float = 1.0,
        *,
        text: str = "",
        data: Any = None,
        turn: str | None = None,
        draft: str | None = None,
        visitor: str | None = None,
        id: str | None = None,
        source: str | None = None,
    ) -> str:
        """Report an outcome of the agent's work. Returns its ID once Kafka has it. Sending that again is safe."""
        check_agent(agent)
        signal = {"name": name, "value": value, "turn": turn, "draft": draft, "visitor": visitor}
        message = compose(text, id, data, (), source=source, signal=signal)
        await self._deliver(agent, message)
        return message.id or ""

    async def experiments(self, *, tenant: str | None = None) -> dict[str, int]:
        """How many agents each has, by name. `tenant` counts only that tenant's agents."""
        agents = await self._assigned(self._reach.narrowed(tenant))
        return dict(sorted(Counter(each.experiment or "" for each in agents).items()))

    async def experiment(self, name: str, *, tenant: str | None = None) -> list[VariantReport]:
        """The variants that have agents, in the experiment's order. `tenant` counts only that tenant's agents."""
        self._reach.shared(check_agent(name), "experiments")
        tenant = self._reach.narrowed(tenant)
        names = {name, f"{tenant}/{name}"} if tenant else {name}
        if not (agents := [each for each in await self._assigned(tenant) if each.experiment in names]):
            raise NotFound(f"No agent is in the experiment {name}. A first message that names it makes one.")
        return report_of(agents)

    async def _assigned(self, tenant: str | None) -> list[Summary]:
        everyone = await self._summaries()
        return [each for each in everyone if each.experiment and (not tenant or tenant == tenant_of(each.id))]


def report_of(agents: Iterable[Summary]) -> list[VariantReport]:
    groups: dict[str, list[Totals]] = {}
    for each in sorted(agents, key=lambda each: (each.variant_position, each.variant or "")):
        groups.setdefault(each.variant or "", []).append(each.signals)
    return compare(groups)
