"""Checks of a call's arguments: against the server's JSON Schema, and against a rule for approval."""

import inspect
import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import jsonschema  # type: ignore[import-untyped]
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from perennial.core.definition import Objection
from perennial.core.text import shorten
from perennial.mcp.errors import Unfit
from perennial.mcp.redaction import Secrets

# For a schema that does not name its draft. The protocol means the first, and older servers the others.
_DRAFTS = jsonschema.Draft202012Validator, jsonschema.Draft7Validator, jsonschema.Draft4Validator


class Checker:
    """With a `refusal`, no arguments fit. Raises Unfit if the schema is not one."""

    def __init__(self, schema: dict[str, Any], secrets: Secrets, refusal: str | None = None) -> None:
        self._secrets, self._refusal = secrets, refusal
        named = jsonschema.validators.validator_for({"$schema": str(schema.get("$schema"))}, None)
        rules = {key: value for key, value in schema.items() if key != "$schema"}
        for draft in filter(None, (named, *_DRAFTS)):
            try:
                draft.check_schema(rules, format_checker=None)
            except (jsonschema.SchemaError, RecursionError):
                continue
            # With an empty registry, no `$ref` is ever fetched.
            self._validator = _lenient(draft)(rules, registry=Registry())
            return
        raise Unfit("its schema is not valid JSON Schema")

    def misfit(self, arguments: str) -> str | None:
        if self._refusal:
            return self._refusal
        try:
            given = parse(arguments)
        except ValueError as error:
            return f"They are not a JSON object: {error}"
        try:
            errors = list(islice(self._validator.iter_errors(given), 10))
        except Unresolvable:
            return "They cannot be checked, since the tool's schema refers to one that it does not contain."
        except Exception as error:
            return f"They cannot be checked, since the tool's schema causes a {type(error).__name__}."
        return "; ".join(map(self._describe, errors)) or None

    def _describe(self, error: Any) -> str:
        # The value may be huge, and the model knows what it sent.
        message = error.message.replace(repr(error.instance), "it", 1)
        place = ".".join(map(str, error.absolute_path))
        return shorten(self._secrets.redact(f"{place}: {message}" if place else message), 300)


def parse(arguments: str) -> dict[str, Any]:
    given = from_json(arguments.strip() or "{}", allow_inf_nan=False)
    if not isinstance(given, dict):
        raise ValueError(f"got a {type(given).__name__}")
    json.dumps(given, allow_nan=False)  # 1e999 would be sent as null.
    return given


def approval_rule(rule: Callable[..., object], schema: dict[str, Any]) -> Objection:
    """The rule takes arguments by name. One that is left out has the schema's default. When in doubt, ask."""
    properties = schema.get("properties", {})
    defaults = {
        name: each["default"]
        for name, each in properties.items()
        if isinstance(each, dict) and "default" in each
    }

    def why_ask(arguments: str) -> str | None:
        try:
            given, parameters = defaults | parse(arguments), inspect.signature(rule).parameters
            if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                if unknown := parameters.keys() - properties.keys():
                    return f"Its rule for approval takes `{min(unknown)}`, which the tool does not have."
                given = {name: value for name, value in given.items() if name in parameters}
            return "Its arguments need approval." if rule(**given) else None
        except BaseException as error:
            return f"Its rule for approval raised {type(error).__name__}."

    return why_ask


@cache
def _lenient(draft: Any) -> Any:
    """A pattern that only JavaScript can read, such as one with \\p{L}, is left for the server to check."""

    def pattern(*arguments: object) -> Iterator[object]:
        try:
            yield from draft.VALIDATORS["pattern"](*arguments)
        except re.error:
            return

    return jsonschema.validators.extend(draft, {"pattern": pattern})
