"""Checks of this shell and this machine."""

import os
import shutil
from difflib import get_close_matches

from perennial.cli.doctor.finding import Finding
from perennial.local.downloads.cache import cache_root
from perennial.local.downloads.jvm import installed_java
from perennial.log.config import VARIABLE_PREFIX
from perennial.settings import Settings

_ROOM_BYTES = 1 << 30


def variables(settings: Settings) -> Finding:
    known = [name.upper() for name in Settings.model_fields]
    given = {name.upper() for name in os.environ if not name.startswith(VARIABLE_PREFIX)}
    for name in sorted(name.removeprefix("PERENNIAL_") for name in given if name.startswith("PERENNIAL_")):
        if name not in known and (meant := get_close_matches(name, known, 1, cutoff=0.75)):
            return Finding(
                "warning", f"PERENNIAL_{name} is not a setting.", f"Did you mean PERENNIAL_{meant[0]}?"
            )
    return Finding("ok", f"Valid. The home is {settings.home}.")


async def local_stack(settings: Settings) -> Finding:
    """Never a failure, because a deployment on servers of its own needs none of this."""
    for folder, variable in (settings.home.absolute(), "PERENNIAL_HOME"), (cache_root(), "XDG_CACHE_HOME"):
        existing = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
        advice = f"For `perennial dev`, set {variable} to another folder."
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            return Finding("warning", f"Cannot write to {folder}.", advice)
        if (free := shutil.disk_usage(existing).free) < _ROOM_BYTES:
            return Finding("warning", f"{folder} has only {free >> 20:,} MB free.", advice)
    java = installed_java()
    uses = f"Kafka runs on {java}." if java else "There is no Java 17 or newer, so one is downloaded."
    return Finding("ok", f"{uses} Downloads go to {cache_root()}.")
