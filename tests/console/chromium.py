"""A real Chromium: the one in PERENNIAL_TEST_CHROMIUM, or on PATH, or else Debian's, which this installs."""

import os
import shutil
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from playwright.async_api import Browser, async_playwright

from perennial.local.downloads.cache import cache_root, exclusively

_NAMES = "chromium", "chromium-browser", "google-chrome"
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def found() -> str:
    return os.environ.get("PERENNIAL_TEST_CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), "")


def program() -> str:
    with exclusively(cache_root() / "chromium"):
        if not found():
            _install()
    return found()


@asynccontextmanager
async def launched(path: str) -> AsyncIterator[Browser]:
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser,
    ):
        yield browser


def _install() -> None:
    if os.geteuid() or not shutil.which("apt-get"):
        raise RuntimeError("Install Chromium, or name it in PERENNIAL_TEST_CHROMIUM.")
    # An update fails at once while another test's holds the lock, and that one will do.
    subprocess.run(["apt-get", "update"], capture_output=True)
    command = [
        "apt-get",
        "install",
        "--yes",
        "--no-install-recommends",
        "-oDPkg::Lock::Timeout=600",
        "chromium",
    ]
    for _ in range(6):
        done = subprocess.run(
            command, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, capture_output=True, text=True
        )
        if not done.returncode:
            return
        time.sleep(10)
    raise RuntimeError(f"Chromium could not be installed:\n{done.stderr[-2000:]}")
