"""What a tenant reaches. Each verdict follows from the name alone, so it says nothing of what exists."""

from perennial.client.budgets import Standing
from perennial.client.errors import Forbidden
from perennial.client.references import check_agent
from perennial.core.errors import NotFound, PerennialError
from perennial.core.ids import tenant_of
from perennial.core.scopes import FLEET, check_scope


class Reach:
    """With no tenant it reaches everything."""

    def __init__(self, tenant: str | None) -> None:
        self.tenant = tenant

    def agent(self, agent: str) -> str:
        if not self.has_agent(check_agent(agent)):
            raise NotFound(f"This token reaches only agents whose IDs start with {self.tenant}/.")
        return agent

    def scope(self, scope: str) -> str:
        try:
            check_scope(scope)
        except ValueError as error:
            raise PerennialError(str(error)) from None
        if not self.has_scope(scope):
            raise Forbidden(
                f"This token reaches only tenant:{self.tenant}, and the agents, trees and definitions "
                f"whose names start with {self.tenant}/."
            )
        return scope

    def narrowed(self, tenant: str | None) -> str | None:
        """The tenant that is asked for, or else its own."""
        if tenant is not None:
            self.scope(f"tenant:{tenant}")
        return tenant or self.tenant

    def reply_to(self, topic: str | None, replies: str) -> None:
        if self.tenant and topic not in (None, own := f"{replies}.{self.tenant}"):
            raise Forbidden(f"With this token, `reply_to` can only be {own}.")

    def shared(self, name: str, kinds: str) -> str:
        """A tenant uses its own harnesses and experiments, and those of no tenant."""
        if not self.can_use(name):
            raise NotFound(f"This token reaches only shared {kinds}, and those of {self.tenant}.")
        return name

    def own(self, name: str, kinds: str) -> str:
        """It changes only its own."""
        if not self.has_agent(self.shared(name, kinds)):
            raise Forbidden(f"This token changes only {kinds} whose names start with {self.tenant}/.")
        return name

    def has_agent(self, agent: str) -> bool:
        return not self.tenant or agent.startswith(f"{self.tenant}/")

    def has_scope(self, scope: str) -> bool:
        kind, _, name = scope.partition(":")
        return not self.tenant or self.tenant == (name if kind == "tenant" else tenant_of(name))

    def can_use(self, definition: str) -> bool:
        return not self.tenant or tenant_of(definition) in ("", self.tenant)

    def is_under(self, scope: str) -> bool:
        """Whether a switch for this scope can stop its agents."""
        kind, _, name = scope.partition(":")
        return self.has_scope(scope) or scope == FLEET or (kind == "definition" and self.can_use(name))

    def sees(self, budget: Standing) -> bool:
        """Not one that it shares with other tenants, whose spending it would show."""
        is_each = budget.scope in ("agent", "tree") and self.can_use(budget.definition or "")
        return is_each or self.has_scope(budget.scope)
