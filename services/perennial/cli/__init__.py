"""The `perennial` command. app.py declares it, and each command's work is in the module of its name."""

import io
import signal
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
        from perennial.cli.terminal import ReaderGone, complain
        from perennial.core.errors import PerennialError

        if isinstance(error, ReaderGone):
            sys.exit(128 + signal.SIGPIPE)
        if not isinstance(error, PerennialError):
            raise
        complain(str(error))
        sys.exit(1)
