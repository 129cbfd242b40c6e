"""Reading the YAML files that users write."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from sandboxd.errors import SandboxError, explain

T = TypeVar("T")
MAX_BYTES = 256 << 10


class _Loader(yaml.BaseLoader):
    """Every scalar stays text, for pydantic to judge. So `no`, `1.10` and `010` mean what they look like."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def read_yaml(path: Path, kind: type[T], name: str | None = None) -> T:
    name = name or str(path)
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise SandboxError(f"{name} is over the limit of {MAX_BYTES:,} bytes.")
        return TypeAdapter(kind).validate_python(yaml.load(data, _Loader) or {})
    except OSError as error:
        raise SandboxError(f"Cannot read {name}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SandboxError(f"{name}{line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise SandboxError(f"{name} is not YAML in UTF-8, or is nested too deeply.") from None
    except ValidationError as error:
        raise SandboxError(f"{name}: {explain(error)}.") from None
