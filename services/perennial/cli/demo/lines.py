"""The demo's lines. One with a tick is printed only by `claim`, which ends the demo if it is not true."""

from perennial.cli.terminal import say
from perennial.core.errors import PerennialError


def heading(number: int, text: str) -> None:
    say((f"\n{number}. {text}", "bold"))


def aside(text: str) -> None:
    say((f"   {text}", "italic"))


def claim(true: bool, text: str) -> None:
    if not true:
        raise PerennialError(f"The demo checked this, and it does not hold: {text}")
    say((" ✓ ", "bold green"), text)
