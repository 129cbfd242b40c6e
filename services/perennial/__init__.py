"""Durable, forkable AI agents on your own Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perennial.authoring.agent import Agent
    from perennial.authoring.budget import Budget
    from perennial.authoring.computer import Computer
    from perennial.authoring.experiment import Experiment
    from perennial.authoring.feedback import Check, Signal, Verifier
    from perennial.authoring.harness import Harness
    from perennial.authoring.mcp import MCP
    from perennial.authoring.model import Model
    from perennial.authoring.schedule import Schedule
    from perennial.authoring.team import Team
    from perennial.authoring.tool import Context, Image, tool
    from perennial.authoring.webhook import webhook
    from perennial.client import Client
    from perennial.client.errors import Forbidden, RateLimited, TooLarge, Unauthorized
    from perennial.core.errors import NoAnswer, NotFound, PerennialError, Unavailable

__all__ = [
    "MCP",
    "Agent",
    "Budget",
    "Check",
    "Client",
    "Computer",
    "Context",
    "Experiment",
    "Forbidden",
    "Harness",
    "Image",
    "Model",
    "NoAnswer",
    "NotFound",
    "PerennialError",
    "RateLimited",
    "Schedule",
    "Signal",
    "Team",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Verifier",
    "tool",
    "webhook",
]

# Imported on first use, so that the CLI starts quickly and an agent's file does not load Kafka.
_HOMES = {
    "Agent": "authoring.agent",
    "Budget": "authoring.budget",
    "Check": "authoring.feedback",
    "Client": "client",
    "Computer": "authoring.computer",
    "Context": "authoring.tool",
    "Experiment": "authoring.experiment",
    "Forbidden": "client.errors",
    "Harness": "authoring.harness",
    "Image": "authoring.tool",
    "MCP": "authoring.mcp",
    "Model": "authoring.model",
    "NoAnswer": "core.errors",
    "NotFound": "core.errors",
    "PerennialError": "core.errors",
    "RateLimited": "client.errors",
    "Schedule": "authoring.schedule",
    "Signal": "authoring.feedback",
    "Team": "authoring.team",
    "TooLarge": "client.errors",
    "Unauthorized": "client.errors",
    "Unavailable": "core.errors",
    "Verifier": "authoring.feedback",
    "tool": "authoring.tool",
    "webhook": "authoring.webhook",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'perennial' has no attribute {name!r}")
        return getattr(import_module(f"perennial.{_HOMES[name]}"), name)
