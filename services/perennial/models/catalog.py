"""The file that `PERENNIAL_MODELS` names: TOML, with one table for each model."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from perennial.authoring.model import Model
from perennial.core.errors import PerennialError

MAX_BYTES = 1 << 20

# TOML has no null, so `omit` lists the request fields that `params` would set to one.
_SETTINGS = [*(each.name for each in fields(Model) if each.init and each.name != "name"), "omit"]


def load_models(path: Path | None) -> dict[str, Model]:
    if path is None:
        return {}
    path = path.expanduser()
    with toml_file(path, f"the models in {path} (PERENNIAL_MODELS)") as tables:
        return {name: _model(name, table, path.absolute().parent) for name, table in tables.items()}


@contextmanager
def toml_file(path: Path, what: str) -> Iterator[dict[str, Any]]:
    """Its tables. An error in reading them, or in the block that uses them, says that `what` cannot be loaded."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise PerennialError(f"It is over the limit of {MAX_BYTES:,} bytes.")
        yield tomllib.loads(content.decode("utf-8-sig"))
        return
    except OSError as error:
        reason = f"{error.strerror}."
    except UnicodeDecodeError:
        reason = "It is not UTF-8. Save it as UTF-8."
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        reason = f"It is not valid TOML: {error}."
    except PerennialError as error:
        reason = str(error)
    raise PerennialError(f"Cannot load {what}. {reason}")


def _model(name: str, table: object, folder: Path) -> Model:
    if not isinstance(table, dict):
        raise PerennialError(f"{name!r} is not a table. Start each model with its name, such as [fast].")
    settings: dict[str, Any] = {}
    for written, value in table.items():
        setting = written.lower().replace("-", "_")
        if setting not in _SETTINGS:
            raise PerennialError(
                f"The model {name!r} has no setting {written!r}. {_hint(name, written, value)}"
            )
        if setting in settings:
            raise PerennialError(f"The model {name!r} sets `{setting}` twice.")
        settings[setting] = value
    if isinstance(api := settings.get("api"), str):
        settings["api"] = api.lower()
    if isinstance(key_file := settings.get("key_file"), str) and key_file:
        settings["key_file"] = folder / Path(key_file).expanduser()
    omit = settings.pop("omit", [])
    if not isinstance(omit, list) or not all(isinstance(each, str) for each in omit):
        raise PerennialError(f'`omit` of the model {name!r} must be a list, such as ["stream_options"].')
    if isinstance(params := settings.get("params", {}), dict):
        settings["params"] = params | dict.fromkeys(omit)
    return Model(name, **settings)


def _hint(name: str, setting: str, value: object) -> str:
    if isinstance(value, dict):
        return f'If the dot is part of its name, use quotes: ["{name}.{setting}"].'
    if "key" in setting.lower():
        return "Put the key in a file of its own, and name that file in `key_file`."
    return f"The settings are {', '.join(_SETTINGS)}."
