"""Reading a YAML file of `Trigger` documents."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from perennial.core.errors import PerennialError, explain
from perennial.triggers.spec import Trigger

MAX_FILE_BYTES = 256 << 10


def parse(data: bytes, path: Path) -> list[Trigger]:
    if len(data) > MAX_FILE_BYTES:
        raise PerennialError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes.")
    triggers = []
    try:
        for node in yaml.compose_all(data, yaml.BaseLoader):
            if node.value:
                document = _plain(node, {})
                triggers.append(Trigger.model_validate(document, context={"folder": path.absolute().parent}))
    except ValidationError as error:
        raise PerennialError(f"{path}, from line {node.start_mark.line + 1}: {explain(error)}.") from None
    except yaml.MarkedYAMLError as error:  # Its own message quotes the line, which could hold a secret.
        mark = error.problem_mark or error.context_mark
        raise PerennialError(f"{path}, line {mark.line + 1 if mark else 1}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise PerennialError(f"{path} is not YAML in UTF-8, or is nested too deeply.") from None
    return triggers


def _plain(node: yaml.Node, made: dict[yaml.Node, Any]) -> Any:
    """Scalars stay text, so `no` and `1.10` match what they look like. An alias is made once, however often used."""
    if node not in made:
        if isinstance(node, yaml.MappingNode):
            table = {}
            for key, value in node.value:
                if not isinstance(key.value, str):
                    raise yaml.MarkedYAMLError(
                        problem="put text with {{ in quotes", problem_mark=key.start_mark
                    )
                if key.value in table:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                table[key.value] = _plain(value, made)
            made[node] = table
        else:
            made[node] = (
                node.value
                if isinstance(node, yaml.ScalarNode)
                else [_plain(each, made) for each in node.value]
            )
    return made[node]
