"""The OCI configuration of a sandbox: all that separates it from its host."""

import errno
import socket
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from sandboxd.tree import ID_BASE, ID_COUNT
from sandboxd.wire import Limits

INIT = "/.sandboxd/init"
HOSTNAME = "sandbox"
# Enough to install packages and to change user. They count only inside the sandbox's user namespace.
_CAPABILITIES = [
    f"CAP_{name}"
    for name in (
        "CHOWN",
        "DAC_OVERRIDE",
        "FOWNER",
        "FSETID",
        "KILL",
        "SETGID",
        "SETUID",
        "NET_BIND_SERVICE",
        "SYS_CHROOT",
    )
]
_NEW_NAMESPACES = 0x7E020000
_CPU_PERIOD = 100_000
_MOUNTS = [
    ("/proc", "proc", "nosuid,noexec,nodev"),
    ("/dev", "tmpfs", "nosuid,mode=755,size=1m"),
    ("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
    ("/dev/shm", "tmpfs", "nosuid,nodev,mode=1777,size={half_of_memory}"),
    ("/sys", "sysfs", "nosuid,noexec,nodev,ro"),
]


def oci_spec(root: Path, cgroup: str, limits: Limits, launch: Path, criu_config: Path) -> dict[str, Any]:
    ids = [{"containerID": 0, "hostID": ID_BASE, "size": ID_COUNT}]
    return {
        "ociVersion": "1.2.0",
        "hostname": HOSTNAME,
        "annotations": {"org.criu.config": str(criu_config)},
        "root": {"path": str(root)},
        "process": {
            "args": [INIT],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "noNewPrivileges": True,
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
            "rlimits": [
                {"type": "RLIMIT_NOFILE", "soft": 4096, "hard": 4096},
                {"type": "RLIMIT_CORE", "soft": 0, "hard": 0},
            ],
        },
        "mounts": [
            {
                "destination": path,
                "type": kind,
                "source": kind,
                "options": options.format(half_of_memory=limits.memory // 2).split(","),
            }
            for path, kind, options in _MOUNTS
        ],
        "hooks": {"createRuntime": [{"path": str(launch), "args": ["launch", "loopback"]}]},
        "linux": {
            "namespaces": [{"type": each} for each in ("user", "pid", "network", "ipc", "uts", "mount")],
            "uidMappings": ids,
            "gidMappings": ids,
            "cgroupsPath": cgroup,
            "resources": {
                "cpu": {"quota": int(limits.cpus * _CPU_PERIOD), "period": _CPU_PERIOD},
                "memory": {"limit": limits.memory, "swap": limits.memory},
                "pids": {"limit": limits.processes},
                "devices": [{"allow": False, "access": "rwm"}],
            },
            "seccomp": _seccomp(),
        },
    }


@cache
def _seccomp() -> dict[str, Any]:
    def allow(name: str, value: int, op: str = "SCMP_CMP_EQ") -> dict[str, Any]:
        return {"names": [name], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": value, "op": op}]}

    lines = files(__package__).joinpath("syscalls.txt").read_text().splitlines()
    names = [name for line in lines if not line.startswith("#") for name in line.split()]
    # Not vsock, which no network namespace confines, and which leads out of a Kata guest.
    families = socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK
    return {
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": errno.ENOSYS,
        "syscalls": [
            {"names": names, "action": "SCMP_ACT_ALLOW"},
            allow("clone", _NEW_NAMESPACES, "SCMP_CMP_MASKED_EQ"),
            *(allow("socket", family) for family in families),
            *(allow("personality", persona) for persona in (0, 0xFFFFFFFF)),
        ],
    }
