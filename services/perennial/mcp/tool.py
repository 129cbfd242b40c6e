"""A server's tool, in the shape of any other."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from perennial.authoring.tool import Context, Tool
from perennial.core.definition import ToolPolicy
from perennial.core.events import ToolSchema
from perennial.mcp.arguments import Checker, parse


class ServerTool(Tool[..., Any]):
    """Its schema is the server's, not its function's. `send` is told whether a lost call may be repeated."""

    def __init__(
        self,
        schema: ToolSchema,
        checker: Checker,
        policy: ToolPolicy,
        timeout: float,
        send: Callable[[dict[str, Any], Context, bool], Awaitable[object]],
    ) -> None:
        async def call(arguments: dict[str, Any], context: Context) -> object:
            return await send(arguments, context, policy.recovery == "retry")

        super().__init__(call, schema.name, policy, None, timeout)
        self.schema, self.policy = schema, replace(policy, misfit=checker.misfit)
        self.parameters = tuple(json.loads(schema.parameters).get("properties", ()))

    def bind(self, arguments: str, context: Context, computer: object = None) -> dict[str, Any]:
        if problem := self.policy.misfit(arguments):
            error = PydanticCustomError("misfit", "{problem}", {"problem": problem})
            raise ValidationError.from_exception_data(self.name, [{"type": error, "input": None}])
        return {"arguments": parse(arguments), "context": context}
