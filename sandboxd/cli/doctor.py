"""`sandboxd doctor`: whether this machine can be a host."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from sandboxd.errors import SandboxError
from sandboxd.network.gateways import load_gateways
from sandboxd.runtime import cgroup
from sandboxd.runtime.machine import USERFAULTFD
from sandboxd.runtime.tools import CRIU_VERSION, RUNC_VERSION, Tools
from sandboxd.settings import Settings
from sandboxd.storage.store import Store


class Finding(BaseModel):
    verdict: Literal["ok", "warn", "fail"]
    check: str
    detail: str


class _Lacking(SandboxError):
    """Sandboxes run without it."""


def examine(settings: Settings) -> list[Finding]:
    findings = [_finding(_tools, settings)]
    if findings[0].verdict == "ok":
        checks = (
            _kernel,
            _cgroups,
            _criu,
            _lazy_loading,
            _builders,
            _inotify,
            _memory_sharing,
            _store,
            _gateways,
        )
        findings += (_finding(check, settings) for check in checks)
    return findings


def _finding(check: Callable[[Settings], str], settings: Settings) -> Finding:
    name = check.__name__.replace("_", " ").strip()
    try:
        return Finding(verdict="ok", check=name, detail=check(settings))
    except (SandboxError, OSError) as error:
        return Finding(
            verdict="warn" if isinstance(error, _Lacking) else "fail", check=name, detail=str(error)
        )


def _tools(settings: Settings) -> str:
    Tools(settings.tools).require()
    return f"CRIU {CRIU_VERSION} and runc {RUNC_VERSION}"


def _kernel(_: Settings) -> str:
    needed = {
        "CHECKPOINT_RESTORE": "/proc/sys/kernel/ns_last_pid",
        "USER_NS": "/proc/self/ns/user",
        "BLK_DEV_LOOP": "/dev/loop-control",
    }
    missing = [option for option, path in needed.items() if not Path(path).exists()]
    if "overlay" not in Path("/proc/filesystems").read_text() and not any(
        Path("/lib/modules").glob("*/kernel/fs/overlayfs")
    ):
        missing.append("OVERLAY_FS")
    if missing:
        raise SandboxError(f"The kernel lacks {', '.join(f'CONFIG_{each}' for each in missing)}.")
    return f"Linux {os.uname().release}"


def _cgroups(_: Settings) -> str:
    if unified := cgroup.is_unified():
        missing = {"cpu", "memory", "pids"} - set((cgroup.ROOT / "cgroup.controllers").read_text().split())
    else:
        missing = {each for each in ("cpu", "memory", "pids", "freezer") if not (cgroup.ROOT / each).exists()}
    if missing or not os.access(cgroup.ROOT, os.W_OK if unified else os.R_OK):
        raise SandboxError(f"{cgroup.ROOT} must be writable, with the controllers cpu, memory and pids.")
    return "v2" if unified else "v1"


def _criu(settings: Settings) -> str:
    if complaint := _ask_criu(settings):
        raise SandboxError(f"`criu check` fails: {complaint}")
    return "`criu check` passes"


def _lazy_loading(settings: Settings) -> str:
    if _ask_criu(settings, "--feature=uffd-noncoop"):
        raise _Lacking("The kernel lacks CONFIG_USERFAULTFD, so a cold resume waits for all its memory.")
    if not settings.lazy_loading and Path(USERFAULTFD).read_text() != "1\n":
        return "off; SANDBOXD_LAZY_LOADING=true turns it on"
    return "userfaultfd"


def _builders(_: Settings) -> str:
    if missing := [each for each in ("mmdebstrap", "skopeo", "umoci", "buildah") if not shutil.which(each)]:
        raise _Lacking(f"Some templates need {', '.join(missing)}. Run `sandboxd install`.")
    return "Debian bootstraps, OCI images and Containerfiles"


def _inotify(_: Settings) -> str:
    if (most := int(Path("/proc/sys/fs/inotify/max_user_instances").read_text())) < 1024:
        raise _Lacking(
            f"All sandboxes together can run {most} file watchers. Raise fs.inotify.max_user_instances."
        )
    return f"{most:,} file watchers"


def _memory_sharing(settings: Settings) -> str:
    if not Path("/proc/self/ksm_stat").exists():
        raise (SandboxError if settings.share_memory else _Lacking)(
            "The kernel lacks CONFIG_KSM, so clones share no RAM."
        )
    return "KSM" if settings.share_memory else "off; SANDBOXD_SHARE_MEMORY=true turns KSM on"


def _store(settings: Settings) -> str:
    store, path = Store(settings.store_location), f"doctor/{secrets.token_hex(8)}"
    conditional = store.create(path, b"first") and not store.create(path, b"second")
    store.delete(path)
    if not conditional:
        raise SandboxError("The object store ignores If-None-Match, so two hosts could run one sandbox.")
    return f"{settings.store_location} has conditional writes"


def _gateways(settings: Settings) -> str:
    gateways = load_gateways(settings.gateways)
    for name, gateway in gateways.items():
        try:
            gateway.credential()
        except SandboxError as error:
            raise SandboxError(f"{name}: {error}") from None
    return ", ".join(gateways) or "none"


def _ask_criu(settings: Settings, *options: str) -> str:
    done = subprocess.run([Tools(settings.tools).criu, "check", *options], capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()[-300:] or "no reason" if done.returncode else ""
