"""Webhooks and a team's own topics, as messages to agents."""
