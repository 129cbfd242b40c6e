"""The `sandboxd` command."""

import sys


def main() -> None:
    from sandboxd.cli.app import app
    from sandboxd.errors import SandboxError

    try:
        app(prog_name="sandboxd")
    except SandboxError as error:
        from sandboxd.cli.terminal import notice

        notice(f"sandboxd: {error}")
        # As `docker run` does, so that it is not taken for the command's own status.
        sys.exit(125 if sys.argv[1:2] == ["exec"] else 1)
