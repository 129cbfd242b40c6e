"""A real sandboxd, from the project's own tests. In yours, set SANDBOXD_URL and SANDBOXD_TOKEN instead."""

from tests.conftest import clean_environment, daemon, sandbox_store, sandboxes

__all__ = ["clean_environment", "daemon", "sandbox_store", "sandboxes"]
