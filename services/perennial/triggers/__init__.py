"""Events from outside, made into messages: signed webhooks, and a team's own topics."""

from perennial.triggers.triggers import Triggers

__all__ = ["Triggers"]
