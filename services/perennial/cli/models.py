"""Which model `dev` and `demo` use, and whether a model has what it needs."""

import os

from perennial.authoring.model import Model
from perennial.core.errors import PerennialError
from perennial.models.catalog import load_models
from perennial.models.endpoint import Endpoint
from perennial.models.failures import CallFailed
from perennial.settings import Settings

DEFAULT_MODEL = "gpt-5-mini"
HOW_TO_CONFIGURE = "For a real model, set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server."


def has_variable(*names: str) -> bool:
    return any(os.environ.get(name, "").strip() for name in names)


def real_model(settings: Settings, name: str | None) -> Model | None:
    """The model of that name, else a default, or None if the user has configured no real model."""
    if not name and not has_variable("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        return None
    name = name or DEFAULT_MODEL
    model = load_models(settings.models).get(name) or Model(name)
    if problem := key_problem(model):
        raise PerennialError(problem)
    return model


def key_problem(model: Model) -> str | None:
    """What would hold every turn on this model, as far as can be told without calling it."""
    try:
        Endpoint(model).authorization()
    except CallFailed as denied:
        return f"Cannot call the model {model.name}: {str(denied).rstrip('.')}."
    return None


def without_proxy() -> dict[str, str]:
    """Variables that keep a user's HTTP proxy away from the scripted server."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},127.0.0.1" if exempt else "127.0.0.1")
