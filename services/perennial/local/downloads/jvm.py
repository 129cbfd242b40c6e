"""A Java that can run Kafka 4: the machine's own if it is new enough, else a downloaded one."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from perennial.local.downloads.conda import conda_package

_OPENJDK = "openjdk=25.0.2"
_OLDEST = 17

# In an ASCII locale the JVM cannot open a path that has other letters.
JAVA_ENV = {"LC_ALL": "C.UTF-8"}


def java() -> Path:
    """Return the `java` program of a Java 17 or newer."""
    return installed_java() or conda_package(_OPENJDK) / "lib/jvm/bin/java"


def installed_java() -> Path | None:
    home = os.environ.get("JAVA_HOME")
    for program in filter(None, [home and shutil.which(Path(home, "bin/java")), shutil.which("java")]):
        # Ask it where it lives, since what is on the PATH is often a link or a version manager's shim.
        asked = [program, "-XshowSettings:properties", "-version"]
        try:
            answer = subprocess.run(asked, capture_output=True, timeout=30, env=os.environ | JAVA_ENV)
        except (OSError, subprocess.TimeoutExpired):
            continue
        found = dict(re.findall(r"^ +java\.([\w.]+) = (.+)", os.fsdecode(answer.stderr), re.MULTILINE))
        if float(found.get("specification.version", 0)) >= _OLDEST:
            return Path(found["home"], "bin/java")
    return None
