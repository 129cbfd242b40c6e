"""Test your agents with a scripted model, and no broker."""

from perennial.testing.harness import Harness
from perennial.testing.prompt import Prompt
from perennial.testing.script import Fail, ScriptedModel, call
from perennial.testing.server import ScriptedServer

__all__ = ["Fail", "Harness", "Prompt", "ScriptedModel", "ScriptedServer", "call"]
