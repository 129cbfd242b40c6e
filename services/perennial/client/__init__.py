"""Talking to agents from Python."""

from perennial.client.client import Client

__all__ = ["Client"]
