"""Encryption under a key for each family of agents, so that destroying the key erases what Kafka keeps for ever."""

from perennial.sealing.key import Key
from perennial.sealing.keyring import Keyring

__all__ = ["Key", "Keyring"]
