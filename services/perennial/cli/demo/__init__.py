"""`perennial demo`: an agent survives kill -9 and is forked, and each claim is checked as it is made."""

from perennial.cli.demo.stage import demo

__all__ = ["demo"]
