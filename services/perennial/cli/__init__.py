"""The `perennial` command. app.py declares it, and each command's work is in the module of its name."""

import io
import sys

__all__ = ["main"]


def main() -> None:
    from perennial.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="perennial")
    except Exception as error:
        # Not at the top, because `--help` cannot afford pydantic.
        from perennial.cli.terminal import complain
        from perennial.core.errors import PerennialError

        if not isinstance(error, PerennialError):
            raise
        complain(str(error))
        sys.exit(1)
