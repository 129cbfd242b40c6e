"""`perennial verify`."""

from dataclasses import asdict

from typer import Exit

from perennial import audit
from perennial.audit.report import MAX_LISTED
from perennial.cli.terminal import counted, say, say_json
from perennial.settings import Settings

_COUNTS = {
    "agents": "agents",
    "events": "events",
    "steps": "steps",
    "messages": "messages",
    "duplicates": "messages dropped as repeats",
    "forwarded": "messages forwarded to their partition",
    "dead_letters": "dead letters",
    "pending": "messages that no executor has reached",
    "fenced": "records of replaced executors, skipped",
    "unchecked": "agents not checked, because a newer release wrote to them",
}


async def verify(as_json: bool) -> None:
    report = await audit.verify(Settings.load_for("verify"))
    if as_json:
        say_json(asdict(report))
    else:
        _print(report)
    if report.violations:
        raise Exit(1)


def _print(report: audit.Report) -> None:
    for field, meaning in _COUNTS.items():
        count = getattr(report, field)
        say((f"{count:>10,}  {meaning}", "" if count else "dim"))
    say()
    for violation in report.violations:
        say((f"Promise {violation.promise} is broken at {violation.where}. ", "red"), violation.what)
    if found := len(report.violations):
        say((f"{'At least ' * (found >= MAX_LISTED)}{counted(found, 'violation')}.", "bold red"))
    else:
        say(
            ("No violations. ", "bold green"),
            "Each message entered once, each agent had one writer, and no unsafe step ran twice.",
        )
