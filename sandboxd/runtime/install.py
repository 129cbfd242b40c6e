"""`sandboxd install`: what a Debian or Ubuntu host needs. Each part is skipped if it is there."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from urllib.request import urlopen

from sandboxd.archives import lack_of_filters
from sandboxd.errors import SandboxError
from sandboxd.runtime.tools import CRIU_VERSION, RUN, RUNC_VERSION, Tools

_FOR_TEMPLATES = "ca-certificates", "mmdebstrap", "debian-archive-keyring", "skopeo", "umoci", "buildah"
_COMPILERS = "gcc", "libc6-dev", "make", "pkg-config", "protobuf-c-compiler", "protobuf-compiler"
_FOR_CRIU = (
    "libprotobuf-dev",
    "libprotobuf-c-dev",
    "libnl-3-dev",
    "libnet1-dev",
    "libcap-dev",
    "libbsd-dev",
    "libnftables-dev",
    "uuid-dev",
)
_PACKAGES = "e2fsprogs", *_FOR_TEMPLATES, *_COMPILERS, *_FOR_CRIU
# The distributions' own CRIU and runc are too old for a user namespace on a current kernel.
_CRIU_SOURCE = f"pool/main/c/criu/criu_{CRIU_VERSION}.orig.tar.xz"
_CRIU_SHA256 = "29ec0ee09e296479fe7048c80980e8ef1d0684d0b0204c2b101dfea19f6725b9"


def install(tools: Tools, mirror: str | None, say: Callable[[str], object]) -> None:
    if sys.platform != "linux" or os.geteuid() or not shutil.which("apt-get"):
        raise SandboxError(
            "This needs root on Debian or Ubuntu. docs/sandboxd/hosts.md lists what it installs."
        )
    if lack := lack_of_filters():
        raise SandboxError(lack)
    tools.folder.mkdir(parents=True, exist_ok=True)
    with (tools.folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if packages := [name for name in _PACKAGES if not _is_installed(name)]:
            say(f"Installing {', '.join(packages)}.")
            _run("apt-get", "update")
            options = "--yes", "--no-install-recommends", "-oDPkg::Lock::Timeout=300"
            _run("apt-get", "install", *options, *packages)
        if not tools.runc.exists():
            say(f"Installing runc {RUNC_VERSION} from conda-forge.")
            _run(sys.executable, "-m", __name__, str(tools.runc.parents[1]))
        if not tools.criu.exists():
            say(f"Building CRIU {CRIU_VERSION} from Debian's source.")
            _build_criu(tools.criu, mirror or debian_mirror())
        for name in "init", "launch":
            tools.compiled(name)


def debian_mirror() -> str | None:
    """The one that this host's apt uses, if it uses one."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    found = (
        subprocess.run(query, capture_output=True, text=True).stdout.split()
        if shutil.which("apt-get")
        else []
    )
    return next(
        (url for url in found if url.startswith("http") and url.rstrip("/").endswith("/debian")), None
    )


def _default_mirror() -> str:
    """mmdebstrap knows Debian's own."""
    with tempfile.TemporaryDirectory() as folder:
        hook = f'cp "$1/etc/apt/sources.list" {folder}; false'
        subprocess.run(["mmdebstrap", f"--setup-hook={hook}", "sid", f"{folder}/root"], capture_output=True)
        return next(word for word in Path(folder, "sources.list").read_text().split() if "://" in word)


def _is_installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout.startswith("installed")


def _build_criu(program: Path, mirror: str | None) -> None:
    try:
        with urlopen(f"{(mirror or _default_mirror()).rstrip('/')}/{_CRIU_SOURCE}", timeout=60) as response:
            source = response.read()
    except OSError as error:
        raise SandboxError(f"Cannot fetch {_CRIU_SOURCE}: {error}. Set SANDBOXD_DEBIAN_MIRROR.") from None
    if sha256(source).hexdigest() != _CRIU_SHA256:
        raise SandboxError(f"The mirror's {_CRIU_SOURCE} does not match its checksum.")
    with (
        tempfile.TemporaryDirectory(dir=program.parents[1]) as folder,
        tarfile.open(fileobj=BytesIO(source)) as tar,
    ):
        tar.extractall(folder, filter="tar")
        tree = Path(folder, f"criu-{CRIU_VERSION}")
        _run("make", "-C", str(tree), f"-j{os.cpu_count()}", "criu", "WERROR=0", f"RUNDIR={RUN}")
        program.parent.mkdir(exist_ok=True)
        (tree / "criu/criu").rename(program)


def _run(*command: str) -> None:
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise SandboxError(f"`{' '.join(command[:3])} …` failed. Its last words:\n{done.stdout[-2000:]}")


async def _install_runc(prefix: str) -> None:
    import rattler

    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = f"{alias.rstrip('/')}/conda-forge" if alias else "conda-forge"
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], [f"runc={RUNC_VERSION}"], virtual_packages=machine)
    with tempfile.TemporaryDirectory() as cache:
        await rattler.install(records, prefix, cache_dir=Path(cache), show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install_runc(sys.argv[1]))
    os._exit(0)  # py-rattler's threads can abort an ordinary exit, which is why this is a process of its own.
