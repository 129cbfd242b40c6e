"""The child process of `conda_package`. It reports progress and errors on standard output."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Client, Gateway, MatchSpec, VirtualPackage, install, solve
from rattler.install import InstallerReporter


class _Bytes(InstallerReporter):
    """Reports each megabyte. The hooks that it leaves out do nothing."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._received: list[int] = []

    def on_download_start(self, cache_entry: int) -> int:
        self._received.append(0)
        return len(self._received) - 1

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        before, self._received[download_idx] = self._received[download_idx], progress
        if progress >> 20 != before >> 20:
            print(f"{sum(self._received)} of {self._total} bytes", flush=True)


async def _install(spec: str, prefix: str, cache: str, scope: str) -> None:
    client = Client.default_client()
    records = await solve(
        [os.environ["CONDA_INSTALLER_CHANNEL"]],  # Not an argument, as its URL may hold a password.
        [spec],
        gateway=Gateway(Path(cache, "index"), client=client),
        virtual_packages=VirtualPackage.detect(),
    )
    if scope == "alone":
        records = [record for record in records if MatchSpec(spec).matches(record)]
    await install(
        records,
        prefix,
        cache_dir=Path(cache, "packages"),
        client=client,
        execute_link_scripts=False,
        show_progress=False,
        reporter=_Bytes(sum(record.size or 0 for record in records)),  # type: ignore[abstract]
    )


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        print("[ERROR]", *str(error).split(), flush=True)
        os._exit(1)
    os._exit(0)  # py-rattler's threads can abort an ordinary exit.
