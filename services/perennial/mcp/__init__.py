"""The tools of MCP servers. The mcp library is slow to import, so that waits until a server is used."""

from perennial.mcp.servers import Servers

__all__ = ["Servers"]
