"""An agent's definition, as its author writes it."""

from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

from perennial.authoring.budget import Budget
from perennial.authoring.builtins import offers
from perennial.authoring.computer import Computer
from perennial.authoring.mcp import MCP
from perennial.authoring.model import Model
from perennial.authoring.schedule import Schedule
from perennial.authoring.team import Team
from perennial.authoring.tool import Tool, tool
from perennial.core.definition import TeamPolicy
from perennial.core.errors import PerennialError
from perennial.core.events import DefinitionChanged, ToolSchema
from perennial.core.ids import check_agent
from perennial.core.text import clean

# The instructions and the tools' schemas go into one event.
MAX_DEFINITION_BYTES = 800_000
MAX_SCHEDULES = 20


class Agent:
    """Any number of agents can be made from one definition, each by a first message to a new ID.

    A name such as `acme/payments` is for the tenant acme only. `fallbacks` are tried in order when
    `model` fails, and a turn fails after `model_attempts` rounds of errors from all of them.
    A `computer`, such as `web-app`, brings its tools along, except for those that `tools` has by the same name.
    With no `budget`, a turn pauses after 1,000 steps.

    `timers`, `memory`, `team`, `channel` and `code_mode` each bring built-in tools. A `channel` is `webhook(url)`,
    or a function of `text`, and perhaps `asks: bool` and the `Context`.
    """

    def __init__(
        self,
        name: str,
        *,
        model: str | Model,
        instructions: str = "",
        tools: Sequence[Callable[..., Any] | MCP] = (),
        computer: str | Computer | None = None,
        budget: Budget | Sequence[Budget] = (),
        schedules: Sequence[Schedule] = (),
        timers: bool = False,
        memory: bool = False,
        team: Team | None = None,
        channel: Callable[..., Any] | None = None,
        code_mode: bool = False,
        fallbacks: Sequence[str | Model] = (),
        model_attempts: int = 10,
    ) -> None:
        try:
            self.name = check_agent(name, "definition name")
        except ValueError as error:
            raise PerennialError(str(error)) from None
        self.models = (model, *([fallbacks] if isinstance(fallbacks, str | Model) else fallbacks))
        self.model_attempts = model_attempts
        budgets = budget if isinstance(budget, Sequence) else [budget] if budget else []
        if not all(isinstance(each, Budget) for each in budgets):
            raise PerennialError(
                f"The `budget` of {name} must be a Budget, such as Budget(usd=20), or a list."
            )
        self.limits = tuple(limit for each in budgets for limit in each.limits(each.scope))
        if any(limit.meter == "computers" and limit.scope == "agent" for limit in self.limits):
            raise PerennialError(
                f'An agent has one computer, so that budget of {name} needs scope="definition".'
            )
        self.servers = tuple(each for each in tools if isinstance(each, MCP))
        made = [each if isinstance(each, Tool) else tool(each) for each in tools if not isinstance(each, MCP)]
        self.computer = Computer(computer) if isinstance(computer, str) else computer
        if self.computer:
            from perennial.authoring.computer_tools import TOOLS

            made += [each for each in TOOLS if each.name not in {own.name for own in made}]
        elif needy := [each.name for each in made if each.policy.on_computer]:
            raise PerennialError(
                f"The tool {needy[0]} takes a Sandbox, so the definition {name} needs a `computer`."
            )
        self.tools: dict[str, Tool[..., Any]] = {each.name: each for each in made}

        schedules = [schedules] if isinstance(schedules, Schedule) else schedules
        if not all(isinstance(each, Schedule) for each in schedules) or len(schedules) > MAX_SCHEDULES:
            raise PerennialError(
                f"The `schedules` of {name} must be a list of up to {MAX_SCHEDULES} Schedules."
            )
        if not (team is None or isinstance(team, Team)):
            raise PerennialError(f'The `team` of {name} must be a Team, such as Team(spawn=["researcher"]).')
        self.schedules = tuple(each._timer for each in schedules)
        self.team, self.memory = team._policy if team else TeamPolicy(), memory
        self.channel = None if channel is None else _channel(channel, name)
        offered = [(each.schema, each.policy) for each in made]
        offered += offers(timers, memory, self.team, self.channel.policy if self.channel else None, code_mode)
        self.policies = {schema.name: policy for schema, policy in offered}

        _check_unique(
            name,
            "models",
            [each.name if isinstance(each, Model) else Model(each).name for each in self.models],
        )
        _check_unique(name, "schedules", [each.name for each in self.schedules])
        _check_unique(name, "MCP servers", [each.name for each in self.servers])
        if model_attempts < 1:
            raise PerennialError(f"The definition {name} needs model_attempts of 1 or more.")
        self.recorded = recorded(name, clean(instructions), tuple(schema for schema, _ in offered))

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


def recorded(name: str, instructions: str, tools: tuple[ToolSchema, ...]) -> DefinitionChanged:
    """What the model is shown of a definition, as the trajectory has it."""
    _check_unique(name, "tools", [each.name for each in tools])
    event = DefinitionChanged(name=name, digest="", instructions=instructions, tools=tools)
    if len(content := event.model_dump_json().encode()) > MAX_DEFINITION_BYTES:
        raise PerennialError(
            f"The instructions and tools of {name} take {len(content):,} bytes. "
            f"The limit is {MAX_DEFINITION_BYTES:,}."
        )
    return event.model_copy(update={"digest": sha256(content).hexdigest()[:16]})


def _check_unique(definition: str, kind: str, names: list[str]) -> None:
    if twice := [each for each, count in Counter(names).items() if count > 1]:
        raise PerennialError(f"The definition {definition} has two {kind} named {twice[0]}. Rename one.")


def _channel(function: Callable[..., Any], name: str) -> Tool[..., Any]:
    made = (
        function
        if isinstance(function, Tool)
        else tool(name="channel")(function)
        if callable(function)
        else None
    )
    if not made or set(made.parameters) - {"asks"} != {"text"} or made.policy.on_computer:
        raise PerennialError(
            f"The `channel` of {name} must be webhook(url), or a function that takes `text`."
        )
    if callable(made.policy.approval):
        raise PerennialError(
            f"The `channel` of {name} can have approval=True or a share, but not a function."
        )
    return made
