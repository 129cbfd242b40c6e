"""The definitions that this process has loaded, and which of them an agent gets."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from perennial.authoring.agent import Agent
from perennial.authoring.model import Model
from perennial.core.decide import Missing
from perennial.core.definition import Definition
from perennial.core.errors import PerennialError
from perennial.core.events import Limit
from perennial.core.ids import name_of, tenant_of
from perennial.core.messages import Declared
from perennial.core.state import State
from perennial.core.worst_case import how_to_price
from perennial.models.prices import Price, context_window


class Deployed(NamedTuple):
    """A definition for `decide`, with the code and the endpoints that its steps need."""

    definition: Definition
    agent: Agent
    models: Mapping[str, Model]


class Definitions:
    """`catalog` is the operator's model profiles, by name."""

    def __init__(
        self, agents: Iterable[Agent], catalog: Mapping[str, Model], default: str | None = None
    ) -> None:
        self.agents = {agent.name: agent for agent in agents}
        self._catalog = catalog
        self._default = default or (name_of(next(iter(self.agents))) if len(self.agents) == 1 else None)
        self._deploy = lru_cache(maxsize=1000)(self._deploy_uncached)
        for agent in self.agents.values():
            if any(limit.meter == "usd" for limit in agent.limits) and (unpriced := self._unpriced(agent)):
                raise PerennialError(f"The definition {agent.name} is refused. {how_to_price(unpriced[0])}")

    def declarations(self) -> list[Declared]:
        """The first call can take a second, to load the list of prices."""
        return [
            Declared(definition=agent.name, limits=agent.limits, unpriced=self._unpriced(agent))
            for agent in self.agents.values()
        ]

    def resolve(self, state: State) -> Deployed | Missing:
        """A tenant's own definition comes before the shared one of the same name, until one has been recorded."""
        if state.definition and state.digest:
            agent = self.agents.get(state.definition)
        elif state.definition:
            agent = self._find(state.agent, state.definition)
        else:
            agent = self._find(state.agent, name_of(state.agent)) or self._find(state.agent, self._default)
        if agent:
            return self._deploy(agent, state.model)
        if state.definition:
            return Missing(
                f"The definition {state.definition} is not loaded. Deploy an executor that has it."
            )
        return Missing(
            "No message has named a definition, and there is no default. Send one with `definition`."
        )

    def _unpriced(self, agent: Agent) -> tuple[str, ...]:
        definition = self._deploy(agent, None).definition
        return tuple(profile.name for profile in definition.profiles if not definition.rates(profile.name))

    def _limits_of(self, agent_id: str, name: str) -> tuple[Limit, ...] | None:
        return agent.limits if (agent := self._find(agent_id, name)) else None

    def _find(self, agent_id: str, name: str | None) -> Agent | None:
        return self.agents.get(f"{tenant_of(agent_id)}/{name}") or self.agents.get(name or "")

    def _deploy_uncached(self, agent: Agent, override: str | None) -> Deployed:
        own = [
            each if isinstance(each, Model) else self._catalog.get(each) or Model(each)
            for each in agent.models
        ]
        models = {model.name: model for model in own}
        if override:
            first = models.get(override) or self._catalog.get(override) or Model(override)
            models = {first.name: first} | {model.name: model for model in own[1:]}
        profiles = tuple(model.profile for model in models.values())
        rates = cache(lambda name: Price.of(models[name]).highest())
        definition = Definition(
            agent.recorded,
            agent.policies,
            profiles,
            agent.model_attempts,
            bool(agent.computer),
            agent.limits,
            rates,
            cache(lambda name: context_window(models[name])),
            agent.schedules,
            agent.team,
            self._limits_of,
        )
        return Deployed(definition, agent, models)
