"""From a trajectory to the bytes of a model request. Every prefix renders to one that providers accept.

A call's intent records its profile and `RENDER_VERSION`, so that its request can be rebuilt for ever.
Any change to the bytes that this package makes is a new version.
"""

from perennial.core.prompt.conversation import Conversation, render

RENDER_VERSION = 1

__all__ = ["RENDER_VERSION", "Conversation", "render"]
