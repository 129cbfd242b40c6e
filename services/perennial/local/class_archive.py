"""Java's class-data sharing, which halves the work of starting the broker."""

from pathlib import Path

from perennial.local.downloads.cache import cached
from perennial.local.process import Process

_BUILD = """
archive=$1; shift
nice -n 19 "$@" -Xshare:dump -XX:SharedArchiveFile="$archive.$$" && mv -f "$archive.$$" "$archive"
"""


class ClassArchive:
    """The first start lists the classes that it loads. Later ones, in any home, map them from the cache.

    It only saves time: a JVM runs without an archive that is missing or does not fit.
    """

    def __init__(self, java: Path, jars: Path, folder: Path) -> None:
        key = f"classes {java} {java.stat().st_mtime_ns} {jars}"
        self._archive = cached(key, lambda _: None) / "classes.jsa"
        self._list = folder / "classes.txt"
        self._wanted = not self._archive.exists()

    @property
    def option(self) -> str:
        if self._wanted:
            return f"-XX:DumpLoadedClassList={self._list}"
        return f"-XX:SharedArchiveFile={self._archive}"

    def build(self, jvm: list[str | Path], env: dict[str, str]) -> Process | None:
        """Once the server is up, build a missing archive in the background, from spare processor time."""
        if not (self._wanted and self._list.exists()):
            return None
        whole_lines = self._list.with_suffix(".list")  # The server is still adding to the original.
        whole_lines.write_bytes(self._list.read_bytes().rpartition(b"\n")[0] + b"\n")
        command = [self._archive, *jvm, f"-XX:SharedClassListFile={whole_lines}"]
        return Process(["sh", "-c", _BUILD, "sh", *command], env=env, log=self._list.with_suffix(".log"))
