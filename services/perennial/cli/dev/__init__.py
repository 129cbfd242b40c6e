"""`perennial dev`: the local stack and executors, kept running and current."""

from perennial.cli.dev.session import dev

__all__ = ["dev"]
