"""Events from outside, made into messages: signed webhooks, and a team's own topics."""

from perennial.triggers.triggers import Answer, Triggers

__all__ = ["Answer", "Triggers"]
