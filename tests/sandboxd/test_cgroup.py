"""The other tests use whichever cgroups the machine has. A v1 machine also has a v2 tree, without controllers."""

import subprocess
from pathlib import Path
from uuid import uuid4

import pytest

from sandboxd.runtime import cgroup


@pytest.mark.root
def test_on_v2_processes_are_frozen_thawed_and_killed(monkeypatch):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    monkeypatch.setattr(
        cgroup, "ROOT", root := next(Path(each[1]) for each in mounts if each[2] == "cgroup2")
    )
    group = cgroup.Cgroup(f"sandboxd-test-{uuid4().hex}")
    (folder := root / group.name).mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as echo:
        try:
            (folder / "cgroup.procs").write_text(str(echo.pid))
            group.freeze()
            assert "frozen 1" in (folder / "cgroup.events").read_text()
            echo.stdin.write(b"x")
            group.thaw()
            assert (echo.stdout.read(1), group.pids()) == (b"x", [echo.pid])
        finally:
            group.kill()
    group.remove()
    assert (echo.returncode, folder.exists()) == (-9, False)
